"""When two rows count as the same."""

import numpy as np
import pandas as pd

from tabaudit.arrays import Array


def row_hashes(X: pd.DataFrame, y: Array) -> Array:
    return np.asarray(
        pd.util.hash_pandas_object(pd.concat([X, pd.Series(y, X.index)], axis=1), False)
    )


def value_hashes(matrix: Array) -> Array:
    """Equal for encoded rows that agree to the digits that survive any file."""
    rounded = pd.DataFrame(np.nan_to_num(matrix, nan=np.inf).astype(np.float32) + 0)
    return np.asarray(pd.util.hash_pandas_object(rounded, index=False))
