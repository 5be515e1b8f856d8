"""A differentially private context. Whatever a model computes from it is private too."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import JsonValue

from tabaudit.arrays import Array
from tabaudit.data.encoding import Dtype, as_times, is_quantity, is_time
from tabaudit.defenses import private_numbers
from tabaudit.defenses.base import Defense, one_row_each, require
from tabaudit.defenses.budget import Budget
from tabaudit.defenses.description import Guarantee, Option, Settings, Situation
from tabaudit.defenses.private_categories import Categories
from tabaudit.defenses.private_leaning import shares_by_group
from tabaudit.defenses.private_numbers import Numbers
from tabaudit.defenses.private_rows import Summary
from tabaudit.defenses.private_schema import TARGET, Schema, Stated
from tabaudit.defenses.private_targets import ClassTarget, NumberTarget, Target
from tabaudit.defenses.private_teacher import Examples, train
from tabaudit.defenses.private_terms import Domain, column_term
from tabaudit.estimators import Estimator

__all__ = ["TARGET", "PrivateContext"]

# The share of the budget for the target's classes. Each look at a numeric target gets half of it.
TARGET_SHARE = 0.06
# The looks at the columns' values aim for this many rows to a unit of noise, within these shares
# of the budget. At the upper one, the budget still lasts if every column takes every zoom.
ROWS_PER_NOISE = 150
LEAST_FOR_VALUES, MOST_FOR_VALUES = 0.15, 0.45
# Naming a category takes more evidence than counting it, so a search gets the price of this many.
LOOKS_PER_SEARCH = 3
# The share of what is then left for how the columns differ by class. The teacher gets the rest.
LEANING_SHARE = 0.12
# Beyond this many people the noise hardly matters, and more would only cost time and memory.
MOST_PEOPLE = 100_000


class PrivateContext(Defense):
    """Replaces the context by made-up rows that a private model labels.

    The context is (epsilon, delta)-private when one row (one person, given `groups`) is replaced.
    The columns' names and kinds (number, date, text) are taken as public. The noise takes no seed.

    Args:
        estimator: The model that gets the made-up rows.
        epsilon, delta: The guarantee.
        schema: Public knowledge. It maps a column, or "__target__", to {"min", "max"} or to
            {"categories"}. What it lacks is paid for from the budget.
        rows: How many rows to make up.

    >>> from sklearn.linear_model import LogisticRegression
    >>> X = pd.DataFrame({"age": np.random.default_rng(0).integers(80, size=4000)})
    >>> model = PrivateContext(LogisticRegression(), epsilon=4).fit(X, X.age >= 40)
    >>> model.predict(pd.DataFrame({"age": [20, 60]})).tolist()
    [False, True]
    """

    name = "private"
    changes_rows = True
    options = (
        Option("epsilon", "number", "the privacy budget"),
        Option("delta", "number", "by default 1e-6"),
        Option("schema", "json", "JSON with public bounds and categories"),
    )
    usual_grid: ClassVar = {"epsilon": (1.0, 4.0)}

    def __init__(
        self,
        estimator: Estimator,
        epsilon: float = 1.0,
        delta: float = 1e-6,
        schema: Schema | None = None,
        rows: int = 3000,
    ) -> None:
        self.estimator, self.epsilon, self.delta = estimator, epsilon, delta
        self.schema, self.rows = schema, rows

    def _classes(self, given: Array, released: Array) -> Array:
        return np.unique(released)

    @classmethod
    def around(cls, estimator: Estimator, settings: Settings) -> Self:
        require("epsilon" in settings, f"The defense {cls.name!r} needs --epsilon.")
        return super().around(estimator, settings)

    @classmethod
    def in_default_sweep(
        cls, situation: Situation, values: Mapping[str, Sequence[JsonValue]]
    ) -> bool:
        return "epsilon" in values

    def context_rows(self, rows: int) -> int:
        return self.rows

    def explain(self) -> str:
        return (
            "The rows were replaced by made-up ones, drawn from noisy statistics that are "
            f"differentially private with epsilon {self.epsilon:g} and delta {self.delta:g}."
        )

    def guarantee(self) -> Guarantee:
        return Guarantee(self.epsilon, self.delta)

    def release(
        self, X: pd.DataFrame, y: Array, groups: Array | None
    ) -> tuple[pd.DataFrame, Array]:
        rng = np.random.default_rng()
        people = rng.permutation(len(X)) if groups is None else one_row_each(groups, rng)
        used = people[:MOST_PEOPLE]
        outcome = pd.Series(y[used], dtype=object if self.task == "classification" else float)
        columns, labels = self._summarize(X.iloc[used], outcome).make_rows(self.rows, rng)
        typed = zip(X.columns, map(_typed, columns, X.dtypes), strict=True)
        # A string type would tell the length of the longest label.
        return pd.DataFrame(dict(typed)), labels.astype(object if y.dtype.kind in "US" else y.dtype)

    def _summarize(self, X: pd.DataFrame, outcome: pd.Series) -> Summary:
        """Every look at the rows happens here, through one budget."""
        schema = self._checked_schema(X)
        columns = [column for _, column in X.items()]
        stated = [Stated.read(schema, name, dtype) for name, dtype in X.dtypes.items()]
        stated_outcome = Stated.read(schema, TARGET, outcome.dtype)
        searches = sum(map(_needs_search, [*columns, outcome], [*stated, stated_outcome]))
        budget = Budget(self.epsilon, self.delta, searches)

        target = self._target(outcome, stated_outcome, budget)
        columns = list(map(_as_stated, columns, stated))
        domains = _domains(columns, stated, target.mass.sum(), budget)
        terms = [column_term(position, domain) for position, domain in enumerate(domains)]

        groups = target.groups(outcome)
        named = groups >= 0
        located = [domain.locate(column) for domain, column in zip(domains, columns, strict=True)]
        levels = np.column_stack(located)[named]
        rho = LEANING_SHARE * budget.left
        shares = shares_by_group(levels, groups[named], target.mass, domains, terms, budget, rho)
        examples = Examples(levels, target.encode(outcome)[named])
        return Summary(domains, shares, train(examples, target, domains, terms, budget))

    def _checked_schema(self, X: pd.DataFrame) -> Schema:
        require(
            0 < self.epsilon <= 100 and 0 < self.delta < 0.01,
            "Use epsilon in (0, 100] and delta in (0, 0.01).",
        )
        schema = self.schema or {}
        # Identifying columns were given to `fit`, but are no longer in X.
        known = {*X.columns, *getattr(self, "feature_names_in_", ()), TARGET}
        unknown = sorted(set(schema) - known, key=str)
        require(not unknown, f"The schema names columns that the model does not get: {unknown}.")
        return schema

    def _target(self, outcome: pd.Series, stated: Stated, budget: Budget) -> Target:
        rho = TARGET_SHARE * budget.left
        if self.task == "regression":
            bounds = stated.bounds
            if stated.categories is not None:
                values = np.array(stated.categories, dtype=float)
                bounds = values.min(), values.max()
            numbers = Numbers.found(outcome, bounds, budget, rho / 2)
            require(
                len(numbers.cells) > 1,
                "Too few rows to find the target's range at this epsilon. Give its min and max in "
                "--schema, or raise --epsilon.",
            )
            return NumberTarget(numbers)
        require(stated.bounds is None, f"The schema must give categories for {TARGET!r}.")
        classes = _categories(outcome, stated, budget, rho)
        require(
            len(classes.values) > 0,
            "Too few rows to name any class at this epsilon. List the classes in --schema, or "
            "raise --epsilon.",
        )
        return ClassTarget(classes)


def _as_stated(column: pd.Series, stated: Stated) -> pd.Series:
    """Where the schema says numbers, other text is missing. An error would give it away."""
    if stated.bounds is None or is_quantity(column):
        return column
    return pd.to_numeric(column.astype(object), errors="coerce").astype(float)


def _is_numeric(column: pd.Series, stated: Stated) -> bool:
    return stated.categories is None and (stated.bounds is not None or is_quantity(column))


def _needs_search(column: pd.Series, stated: Stated) -> bool:
    return stated.categories is None and not _is_numeric(column, stated)


def _usual_looks(column: pd.Series, stated: Stated) -> float:
    if _is_numeric(column, stated):
        return private_numbers.USUAL_LOOKS
    return LOOKS_PER_SEARCH if _needs_search(column, stated) else 1


def _domains(
    columns: Sequence[pd.Series], stated: Sequence[Stated], noisy_rows: float, budget: Budget
) -> list[Domain]:
    """The values that each column takes, and how often."""
    even_share = budget.left / sum(map(_usual_looks, columns, stated))
    wanted = (ROWS_PER_NOISE / noisy_rows) ** 2
    rho = float(np.clip(wanted, LEAST_FOR_VALUES * even_share, MOST_FOR_VALUES * even_share))
    domains: list[Domain] = []
    for column, entry in zip(columns, stated, strict=True):
        if _is_numeric(column, entry):
            domains.append(Numbers.found(column, entry.bounds, budget, rho))
        else:
            domains.append(_categories(column, entry, budget, rho * _usual_looks(column, entry)))
    return domains


def _categories(column: pd.Series, stated: Stated, budget: Budget, rho: float) -> Categories:
    if stated.categories is None:
        return Categories.found(column, budget, rho)
    return Categories.stated(stated.categories, column, budget, rho)


def _typed(values: Array, dtype: Dtype) -> pd.Series:
    """Only the column's kind is public, so the rest of the type follows from the made-up values."""
    if is_time(dtype):
        return as_times(values, dtype)
    if is_quantity(dtype):
        numbers = pd.Series(values, dtype=float)
        whole = (numbers % 1 == 0) & (numbers.abs() <= private_numbers.LARGEST_NUMBER)
        return numbers.astype("int64") if whole.all() else numbers
    column = pd.Series(values, dtype=object)
    return column.astype("category") if isinstance(dtype, pd.CategoricalDtype) else column
