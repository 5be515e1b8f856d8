"""A mixed table as one float matrix, and back."""

import datetime as dt
from dataclasses import dataclass
from itertools import compress
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from pandas.api import types

from tabaudit.arrays import Array, ColumnName
from tabaudit.data.frames import as_column

Dtype: TypeAlias = np.dtype | pd.api.extensions.ExtensionDtype

EPOCH, DAY = pd.Timestamp("1970-01-01", tz="UTC"), pd.Timedelta(days=1)
SECONDS_IN_A_DAY = 86_400
# The largest float that fits the 64 bits in which times are counted.
MOST_TICKS = float(np.nextafter(2.0**63, 0))


def is_date(column: pd.Series | Dtype) -> bool:
    return bool(types.is_datetime64_any_dtype(column))


def is_time(column: pd.Series | Dtype) -> bool:
    """Whether it holds dates or durations."""
    return is_date(column) or bool(types.is_timedelta64_dtype(column))


def is_quantity(column: pd.Series | Dtype) -> bool:
    return is_time(column) or (types.is_numeric_dtype(column) and not types.is_bool_dtype(column))


def _is_plain_number(dtype: Dtype) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def as_numbers(column: pd.Series) -> Array:
    """Times become days (since 1970, in UTC); missing and infinite values become NaN."""
    column = as_column(column)
    if is_time(column):
        return _days(column)
    values = column.to_numpy(dtype=float, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def _days(column: pd.Series) -> Array:
    ticks_in_a_day = np.timedelta64(1, "D") // np.timedelta64(1, column.dt.unit)
    # Whole days apart from the rest, so that one instant gives one number in every unit.
    days, rest = np.divmod(column.array.asi8, ticks_in_a_day)
    return np.where(column.isna(), np.nan, days + rest / ticks_in_a_day)


def as_times(days: Array, dtype: Dtype) -> pd.Series:
    """The way back from `as_numbers`, within what `dtype` can hold. Dates go to the second."""
    if not is_date(dtype):
        tick = np.array(1, dtype=dtype)
        ticks = np.round(days * (np.timedelta64(1, "D") / tick))
        return pd.Series(np.clip(ticks, -MOST_TICKS, MOST_TICKS).astype(dtype))
    seconds = np.clip(np.round(days * SECONDS_IN_A_DAY), *_range_in_seconds(dtype))
    dates = pd.Series(seconds.astype("datetime64[s]")).dt.tz_localize("UTC")
    return dates.dt.tz_convert(getattr(dtype, "tz", None)).astype(dtype)


def _range_in_seconds(dtype: Dtype) -> tuple[float, float]:
    if "[ns" in str(dtype):
        return -(MOST_TICKS // 10**9), MOST_TICKS // 10**9
    # Other units reach further, but only the years 1 to 9999 can be written and read again.
    zone = getattr(dtype, "tz", dt.UTC)
    first = dt.datetime.min.replace(tzinfo=zone)
    last = dt.datetime.max.replace(microsecond=0, tzinfo=zone)
    return first.timestamp(), last.timestamp()


def dates_like(dates: pd.Series, dtype: Dtype) -> pd.Series:
    """Dates without a time zone are taken to be in UTC.

    The type is `dtype`, but for dates that its unit can't reach: then they keep their own unit.
    """
    dates = pd.to_datetime(dates, utc=True).dt.tz_convert(getattr(dtype, "tz", None))
    try:
        return dates.astype(dtype)
    except pd.errors.OutOfBoundsDatetime:
        return dates


def _as_integers(values: Array, dtype: Dtype) -> pd.Series:
    """Values past an end of the type stop there, where a cast would wrap around."""
    plain = np.dtype(getattr(dtype, "numpy_dtype", dtype))
    limits, gaps = np.iinfo(plain), np.isnan(values)
    if gaps.any() and _is_plain_number(dtype):
        return pd.Series(values)
    # The largest 64-bit integers round up to a float that is itself out of range.
    at_top = values >= float(limits.max)
    integers = np.where(at_top | gaps, 0, values).clip(min=float(limits.min)).astype(plain)
    integers[at_top] = limits.max
    if _is_plain_number(dtype):
        return pd.Series(integers)
    return pd.Series(pd.arrays.IntegerArray(integers, gaps)).astype(dtype)


@dataclass(frozen=True)
class Encoding:
    """Quantities keep their value, categories get a code, and anything missing is NaN."""

    dtypes: dict[ColumnName, Dtype]
    levels: dict[ColumnName, pd.Index]
    whole: frozenset[ColumnName] = frozenset()
    """Quantities that hold whole numbers, or whole days, only."""

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        """For a frame that has been through `as_frame`."""
        dtypes = dict(frame.dtypes)
        levels = {
            name: pd.Index(sorted(frame[name].dropna().unique(), key=str), dtype=object)
            for name, dtype in dtypes.items()
            if not is_quantity(dtype)
        }
        quantities = {name: dtype for name, dtype in dtypes.items() if name not in levels}
        fractions = np.nansum(cls(quantities, {}).encode(frame) % 1, axis=0)
        return cls(dtypes, levels, frozenset(compress(quantities, fractions == 0)))

    @property
    def categorical(self) -> Array:
        return np.array([name in self.levels for name in self.dtypes], dtype=bool)

    def encode(self, frame: pd.DataFrame) -> Array:
        names = list(self.dtypes)
        matrix = np.empty((len(frame), len(names)), order="F")
        # Plain numbers go in one step: on a wide table, pandas is slow column by column.
        plain = np.array([_is_plain_number(dtype) for dtype in frame.dtypes[names]], dtype=bool)
        plain &= ~self.categorical
        numbers = frame[list(compress(names, plain))].to_numpy(dtype=float)
        matrix[:, plain] = np.where(np.isfinite(numbers), numbers, np.nan)
        for index, name in compress(enumerate(names), ~plain):
            if name in self.levels:
                codes = self.levels[name].get_indexer(frame[name].astype(object))
                matrix[:, index] = np.where(codes < 0, np.nan, codes)
            else:
                matrix[:, index] = as_numbers(frame[name])
        return matrix

    def encode_filled(self, frame: pd.DataFrame) -> Array:
        """With -1 for a missing or unknown category."""
        matrix = self.encode(pd.DataFrame(frame))
        return np.where(np.isnan(matrix) & self.categorical, -1, matrix)

    def decode(self, matrix: Array) -> pd.DataFrame:
        """The original types, with no trace of categories that `matrix` does not use."""
        columns = {}
        for name, values in zip(self.dtypes, matrix.T, strict=True):
            decode = self._categories if name in self.levels else self._quantities
            columns[name] = decode(name, values)
        return pd.DataFrame(columns)

    def _categories(self, name: ColumnName, values: Array) -> pd.Series:
        dtype = self.dtypes[name]
        codes = np.nan_to_num(values, nan=-1).astype(int)
        column = pd.Series(np.array([*self.levels[name], None], dtype=object)[codes])
        if not isinstance(dtype, pd.CategoricalDtype):
            return column.astype(dtype)
        used = dtype.categories[dtype.categories.isin(column)]
        return column.astype(pd.CategoricalDtype(used, dtype.ordered))

    def _quantities(self, name: ColumnName, values: Array) -> pd.Series:
        dtype = self.dtypes[name]
        if name in self.whole:
            # Adding 0 turns -0.0 into 0.0.
            values = values.round() + 0
        if is_time(dtype):
            return as_times(values, dtype)
        if dtype.kind in "iu":
            return _as_integers(values, dtype)
        return pd.Series(values, dtype=dtype, copy=True)
