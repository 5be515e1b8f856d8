"""From cells of text to numbers, dates and categories. What is ambiguous is an error."""

import re
import warnings
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from tabaudit.data.columns import find_column
from tabaudit.errors import AuditError

MISSING = r"(?i)|\?|n/?a|nan|null|<na>|#n/a|#div/0!|#value!|#ref!|#num!|#name\?"
DATE = (
    r"(?:\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}|\d{4}[-/.]\d{1,2}[-/.]\d|\d{1,2}[- ][A-Za-z]{3,9}[- ,]+"
    r"\d{2,4}|[A-Za-z]{3,9}\.? \d{1,2},? \d{4})(?:[ T]\d{1,2}:.*)?"
)
THOUSANDS = {".": ",", ",": "."}


@dataclass(frozen=True)
class Spelling:
    decimal: str | None = None
    day_first: bool | None = None
    missing: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    """Columns to keep as text, whatever they look like."""


def tidy(cells: pd.Series) -> pd.Series:
    cells = _normalized(cells.astype("str"), "NFC").str.replace("\u00a0", " ").str.strip()
    # After `, ` the reader leaves a field's quotes on.
    return cells.str.replace(r'^"([^"]*)"$', r"\1", regex=True)


def _normalized(text: pd.Series, form: Literal["NFC", "NFKC"]) -> pd.Series:
    """pandas normalizes one value at a time, and ASCII needs none."""
    return text.str.normalize(form) if text.str.contains(r"[^\x00-\x7f]").any() else text


def type_columns(cells: pd.DataFrame, spelling: Spelling) -> pd.DataFrame:
    if spelling.decimal not in (None, *THOUSANDS):
        raise AuditError("--decimal must be '.' or ','.")
    as_text = {find_column(cells, name, required=False) for name in spelling.text}
    columns = [_Column(name, column, spelling, name in as_text) for name, column in cells.items()]
    # A column that reads one way only shows how the whole file writes its decimals.
    marks = {next(iter(column.readings)) for column in columns if len(column.readings) == 1}
    mark = spelling.decimal or (marks.pop() if len(marks) == 1 else None)
    return pd.DataFrame({column.name: column.typed(mark) for column in columns})


class _Column:
    """Works on the distinct values, and spreads the result over the rows."""

    def __init__(self, name: str, cells: pd.Series, spelling: Spelling, as_text: bool) -> None:
        self.name, self.spelling, self.as_text = name, spelling, as_text
        self.codes, distinct = pd.factorize(cells)
        values = tidy(pd.Series(distinct))
        self.values = values[~(values.str.fullmatch(MISSING) | values.isin(spelling.missing))]
        self.attempts: dict[str, pd.Series] = {}
        if not as_text:
            bare = _without_symbols(self.values)
            self.attempts = {mark: _numbers(bare, mark) for mark in spelling.decimal or THOUSANDS}
        self.readings = {m: read for m, read in self.attempts.items() if read.notna().all()}

    def typed(self, mark: str | None) -> pd.Series:
        return self._typed_values(mark).reindex(self.codes).reset_index(drop=True)

    def _typed_values(self, mark: str | None) -> pd.Series:
        if self.as_text:
            return self.values
        if self.readings:
            numbers = self._one_reading(mark)
            whole = (numbers.abs() < 2**53).all() and (numbers % 1 == 0).all()
            return numbers.astype("int64") if whole else numbers
        best = max(self.attempts.values(), key=lambda read: read.count())
        self._refuse_if_mostly(best.notna(), "numbers")
        looks_like_date = self.values.str.fullmatch(DATE)
        if looks_like_date.all():
            return self._dates()
        self._refuse_if_mostly(looks_like_date, "dates")
        return self.values

    def _one_reading(self, mark: str | None) -> pd.Series:
        if mark in self.readings:
            return self.readings[mark]
        first, *others = self.readings.values()
        if others and self.values.str.contains(",").any():
            raise AuditError(
                f"In column {self.name!r} a comma could mark decimals or thousands. "
                "Set --decimal to ',' or '.'."
            )
        return first

    def _dates(self) -> pd.Series:
        readings = []
        for day_first in {True, False} - {
            None if (d := self.spelling.day_first) is None else not d
        }:
            with warnings.catch_warnings(action="ignore"):
                pattern = guess_datetime_format(self.values.iloc[0], dayfirst=day_first) or "mixed"
                if re.match(r"\d{4}", self.values.iloc[0]):
                    pattern, day_first = "ISO8601", False
                elif re.search("%[bB]", pattern):
                    # One date can't tell short names from long ones: May is both.
                    pattern = "mixed"
                dates = pd.to_datetime(
                    self.values, format=pattern, dayfirst=day_first, errors="coerce", utc=True
                )
            readings.append(dates.dt.tz_localize(None))
        best = max(readings, key=lambda dates: dates.count())
        if best.isna().any():
            with warnings.catch_warnings(action="ignore"):
                any_way = pd.to_datetime(self.values, format="mixed", errors="coerce", utc=True)
            self._refuse_if_mostly(any_way.notna(), "dates", read=best.notna())
            return self.values
        if any(dates.notna().all() and not dates.equals(best) for dates in readings):
            raise AuditError(
                f"The dates in column {self.name!r} could start with the day or the month. "
                "Set --day-first or --month-first."
            )
        return best

    def _refuse_if_mostly(self, fits: pd.Series, kind: str, read: pd.Series | None = None) -> None:
        """`read` marks the values that could be read, if those are fewer than the ones that fit."""
        if fits.astype(float).reindex(self.codes).mean() > 0.5:
            rows = (fits if read is None else read).astype(float).reindex(self.codes).to_numpy()
            raise AuditError(
                f"Column {self.name!r} holds {kind}, but data row {np.argmax(rows == 0) + 1} has "
                "something else. Correct it, name a mark for missing values with --missing, or "
                "keep the column as text with --text."
            )


def _without_symbols(values: pd.Series) -> pd.Series:
    """No currency or percent sign, and a plain minus in front."""
    bare = _normalized(values, "NFKC").str.replace("\u2212", "-")
    bare = bare.str.replace(r"[$€£] ?| ?[%€]$", "", regex=True)
    return bare.str.replace(r"^\(([^()]+)\)$|^([^-]+)-$", r"-\1\2", regex=True)


def _numbers(bare: pd.Series, mark: str) -> pd.Series:
    point, group = re.escape(mark), f"[{THOUSANDS[mark]} ']"
    digits = rf"(?:[1-9]\d{{0,2}}(?:{group}\d{{3}})+|\d+)(?:{point}\d*)?|{point}\d+"
    fitting = bare[bare.str.fullmatch(rf"(?i)[+-]?(?:(?:{digits})(?:e[+-]?\d+)?|inf|infinity)")]
    plain = fitting.str.replace(group, "", regex=True).str.replace(mark, ".")
    return plain.astype(float).reindex(bare.index)
