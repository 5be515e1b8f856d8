"""A defense is an estimator that wraps an estimator."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import JsonValue
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from tabaudit.arrays import Array, Task
from tabaudit.data.frames import as_frame
from tabaudit.data.identifiers import identifying_columns
from tabaudit.data.people import person_codes
from tabaudit.defenses.description import Guarantee, Ladder, Option, Settings, Situation
from tabaudit.errors import AuditError
from tabaudit.estimators import Estimator, TableLike
from tabaudit.models import nesting
from tabaudit.models.capture import Observation, Request, observe
from tabaudit.models.family import predicts_as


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

    def observe(self, X: TableLike, request: Request) -> Observation:
        return observe(self.estimator_, X, request)

    def answers_as_observed(self) -> bool:
        return predicts_as(Defense, self)

    def fit(self, X: TableLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """`groups` names the person behind each row."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        frame, target = self._frame(X, reset=True), column_or_1d(y, warn=True)
        if len(frame) != len(target):
            raise ValueError("X and y have inconsistent numbers of samples.")
        if target.dtype.kind == "f" or self.task == "regression":
            target = check_array(target, ensure_2d=False, dtype=float, input_name="y")
        if self.task == "classification":
            check_classification_targets(target)
        people = None if groups is None else np.asarray(groups)
        rows, labels = self._release_without_identifiers(frame, target, people)
        self.context_, inner = (rows, labels), self.estimator
        if self.task == "classification":
            self.classes_ = self._classes(target, labels)
            if len(np.unique(labels)) == 1:
                inner = _one_class(inner)
        if self.changes_rows and nesting.shows_attention(inner):
            require(
                bool((rows.nunique(dropna=False) > 1).any()),
                "The defense left no column that varies: there are too few rows for its settings. "
                "Give more rows, a smaller --k or a larger --epsilon.",
            )
        # A defense further in must still know the people, unless the rows are no longer theirs.
        self.estimator_ = nesting.fit(inner, rows, labels, None if self.changes_rows else people)
        return self

    def _release_without_identifiers(
        self, X: pd.DataFrame, y: Array, people: Array | None
    ) -> tuple[pd.DataFrame, Array]:
        """Such columns stay, so that the model takes the same input, but they hold nothing."""
        if not self.changes_rows:
            return self.release(X, y, people)
        person = person_codes(X, y) if people is None else pd.factorize(people)[0]
        identifiers = identifying_columns(X, person)
        if not identifiers:
            return self.release(X, y, people)
        require(len(identifiers) < X.shape[1], "Every column looks like an identifier.")
        rows, labels = self.release(X.drop(columns=identifiers), y, people)
        for name in identifiers:
            rows[name] = _emptied(X[name], rows.index)
        return rows[[name for name in X if name in rows]], labels

    def _classes(self, given: Array, released: Array) -> Array:
        return np.unique(given)

    @property
    def task(self) -> Task:
        return "regression" if is_regressor(self.estimator) else "classification"

    def _frame(self, X: TableLike, reset: bool) -> pd.DataFrame:
        if hasattr(X, "columns"):
            frame = as_frame(X)
            validate_data(self, frame, reset=reset, skip_check_array=True)
            return frame.reset_index(drop=True)
        gaps = "allow-nan" if get_tags(self.estimator).input_tags.allow_nan else True
        return pd.DataFrame(
            validate_data(self, X, reset=reset, ensure_all_finite=gaps, dtype=float)
        )

    def _seen(self, X: TableLike) -> Observation:
        check_is_fitted(self)
        return self.observe(self._frame(X, reset=False), Request())

    @available_if(lambda self: self.task == "classification")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: TableLike) -> Array:
        return self._seen(X).by_class(self.classes_)

    def predict(self, X: TableLike) -> Array:
        if self.task == "regression":
            return self._seen(X).outputs(None)
        best = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[best])

    def score(self, X: TableLike, y: ArrayLike) -> float:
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

    @classmethod
    def for_stand_in(cls, settings: Settings) -> Settings:
        """The settings with which a small model shows what a large one would make of these."""
        return settings

    def explain(self) -> str:
        """One plain sentence on what the defense does, for the reader of a report."""
        return f"The model runs behind the defense {self.name!r}."

    def guarantee(self) -> Guarantee | None:
        return None

    def crowd(self) -> int:
        """The fewest people that it promises behind anything shown. Reports keep to it too."""
        k = self.settings().get("k")
        return k if isinstance(k, int) else 0

    def replaces_every_row(self) -> bool:
        """Whether the context is meant to be safe in the attacker's hands."""
        return self.changes_rows

    def context_rows(self, rows: int) -> int:
        """About how many rows the model gets in place of so many, for estimates of time."""
        return rows

    def further_fits(self) -> int:
        """How often making those rows fits the model, for estimates of time."""
        return 0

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

    def __getstate__(self) -> dict[str, object]:
        # An estimator that came in already fitted would carry the original rows along.
        return dict(super().__getstate__(), estimator=clone(self.estimator, safe=False))

    def __sklearn_tags__(self) -> Tags:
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


def _emptied(column: pd.Series, index: pd.Index) -> pd.Series:
    """Zeros for numbers, since many models take no gaps there."""
    if pd.api.types.is_numeric_dtype(column):
        return pd.Series(0, index, column.dtype)
    empty = column.iloc[:0]
    if isinstance(empty.dtype, pd.CategoricalDtype):
        empty = empty.cat.remove_unused_categories()
    return empty.reindex(index)


def _one_class(estimator: Estimator) -> Estimator:
    """In-context models take a single class; most others refuse it."""
    return estimator if nesting.shows_attention(estimator) else DummyClassifier()


def require(holds: bool, message: str) -> None:
    if not holds:
        raise AuditError(message)


def one_row_each(person: Array, rng: np.random.Generator) -> Array:
    """The position of one random row of each person."""
    order = rng.permutation(len(person))
    return np.asarray(order[~pd.Series(person[order]).duplicated().to_numpy()])
