"""From cells of text to numbers, dates, codes and categories. What is ambiguous is an error."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tabaudit.arrays import ColumnName
from tabaudit.data.columns import find_column
from tabaudit.data.dates import DATE, read_dates, read_durations
from tabaudit.data.frames import EXACT_IN_FLOAT, whole_numbers
from tabaudit.data.numerals import (
    THOUSANDS,
    are_codes,
    best_reading,
    normalized,
    read_numbers,
    words_of,
)
from tabaudit.errors import AuditError

MISSING = r"(?i)|\?|n/?a|nan|null|<na>|#n/a|#div/0!|#value!|#ref!|#num!|#name\?"
# Whole numbers that read the same whatever the decimal mark, and that a float holds exactly.
PLAIN_INTEGER = r"0|-?[1-9][0-9]{0,14}"


@dataclass(frozen=True)
class Spelling:
    """How the cells are written. The reader works out whatever is left at its default."""

    decimal: str | None = None
    day_first: bool | None = None
    missing: tuple[str, ...] = ()
    """More marks for a missing value."""
    text: tuple[ColumnName, ...] = ()
    """Columns to keep as text, whatever they look like."""
    number: tuple[ColumnName, ...] = ()
    """Columns whose leading zeros are only padding."""


def tidy(cells: pd.Series) -> pd.Series:
    cells = normalized(cells.astype("str"), "NFC").str.replace("\u00a0", " ").str.strip()
    # After `, ` the reader leaves a field's quotes on.
    return cells.str.replace(r'^"([^"]*)"$', r"\1", regex=True)


def is_missing(values: pd.Series, spelling: Spelling) -> pd.Series:
    return values.str.fullmatch(MISSING) | values.isin(spelling.missing)


def columns_named(frame: pd.DataFrame, names: tuple[ColumnName, ...]) -> set[ColumnName]:
    found = (find_column(frame, name, required=False) for name in names)
    return {name for name in found if name is not None}


def type_columns(cells: pd.DataFrame, spelling: Spelling) -> pd.DataFrame:
    if spelling.decimal not in (None, *THOUSANDS):
        raise AuditError("--decimal must be '.' or ','.")
    texts, numbers = columns_named(cells, spelling.text), columns_named(cells, spelling.number)
    columns = [
        _Column(column, spelling, is_text=name in texts, may_be_codes=name not in numbers)
        for name, column in cells.items()
    ]
    # A column that reads one way only shows how the whole file writes its decimals.
    marks = {next(iter(column.readings)) for column in columns if len(column.readings) == 1}
    mark = spelling.decimal or (marks.pop() if len(marks) == 1 else None)
    return pd.DataFrame({column.name: column.typed(mark) for column in columns})


class _Column:
    """Works on the distinct values, and spreads the result over the rows."""

    def __init__(
        self, cells: pd.Series, spelling: Spelling, is_text: bool, may_be_codes: bool
    ) -> None:
        self.name, self.spelling, self.is_text = str(cells.name), spelling, is_text
        self.value_of_row, distinct = pd.factorize(cells)
        self.values = pd.Series(distinct)
        self.attempts: dict[str, pd.Series] = {}
        marks = spelling.decimal or "".join(THOUSANDS)
        if not is_text and not spelling.missing and self.values.str.fullmatch(PLAIN_INTEGER).all():
            # The commonest kind of column, and wide tables have hundreds.
            self.attempts = dict.fromkeys(marks, self.values.astype(float))
        else:
            values = tidy(self.values)
            self.values = values[~is_missing(values, spelling)]
            if not is_text:
                self.attempts = read_numbers(self.values, marks)
                numbers = best_reading(self.attempts)
                self.is_text = may_be_codes and are_codes(self.name, self.values, numbers)
        self.readings = {
            mark: numbers
            for mark, numbers in self.attempts.items()
            if not self.is_text and not numbers.hasnans
        }

    def typed(self, mark: str | None) -> pd.Series:
        return self._over_rows(self._typed_values(mark)).reset_index(drop=True)

    def _over_rows(self, values: pd.Series) -> pd.Series:
        return values.reindex(self.value_of_row)

    def _typed_values(self, mark: str | None) -> pd.Series:
        if self.is_text:
            return self.values
        if self.readings:
            return self._numbers(mark)
        self._refuse_if_mostly(best_reading(self.attempts).notna(), "numbers")
        looks_like_date = self.values.str.fullmatch(DATE)
        # A bank's sort codes are written like dates.
        if looks_like_date.any() and words_of(self.name)[-1:] not in (["code"], ["sortcode"]):
            return self._dates(looks_like_date)
        durations = read_durations(self.values)
        return self.values if durations is None else durations

    def _numbers(self, mark: str | None) -> pd.Series:
        numbers = self._one_reading(mark)
        array = numbers.to_numpy()
        if (np.abs(array) < EXACT_IN_FLOAT).all():
            return numbers.astype("int64") if (array % 1 == 0).all() else numbers
        if not self.values.str.fullmatch(r"[+-]?[0-9]+").all():
            return numbers
        # As floats, long account numbers would merge. A gap would turn them into floats again.
        has_gaps = len(self.values) <= self.value_of_row.max()
        exact = whole_numbers(self.values)
        return exact.convert_dtypes(convert_string=False) if has_gaps else exact

    def _one_reading(self, mark: str | None) -> pd.Series:
        if mark in self.readings:
            return self.readings[mark]
        first, *others = self.readings.values()
        if any(not first.equals(other) for other in others) and self.values.str.contains(",").any():
            raise AuditError(
                f"In column {self.name!r} a comma could mark decimals or thousands. "
                "Set --decimal to ',' or '.'."
            )
        return first

    def _dates(self, looks_like_date: pd.Series) -> pd.Series:
        if not self._mostly(looks_like_date):
            return self.values
        dates = read_dates(self.name, self.values[looks_like_date], self.spelling.day_first)
        dates = dates.reindex(self.values.index)
        if dates.notna().all():
            return dates
        self._refuse_if_mostly(dates.notna(), "dates")
        return self.values

    def _mostly(self, fits: pd.Series) -> bool:
        return bool(fits.any() and self._over_rows(fits.astype(float)).mean() > 0.5)

    def _refuse_if_mostly(self, fits: pd.Series, kind: str) -> None:
        if self._mostly(fits):
            row = np.argmax(self._over_rows(fits.astype(float)).to_numpy() == 0) + 1
            raise AuditError(
                f"Column {self.name!r} holds {kind}, but data row {row} has something else. "
                "Correct it, name a mark for missing values with --missing, or keep the column as "
                "text with --text."
            )
