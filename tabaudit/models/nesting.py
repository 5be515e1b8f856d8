"""Finding the model inside pipelines and defenses, and feeding it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import nullcontext
from typing import ClassVar, TypeGuard

import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import has_fit_parameter

from tabaudit.arrays import Array, Rows
from tabaudit.data.encoding import Encoding, is_quantity, is_time
from tabaudit.estimators import Estimator, TableLike
from tabaudit.models.observation import Observation, Request
from tabaudit.models.registry import family_of


class Wrapper(ABC):
    """What capture needs of a defense, which lies in a layer above."""

    changes_rows: ClassVar[bool]
    estimator: Estimator
    estimator_: Estimator
    context_: tuple[pd.DataFrame, Array]

    @abstractmethod
    def observe(self, X: TableLike, request: Request) -> Observation: ...

    @abstractmethod
    def answers_as_observed(self) -> bool:
        """Whether `predict` and `predict_proba` only pass on what `observe` returns."""


def is_defense(estimator: object) -> TypeGuard[Wrapper]:
    return isinstance(estimator, Wrapper)


def is_pipeline(estimator: object) -> bool:
    return isinstance(estimator, Pipeline)


def last_step(pipeline: Pipeline) -> Estimator:
    step: Estimator = pipeline[-1]
    return step


def before_last_step(fitted: Pipeline, X: TableLike) -> TableLike:
    return fitted[:-1].transform(X) if len(fitted) > 1 else X


def layers(estimator: Estimator) -> Iterator[Estimator]:
    """The estimator, then what it wraps, down to the one that predicts."""
    yield estimator
    if is_pipeline(estimator):
        yield from layers(last_step(estimator))
    elif is_defense(estimator):
        yield from layers(getattr(estimator, "estimator_", estimator.estimator))


def core(estimator: Estimator) -> Estimator:
    return list(layers(estimator))[-1]


def shows_attention(estimator: Estimator) -> bool:
    return family_of(core(estimator)) is not None


def changes_rows(estimator: Estimator) -> bool:
    return any(is_defense(layer) and layer.changes_rows for layer in layers(estimator))


def is_frozen(estimator: Estimator) -> bool:
    parts = (estimator, *estimator.get_params().values())
    return any(
        isinstance(part, FrozenEstimator) and not hasattr(part, "transform") for part in parts
    )


def fit(estimator: Estimator, X: pd.DataFrame, y: Array, people: Array | None = None) -> Estimator:
    """A fitted copy. The estimator itself is not touched."""
    copy: Estimator = clone(estimator)
    family = family_of(copy)
    if family:
        copy = family.adapt(copy)
    elif _takes_only_numbers(copy) and not all(map(_is_number, X.dtypes)):
        copy = make_pipeline(FunctionTransformer(Encoding.of(X).encode_filled), copy)
    family = family_of(core(copy))
    with family.fitting() if family else nullcontext():
        copy.fit(model_input(copy, X), y, **_people_argument(copy, people))
    return copy


def released_context(fitted: Estimator, X: pd.DataFrame) -> tuple[pd.DataFrame, Rows]:
    """X in the columns of the rows that the innermost such defense released, and those rows."""
    if is_defense(fitted):
        if changes_rows(fitted.estimator_):
            return released_context(fitted.estimator_, X)
        return X, Rows(*fitted.context_)
    transformed = before_last_step(fitted, model_input(fitted, X))
    return released_context(last_step(fitted), pd.DataFrame(transformed))


def model_input(estimator: Estimator, X: TableLike) -> TableLike:
    """X as the estimator would get it in deployment."""
    if not isinstance(X, pd.DataFrame):
        return X
    family = family_of(estimator)
    if family:
        X = family.prepare_input(estimator, X)
    was_an_array = list(X.columns) == list(range(X.shape[1])) and not any(map(is_time, X.dtypes))
    return X.to_numpy() if was_an_array else X


def _people_argument(estimator: Estimator, people: Array | None) -> dict[str, Array]:
    if people is None:
        return {}
    if isinstance(estimator, Pipeline):
        step_name, step = estimator.steps[-1]
        inner = _people_argument(step, people)
        return {f"{step_name}__{name}": value for name, value in inner.items()}
    takes_people = is_defense(estimator) and has_fit_parameter(estimator, "groups")
    return {"groups": people} if takes_people else {}


def _is_number(dtype: object) -> bool:
    return is_quantity(dtype) and not is_time(dtype)


def _takes_only_numbers(estimator: Estimator) -> bool:
    """A scikit-learn estimator with no transformer of its own."""
    nests = any(hasattr(value, "transform") for value in estimator.get_params().values())
    return type(estimator).__module__.startswith("sklearn.") and not nests
