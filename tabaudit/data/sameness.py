"""When two rows count as the same."""

import numpy as np
import pandas as pd

from tabaudit.arrays import Array
from tabaudit.data.identifiers import identifying_columns

FEWEST_DISTINCT = 80


def row_hashes(X: pd.DataFrame, y: Array) -> Array:
    return np.asarray(
        pd.util.hash_pandas_object(pd.concat([X, pd.Series(y, X.index)], axis=1), False)
    )


def row_codes(X: pd.DataFrame, y: Array) -> Array:
    """Equal for identical rows, even if each copy has a serial number of its own."""
    codes = pd.factorize(row_hashes(X.drop(columns=identifying_columns(X, None)), y))[0]
    # With few other columns, different people coincide all the time.
    return np.asarray(
        codes if codes.max(initial=0) >= FEWEST_DISTINCT else pd.factorize(row_hashes(X, y))[0]
    )


def value_hashes(matrix: Array) -> Array:
    """Equal for encoded rows that agree to the digits that survive any file."""
    rounded = pd.DataFrame(np.nan_to_num(matrix, nan=np.inf).astype(np.float32) + 0)
    return np.asarray(pd.util.hash_pandas_object(rounded, index=False))
