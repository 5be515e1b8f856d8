"""Dates and times as people write them. A column's values settle their order together."""

import datetime as dt
import re

import numpy as np
import pandas as pd

from tabaudit.data.frames import DATES, DURATIONS
from tabaudit.data.numerals import words_of
from tabaudit.errors import AuditError

DATE = (
    r"(?:\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}|\d{4}[-/.]\d{1,2}[-/.]\d|\d{1,2}[- ][A-Za-z]{3,9}[- ,]+"
    r"\d{2,4}|\d{2}[A-Za-z]{3}\d{2}(?:\d{2})?|[A-Za-z]{3,9}\.? \d{1,2},? \d{4})"
    r"(?:(?:T|,? +)\d{1,2}:.*)?"
)
TIME = r"\d{1,2}:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?"
DURATION = rf"{TIME}|-?\d+ days?(?: \+?{TIME})?"

# Groups: what stands before the year, its two digits, and what follows.
SHORT_YEAR = r"^(\d{1,2}(?:[-/.]\d{1,2}[-/.]|[- ]?[A-Za-z]{3,9}[- ,]*))(\d{2})($|[ T,])"
YEAR_LAST = r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4})"
DAY_FIRST, MONTH_FIRST = r"\3-\2-\1", r"\3-\1-\2"

BIRTH_WORDS = re.compile(r".*birth.*|born|dob|bday|geb.*|.*naissance|.*nacimiento|.*nascita")
FUTURE_WORDS = re.compile(r"exp|expir.*|due|matur.*|until|valid|end|ends|renew.*|next|scheduled")
CENTURY = pd.DateOffset(years=100)
# A column that runs on from the past may reach this far ahead, as appointments do.
PLANNED_AHEAD = pd.DateOffset(years=10)
# Days taken for years spread over nearly 31 years.
DAYS_AS_YEARS = pd.Timedelta(days=25 * 365)


def read_dates(name: str, values: pd.Series, day_first: bool | None) -> pd.Series:
    """Distinct values that match `DATE`, as dates in UTC, with NaT for those that are none."""
    short = values.str.match(SHORT_YEAR)
    if not short.any():
        return _in_one_order(name, values, day_first)
    in_full = values.str.replace(SHORT_YEAR, r"\g<1>20\2\3", regex=True)
    dates = _in_one_order(name, in_full, day_first)
    if day_first is None and values.str.match(r"\d{2}[-/.]\d").all() and short.all():
        dates = _unless_year_first(name, dates, _parse("20" + values))
    return dates if dates.isna().any() else _in_their_century(name, dates, short)


def read_durations(values: pd.Series) -> pd.Series | None:
    """Times of day become the time since midnight. None if the values are something else."""
    if not values.str.fullmatch(DURATION).all():
        return None
    # Ratios such as 1:16 and 1:32.
    if values.str.fullmatch(r"\d:\d+").all():
        return None
    with_seconds = values.str.replace(r"^(\d+:\d+)$", r"\1:00", regex=True)
    return pd.to_timedelta(with_seconds).astype(DURATIONS)


def _in_one_order(name: str, values: pd.Series, day_first: bool | None) -> pd.Series:
    if not values.str.match(YEAR_LAST).any():
        return _parse(values)
    orders = {True: [DAY_FIRST], False: [MONTH_FIRST], None: [DAY_FIRST, MONTH_FIRST]}[day_first]
    readings = [_parse(values.str.replace(YEAR_LAST, order, regex=True)) for order in orders]
    best = max(readings, key=lambda dates: dates.count())
    if any(dates.notna().all() and not dates.equals(best) for dates in readings):
        raise AuditError(
            f"The dates in column {name!r} could start with the day or the month. "
            "Set --day-first or --month-first."
        )
    return best


def _parse(values: pd.Series) -> pd.Series:
    """For dates that start with the year, or name their month."""
    dates = pd.to_datetime(values, format="ISO8601", errors="coerce", utc=True)
    dates = dates.dt.tz_localize(None).astype(DATES)
    unread = dates.isna()
    if unread.any():
        dates[unread] = np.array([_parse_one(value) for value in values[unread]], dtype=DATES)
    return dates


def _parse_one(value: str) -> np.datetime64:
    """For month names, AM and PM, and years past the reach of nanoseconds."""
    numbers = re.match(r"(\d+)[-/.](\d+)[-/.](\d+)", value)
    try:
        if numbers:
            # Raises for a month past 12, which the lenient parser would swap with the day.
            dt.date(*map(int, numbers.groups()))
        return np.datetime64(pd.Timestamp(value).asm8, "us")
    except ValueError:
        return np.datetime64("NaT", "us")


def _unless_year_first(name: str, year_last: pd.Series, year_first: pd.Series) -> pd.Series:
    if year_first.isna().any():
        return year_last
    if year_last.isna().any():
        return year_first
    if _span(year_last) > max(DAYS_AS_YEARS, 2 * _span(year_first)):
        raise AuditError(
            f"The dates in column {name!r} could start with the year. If they do, export them "
            "with four-digit years. If not, set --day-first or --month-first."
        )
    return year_last


def _in_their_century(name: str, dates: pd.Series, short: pd.Series) -> pd.Series:
    """The `short` ones among `dates` were read as 20xx, and may be a century older."""
    now = pd.Timestamp.now()
    past = dates.mask(short & (dates > now), dates - CENTURY)
    nearest = dates.mask(short & (dates - CENTURY > now - pd.DateOffset(years=50)), dates - CENTURY)
    words = words_of(name)
    if past.equals(nearest) or any(map(BIRTH_WORDS.fullmatch, words)):
        return past
    # Otherwise, the century that keeps the dates together.
    if _span(past) < _span(nearest) - pd.Timedelta(days=365):
        return past
    if any(map(FUTURE_WORDS.fullmatch, words)):
        return nearest
    if nearest.min() <= now and nearest.max() <= now + PLANNED_AHEAD:
        return nearest
    raise AuditError(
        f"The years in column {name!r} have two digits, and could lie in the past or the future. "
        "Export them with four digits, or keep the column as text with --text."
    )


def _span(dates: pd.Series) -> pd.Timedelta:
    return dates.max() - dates.min()
