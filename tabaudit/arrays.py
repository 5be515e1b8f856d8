"""Short names for the types of data in signatures."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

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
