"""The one path that types a column, from a file, pandas, polars, pyarrow or an array.

Afterwards a column has a NumPy type, or holds text or categories, or has a time zone. Two nullable
types remain, for what NumPy can't hold beside a gap: truth values, and very large whole numbers.
"""

import datetime as dt
from collections.abc import Collection
from decimal import Decimal
from numbers import Integral, Real
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types
from scipy.sparse import issparse

from tabaudit.errors import AuditError

# From here on, a float can't tell neighboring whole numbers apart.
EXACT_IN_FLOAT = 2**53
# Microseconds span the years 1 to 9999, which databases use for "unknown" and "still open".
DATES, DURATIONS = "datetime64[us]", "timedelta64[us]"
SPARSE = "Sparse input is not supported. Make it dense, with .toarray() or .sparse.to_dense()."


def as_frame(X: object, keep_object_numbers: bool = False) -> pd.DataFrame:
    """A table as a DataFrame whose columns have plain types.

    Args:
        X: A pandas or polars DataFrame, a pyarrow Table, an array or a list of rows.
        keep_object_numbers: Leave Python's own numbers in object columns, where a pipeline that
            picks columns by their type takes them for categories.

    Returns:
        `X` itself if there is nothing to do, or else a new frame with the same index and names.
        The columns of an array are named 0, 1, ...

    >>> frame = as_frame([[Decimal("1.5"), dt.date(2020, 1, 31)], [None, dt.date(9999, 12, 31)]])
    >>> [str(dtype) for dtype in frame.dtypes]
    ['float64', 'datetime64[us]']
    """
    frame = typed = _in_pandas(X)
    for position, dtype in enumerate(frame.dtypes):
        if _is_settled(dtype):
            continue
        column = frame.iloc[:, position]
        if keep_object_numbers and _holds_object_numbers(column):
            continue
        plain = as_column(column)
        if plain is not column:
            if typed is frame:
                typed = frame.copy(deep=False)
            typed.isetitem(position, plain.array)
    return typed


def as_target(y: object) -> pd.Series:
    """One value for each row, as a Series with a plain type.

    Args:
        y: A pandas or polars Series, a pyarrow array, an array, a list, or a table of one column.

    Returns:
        `y` itself if there is nothing to do, or else a new Series with the same name, if any.

    >>> as_target([Decimal("2.5"), 3]).tolist()
    [2.5, 3.0]
    """
    if issparse(y):
        raise AuditError(SPARSE)
    if isinstance(y, pd.Series):
        return as_column(y)
    if isinstance(y, pd.Index | pd.api.extensions.ExtensionArray):
        return as_column(pd.Series(y))
    if isinstance(y, pa.Array | pa.ChunkedArray):
        return as_column(pd.Series(pd.arrays.ArrowExtensionArray(y)))
    if _is_polars(y) and hasattr(y, "to_frame"):
        y = y.to_frame()
    if isinstance(y, pd.DataFrame | pa.Table | pa.RecordBatch) or _is_polars(y):
        frame = as_frame(y)
        if frame.shape[1] == 1:
            return frame.iloc[:, 0]
    else:
        values = _as_array(y)
        if values.ndim == 1 or values.shape[1:] == (1,):
            return as_column(pd.Series(values.ravel()))
    raise AuditError("y must have one value for each row. Audit several targets one at a time.")


def as_column(column: pd.Series) -> pd.Series:
    """The column with a plain type; the very same object if it has one already."""
    dtype = column.dtype
    if _is_settled(dtype):
        return column
    if isinstance(dtype, pd.SparseDtype):
        raise AuditError(SPARSE)
    if dtype.kind == "c":
        raise AuditError(f"Complex data not supported: give real numbers in {_named(column)}.")
    if isinstance(dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if dtype.kind in "iu":
        return _from_nullable_integers(column)
    if dtype.kind == "f":
        return _like(column, column.to_numpy(dtype=dtype.numpy_dtype, na_value=np.nan))
    if dtype.kind == "b":
        return _truth_values(column)
    if isinstance(dtype, pd.ArrowDtype):
        return _from_arrow(column)
    if types.is_object_dtype(dtype):
        return _from_objects(column)
    return column


def whole_numbers(column: pd.Series) -> pd.Series:
    """Objects that are whole numbers, in a type that keeps them apart: text past 64 bits."""
    exact = [None if pd.isna(value) else int(value) for value in column]
    known = [value for value in exact if value is not None]
    for dtype, limits in (("Int64", np.iinfo(np.int64)), ("UInt64", np.iinfo(np.uint64))):
        if limits.min <= min(known) and max(known) <= limits.max:
            return _from_nullable_integers(_like(column, pd.array(exact, dtype=dtype)))
    return _like(column, [None if value is None else str(value) for value in exact])


def is_nested(column: pd.Series) -> bool:
    """Whether Arrow holds lists, records or maps in it."""
    dtype = column.dtype
    return isinstance(dtype, pd.ArrowDtype) and bool(pa.types.is_nested(dtype.pyarrow_dtype))


def _is_settled(dtype: object) -> bool:
    if isinstance(dtype, np.dtype):
        return dtype.kind not in "Oc"
    return isinstance(dtype, pd.StringDtype | pd.CategoricalDtype | pd.DatetimeTZDtype)


def _is_polars(table: object) -> bool:
    return type(table).__module__.startswith("polars.")


def _holds_object_numbers(column: pd.Series) -> bool:
    numbers = ("integer", "floating", "mixed-integer-float")
    return types.is_object_dtype(column) and types.infer_dtype(column) in numbers


def _in_pandas(X: object) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        return X
    if issparse(X):
        raise AuditError(SPARSE)
    # Arrow's own types, for now: the default ones round large whole numbers that have a gap.
    if isinstance(X, pa.Table | pa.RecordBatch):
        return X.to_pandas(types_mapper=pd.ArrowDtype)
    if hasattr(X, "columns") and hasattr(X, "to_pandas"):
        return X.to_pandas(use_pyarrow_extension_array=True) if _is_polars(X) else X.to_pandas()
    values = _as_array(X)
    if values.ndim != (1 if values.dtype.names else 2):
        raise AuditError(
            "X must be a table whose rows all have the same length, with one value in each cell. "
            "Reshape your data, or pass a DataFrame."
        )
    return pd.DataFrame(values)


def _as_array(values: object) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        return values
    if not isinstance(values, list | tuple):
        return np.asarray(values)
    try:
        # As objects, or NumPy would turn the numbers beside any text into text.
        return np.array(values, dtype=object)
    except ValueError:
        raise AuditError("The rows differ in shape. Give one value in each cell.") from None


def _like(column: pd.Series, values: object) -> pd.Series:
    return pd.Series(values, index=column.index, name=column.name)


def _named(column: pd.Series) -> str:
    return "the target" if column.name is None else f"column {column.name!r}"


def _nested(column: pd.Series) -> AuditError:
    return AuditError(
        f"There are lists or other nested values in {_named(column)}. Give each part a column of "
        "its own, or leave the column out."
    )


def _from_nullable_integers(column: pd.Series) -> pd.Series:
    if not column.hasnans:
        return column.astype(column.dtype.numpy_dtype)
    floats = column.to_numpy(dtype=float, na_value=np.nan)
    if (np.abs(floats) >= EXACT_IN_FLOAT).any():
        return column.astype("UInt64" if column.dtype.kind == "u" else "Int64")
    return _like(column, floats)


def _truth_values(column: pd.Series) -> pd.Series:
    return column.astype("boolean" if column.hasnans else bool)


def _from_arrow(column: pd.Series) -> pd.Series:
    if is_nested(column):
        raise _nested(column)
    values = pa.array(column.array)
    if pa.types.is_null(values.type):
        return _like(column, np.nan)
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("us"))
    return as_column(_like(column, values.to_pandas().array))


def _from_objects(column: pd.Series) -> pd.Series:
    if types.infer_dtype(column) == "string":
        return column
    gaps = column.isna()
    kinds = set(map(type, column[~gaps]))
    if not kinds:
        return column
    if any(issubclass(kind, Collection) and not issubclass(kind, str | bytes) for kind in kinds):
        raise _nested(column)

    def all_are(*wanted: type) -> bool:
        return all(issubclass(kind, wanted) for kind in kinds)

    # Gaps come as None, NaN, NaT or NA.
    cells = column.where(~gaps, None)
    if all_are(bool, np.bool_):
        return _truth_values(cells)
    if all_are(dt.timedelta, np.timedelta64):
        return cells.astype(DURATIONS)
    if all_are(Integral, Decimal) and all(map(_is_whole, cells[~gaps])):
        return whole_numbers(cells)
    if all_are(Real, Decimal):
        return cells.astype(float)
    if all_are(dt.date, np.datetime64):
        return _dates(cells)
    if all_are(dt.time):
        return cells.map(_since_midnight, na_action="ignore").astype(DURATIONS)
    if all_are(UUID):
        return cells.map(str, na_action="ignore")
    return column


def _is_whole(number: int | Decimal) -> bool:
    return not isinstance(number, Decimal) or (number.is_finite() and number == int(number))


def _dates(cells: pd.Series) -> pd.Series:
    """In their time zone if they share one, and in UTC if they have several."""
    zones = [getattr(value, "tzinfo", None) for value in cells.dropna()]
    if not any(zones):
        return cells.astype(DATES)
    in_utc = cells.map(_in_utc, na_action="ignore").astype(DATES).dt.tz_localize("UTC")
    return in_utc.dt.tz_convert(zones[0]) if len(set(map(str, zones))) == 1 else in_utc


def _in_utc(moment: dt.date) -> np.datetime64:
    """With NumPy, since Python's own arithmetic overflows on the first and the last day."""
    if not isinstance(moment, dt.datetime):
        return np.datetime64(moment, "us")
    offset = np.timedelta64(moment.utcoffset() or dt.timedelta(), "us")
    return np.datetime64(moment.replace(tzinfo=None), "us") - offset


def _since_midnight(time: dt.time) -> dt.timedelta:
    return dt.datetime.combine(dt.date.min, time, tzinfo=None) - dt.datetime.min
