"""A mixed table as one float matrix, and back."""

from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from tabaudit.arrays import Array

EPOCH, DAY = pd.Timestamp("1970-01-01", tz="UTC"), pd.Timedelta(days=1)


def is_date(column: Any) -> bool:
    return bool(types.is_datetime64_any_dtype(column))


def is_time(column: Any) -> bool:
    return is_date(column) or bool(types.is_timedelta64_dtype(column))


def is_quantity(column: Any) -> bool:
    return is_time(column) or (types.is_numeric_dtype(column) and not types.is_bool_dtype(column))


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def as_numbers(column: pd.Series) -> Array:
    """Times become days (since 1970, in UTC); missing and infinite values become NaN."""
    if is_time(column):
        column = (pd.to_datetime(column, utc=True) - EPOCH if is_date(column) else column) / DAY
    values = column.to_numpy(dtype=float, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def dates_like(dates: pd.Series, dtype: Any) -> pd.Series:
    """Dates without a time zone are taken to be in UTC."""
    return pd.to_datetime(dates, utc=True).dt.tz_convert(getattr(dtype, "tz", None)).astype(dtype)


@dataclass(frozen=True)
class Encoding:
    """Quantities keep their value, categories get a code, and anything missing is NaN."""

    dtypes: dict[Any, Any]
    levels: dict[Any, pd.Index]
    whole: frozenset[Any] = frozenset()
    """Quantities that hold whole numbers, or whole days, only."""

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        kinds = dict(frame.dtypes)
        levels = {
            name: pd.Index(sorted(frame[name].dropna().unique(), key=str), dtype=object)
            for name, dtype in kinds.items()
            if not is_quantity(dtype)
        }
        quantities = {name: dtype for name, dtype in kinds.items() if name not in levels}
        fractions = np.nansum(cls(quantities, {}).encode(frame) % 1, axis=0)
        return cls(kinds, levels, frozenset(compress(quantities, fractions == 0)))

    @property
    def categorical(self) -> Array:
        return np.array([name in self.levels for name in self.dtypes], dtype=bool)

    def encode(self, frame: pd.DataFrame) -> Array:
        matrix = np.empty((len(frame), len(self.dtypes)), order="F")
        # Plain numbers go in one step: on a wide table, pandas is slow column by column.
        plain = np.array(
            [
                n not in self.levels and _is_plain(t)
                for n, t in frame.dtypes[[*self.dtypes]].items()
            ],
            dtype=bool,
        )
        numbers = frame[[*compress(self.dtypes, plain)]].to_numpy(dtype=float)
        matrix[:, plain] = np.where(np.isfinite(numbers), numbers, np.nan)
        for index, name in compress(enumerate(self.dtypes), ~plain):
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
        columns = zip(self.dtypes, matrix.T, strict=True)
        return pd.DataFrame({name: self._decode(name, values) for name, values in columns})

    def _decode(self, name: Any, values: Array) -> pd.Series | Array:
        dtype = self.dtypes[name]
        if name in self.levels:
            codes = np.nan_to_num(values, nan=-1).astype(int)
            column = pd.Series(np.array([*self.levels[name], None], dtype=object)[codes])
            if not isinstance(dtype, pd.CategoricalDtype):
                return column.astype(dtype)
            used = dtype.categories[dtype.categories.isin(column)]
            return column.astype(pd.CategoricalDtype(used, dtype.ordered))
        values = values.round() + 0 if name in self.whole else values
        if _is_plain(dtype):
            return values.astype(dtype)
        if is_time(dtype):
            spans = pd.Series(pd.to_timedelta(values, unit="D"))
            return (
                dates_like(EPOCH + spans.dt.round("s"), dtype)
                if is_date(dtype)
                else spans.astype(dtype)
            )
        return pd.Series(values).astype(dtype)
