"""What tabaudit asks of a model."""

from typing import TYPE_CHECKING, Protocol, Self, TypeAlias, runtime_checkable

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

    from tabaudit.arrays import Array

TableLike: TypeAlias = "pd.DataFrame | ArrayLike"
"""A pandas, polars or pyarrow table, or a two-dimensional array."""


@runtime_checkable
class Estimator(Protocol):
    """An estimator in scikit-learn's style."""

    def fit(self, X: TableLike, y: "ArrayLike") -> Self: ...

    def predict(self, X: TableLike) -> "Array": ...

    def get_params(self, deep: bool = True) -> dict[str, object]: ...

    def set_params(self, **params: object) -> Self: ...
