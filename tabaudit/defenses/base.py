"""A defense is an estimator that wraps an estimator."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import JsonValue
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from tabaudit.arrays import Array, Task
from tabaudit.defenses.description import Guarantee, Ladder, Option, Settings, Situation
from tabaudit.errors import AuditError
from tabaudit.estimators import Estimator
from tabaudit.models import nesting
from tabaudit.models.capture import Observation, Request, observe


class Defense(nesting.Wrapper, MetaEstimatorMixin, BaseEstimator):
    """Subclasses override `release` to change the rows, or `observe` to change what is seen."""

    name: ClassVar[str]
    changes_rows: ClassVar[bool] = False
    edits_attention: ClassVar[bool] = False
    options: ClassVar[tuple[Option, ...]] = ()
    usual_grid: ClassVar[Mapping[str, Sequence[JsonValue]]] = {}
    """The values that a sweep tries for the settings that the user leaves open."""

    def release(
        self, X: pd.DataFrame, y: Array, groups: Array | None
    ) -> tuple[pd.DataFrame, Array]:
        return X, y

    def observe(self, X: Any, request: Request) -> Observation:
        return observe(self.estimator_, X, request)

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """`groups` names the person behind each row."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        X, y = self._frame(X, reset=True), column_or_1d(y, warn=True)
        if len(X) != len(y):
            raise ValueError("X and y have inconsistent numbers of samples.")
        if y.dtype.kind == "f" or self.task == "regression":
            y = check_array(y, ensure_2d=False, dtype=float, input_name="y")
        if self.task == "classification":
            check_classification_targets(y)
        self.context_ = X, labels = self.release(
            X, y, None if groups is None else np.asarray(groups)
        )
        inner = self.estimator
        if self.task == "classification":
            self.classes_ = self._classes(y, labels)
            inner = inner if len(np.unique(labels)) > 1 else _one_class(inner)
        if self.changes_rows and nesting.shows_attention(inner):
            require(
                bool((X.nunique(dropna=False) > 1).any()),
                "The defense left no column that varies: there are too few rows for its settings. "
                "Give more rows, a smaller --k or a larger --epsilon.",
            )
        self.estimator_ = nesting.fit(inner, X, labels)
        return self

    def _classes(self, given: Array, released: Array) -> Array:
        return np.unique(given)

    @property
    def task(self) -> Task:
        return "regression" if is_regressor(self.estimator) else "classification"

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=reset, skip_check_array=True)
            return X.reset_index(drop=True)
        gaps = "allow-nan" if get_tags(self.estimator).input_tags.allow_nan else True
        return pd.DataFrame(
            validate_data(self, X, reset=reset, ensure_all_finite=gaps, dtype=float)
        )

    def _seen(self, X: Any) -> Observation:
        check_is_fitted(self)
        return self.observe(self._frame(X, reset=False), Request())

    @available_if(lambda self: self.task == "classification")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        return self._seen(X).by_class(self.classes_)

    def predict(self, X: Any) -> Array | None:
        if self.task == "regression":
            return self._seen(X).predictions
        best = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[best])

    def score(self, X: Any, y: Any) -> float:
        metric = accuracy_score if is_classifier(self) else r2_score
        return float(metric(y, self.predict(X)))

    @classmethod
    def around(cls, estimator: Estimator, settings: Settings) -> Self:
        """The defense as the commands build it."""
        return cls(estimator, **settings)

    @classmethod
    def in_default_sweep(
        cls, situation: Situation, values: Mapping[str, Sequence[JsonValue]]
    ) -> bool:
        """Whether a sweep that names no defense should try this one."""
        return situation.shows_attention or not cls.edits_attention

    @classmethod
    def sweep_points(cls, values: Mapping[str, Sequence[JsonValue]]) -> list[Settings]:
        """The settings that a sweep tries, given the user's values for some of them."""
        axes = {**cls.usual_grid, **values}
        return [dict(zip(axes, point, strict=True)) for point in product(*axes.values())]

    @classmethod
    def ladders(cls, situation: Situation, fixed: Settings) -> list[Ladder]:
        """The candidates that `defend` searches. Each holds the `fixed` settings."""
        return [[fixed]]

    def explain(self) -> str:
        """One plain sentence on what the defense does, for the reader of a report."""
        return f"The model runs behind the defense {self.name!r}."

    def guarantee(self) -> Guarantee | None:
        return None

    def replaces_every_row(self) -> bool:
        """Whether the context is meant to be safe in the attacker's hands."""
        return self.changes_rows

    def settings(self) -> Settings:
        """Enough to build the defense again, and never to replay its randomness."""
        return {
            name: value
            for name, value in self.get_params(deep=False).items()
            if name != "random_state" and isinstance(value, int | float | str | list | dict | None)
        }

    def achieved(self) -> Settings:
        """Facts about this fit, for the report."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        # An estimator that came in already fitted would carry the original rows along.
        return dict(super().__getstate__(), estimator=clone(self.estimator, safe=False))

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.estimator_type = inner.estimator_type
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        tags.target_tags.required = True
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        return tags


def defenses_in(estimator: Estimator) -> list[Defense]:
    """Outermost first."""
    return [layer for layer in nesting.layers(estimator) if isinstance(layer, Defense)]


def strictest_guarantee(estimator: Estimator) -> Guarantee | None:
    """Of all the defenses around the model. Each claim must hold, so the strictest is tested."""
    claims = filter(None, (defense.guarantee() for defense in defenses_in(estimator)))
    return min(claims, key=lambda claim: claim.epsilon, default=None)


def _one_class(estimator: Any) -> Any:
    """In-context models take a single class; most others refuse it."""
    return estimator if nesting.shows_attention(estimator) else DummyClassifier()


def require(holds: bool, message: str) -> None:
    if not holds:
        raise AuditError(message)


def one_row_each(person: Array, rng: np.random.Generator) -> Array:
    """The position of one random row of each person."""
    order = rng.permutation(len(person))
    return np.asarray(order[~pd.Series(person[order]).duplicated().to_numpy()])
