"""Stand-ins for the values that a model would refuse."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from tabaudit.arrays import ColumnName
from tabaudit.data.encoding import as_numbers


def infinite_columns(X: pd.DataFrame) -> list[ColumnName]:
    is_infinite = np.isinf(X.select_dtypes("floating")).any()
    return list(is_infinite.index[is_infinite])


def columns_of_type(X: pd.DataFrame, is_of_type: Callable[[object], bool]) -> list[ColumnName]:
    return [name for name, dtype in X.dtypes.items() if is_of_type(dtype)]


def with_plain_numbers(X: pd.DataFrame, columns: list[ColumnName]) -> pd.DataFrame:
    """A copy in which, in these columns, times become days and infinities become gaps."""
    if not columns:
        return X
    X = X.copy()
    for name in columns:
        X[name] = as_numbers(X[name])
    return X
