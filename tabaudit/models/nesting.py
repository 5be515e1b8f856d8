"""Finding the in-context model inside pipelines and defenses, and feeding it."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from tabaudit.arrays import Array
from tabaudit.data.encoding import Encoding, as_numbers, is_quantity, is_time
from tabaudit.models.registry import family_of


def is_defense(estimator: Any) -> bool:
    return hasattr(type(estimator), "observe")


def layers(estimator: Any) -> Iterator[Any]:
    """The estimator, then what it wraps, down to the one that predicts."""
    yield estimator
    if isinstance(estimator, Pipeline):
        yield from layers(estimator[-1])
    elif is_defense(estimator):
        yield from layers(getattr(estimator, "estimator_", estimator.estimator))


def core(estimator: Any) -> Any:
    return list(layers(estimator))[-1]


def shows_attention(estimator: Any) -> bool:
    return family_of(core(estimator)) is not None


def hides_attention(estimator: Any) -> bool:
    """Whether an in-context model sits inside a wrapper that capture can't see through."""
    inner = core(estimator)
    nested = [*inner.get_params().values(), *vars(inner).values()]
    return family_of(inner) is None and any(family_of(part) for part in nested)


def is_frozen(estimator: Any) -> bool:
    parts = (estimator, *estimator.get_params().values())
    return any(
        isinstance(part, FrozenEstimator) and not hasattr(part, "transform") for part in parts
    )


def fit(estimator: Any, X: pd.DataFrame, y: Array, people: Array | None = None) -> Any:
    """A fitted copy. The estimator itself is not touched."""
    copy = clone(estimator)
    if family := family_of(copy):
        copy = family.adapt(copy)
    elif _takes_only_numbers(copy) and not all(is_quantity(c) for _, c in X.items()):
        copy = make_pipeline(FunctionTransformer(Encoding.of(X).encode_filled), copy)
    family = family_of(core(copy))
    with family.fitting() if family else nullcontext():
        copy.fit(model_input(copy, X), y, **_people_argument(copy, people))
    return copy


def _people_argument(estimator: Any, people: Array | None) -> dict[str, Array]:
    if people is None:
        return {}
    if isinstance(estimator, Pipeline):
        inner = _people_argument(estimator[-1], people)
        return {f"{estimator.steps[-1][0]}__{name}": value for name, value in inner.items()}
    return {"groups": people} if is_defense(estimator) else {}


def changes_rows(estimator: Any) -> bool:
    return any(is_defense(layer) and layer.changes_rows for layer in layers(estimator))


def released_context(
    fitted: Any, X: pd.DataFrame
) -> tuple[pd.DataFrame, tuple[pd.DataFrame, Array]]:
    """X in the columns of the rows that a defense released, and those rows."""
    if not is_defense(fitted):
        if len(fitted) > 1:
            X = pd.DataFrame(fitted[:-1].transform(model_input(fitted, X)))
        return released_context(fitted[-1], X)
    if changes_rows(fitted.estimator_):
        return released_context(fitted.estimator_, X)
    return X, fitted.context_


def _takes_only_numbers(estimator: Any) -> bool:
    nests = any(hasattr(value, "transform") for value in estimator.get_params().values())
    return type(estimator).__module__.startswith("sklearn.") and not nests


def model_input(estimator: Any, X: Any) -> Any:
    """Arrays go back to being arrays. In-context models take no dates and no infinities."""
    if not isinstance(X, pd.DataFrame):
        return X
    if family_of(estimator):
        infinite = np.isinf(X.select_dtypes("floating")).any()
        odd = [*infinite.index[infinite], *(n for n, t in X.dtypes.items() if is_time(t))]
        X = X.copy() if odd else X
        for name in odd:
            X[name] = as_numbers(X[name])
    return X.to_numpy() if list(X.columns) == list(range(X.shape[1])) else X
