"""Short names for the types of data in signatures, and small helpers for them."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd

Array = NDArray[Any]
Json = dict[str, Any]
Task = Literal["classification", "regression"]
ColumnName = str | int


class Rows(NamedTuple):
    """Rows with their targets, matched by position."""

    X: "pd.DataFrame"
    y: Array

    def take(self, positions: Array | slice) -> "Rows":
        return Rows(self.X.iloc[positions].reset_index(drop=True), self.y[positions])


def flags_at(places: Array, width: int) -> Array:
    """A line of so many zeros for each line of `places`, with ones there.

    It is dense, since a sparse product is many times slower where columns have few levels.
    """
    flags = np.zeros((len(places), width), dtype=np.float32)
    np.put_along_axis(flags, places, 1, axis=1)
    return flags
