"""A differentially private context. Whatever a model computes from it is private too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import JsonValue

from tabaudit.arrays import Array, Json
from tabaudit.data.encoding import Encoding, as_numbers, is_date, is_quantity, is_time
from tabaudit.defenses.base import Defense, one_row_each, require
from tabaudit.defenses.budget import Budget
from tabaudit.defenses.description import Guarantee, Option, Settings, Situation
from tabaudit.estimators import Estimator

LEVELS, TARGET_LEVELS, ZOOMS, ZOOM = 12, 6, 2, 16
# A grid that owes nothing to the data: zero and the powers of two, with both signs.
_POWERS = 2.0 ** np.arange(-20, 45)
OCTAVES = np.concatenate([-_POWERS[::-1], [0], _POWERS])
TARGET = "__target__"


@dataclass(frozen=True)
class Domain:
    """A column's possible values, the last being missing, and each row's index (-1 for none)."""

    values: Array
    index: Array


class PrivateContext(Defense):
    """Draws `rows` rows from noisy counts of each column by class.

    The context is (epsilon, delta)-private when one row (one person, given `groups`) is replaced.
    Column names and kinds (number, date, text) are taken as public. `schema` maps a column, or
    "__target__", to {"min", "max"} or {"categories"}; what it lacks is paid for from the budget.
    The noise takes no seed.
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
        estimator: Any,
        epsilon: float = 1.0,
        delta: float = 1e-6,
        schema: Json | None = None,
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

    def explain(self) -> str:
        return (
            "The rows were replaced by made-up ones, drawn from noisy counts that are "
            f"differentially private with epsilon {self.epsilon:g} and delta {self.delta:g}."
        )

    def guarantee(self) -> Guarantee:
        return Guarantee(self.epsilon, self.delta)

    def release(
        self, X: pd.DataFrame, y: Array, groups: Array | None
    ) -> tuple[pd.DataFrame, Array]:
        require(
            0 < self.epsilon <= 100 and 0 < self.delta < 0.01,
            "Use epsilon in (0, 100] and delta in (0, 0.01).",
        )
        rng, schema = np.random.default_rng(), self.schema or {}
        unknown = set(schema) - {*X.columns, TARGET}
        require(
            not unknown, f"The schema names columns that the model does not get: {sorted(unknown)}."
        )
        used = slice(None) if groups is None else one_row_each(groups, rng)
        target = pd.Series(y[used], dtype=object if self.task == "classification" else float)
        columns = {name: column.iloc[used] for name, column in X.items()} | {TARGET: target}
        searched = [is_quantity(column) for name, column in columns.items() if name not in schema]
        histograms = len(columns) + sum(1 + ZOOMS if quantity else 1 for quantity in searched)
        budget = Budget(self.epsilon, self.delta, histograms, searched.count(False))
        levels = {
            name: _levels(
                column, schema.get(name), TARGET_LEVELS if name == TARGET else LEVELS, budget
            )
            for name, column in columns.items()
        }
        label = levels.pop(TARGET)
        classes = len(label.values) - 1
        require(
            classes > 0,
            "Too few rows to name any class at this epsilon. List the classes in --schema, or "
            "raise --epsilon.",
        )
        known = np.where(label.index < classes, label.index, -1)
        drawn = rng.choice(classes, self.rows, p=_shares(budget.counts(known, classes), 1))
        made = {
            name: _draw(column, known, drawn, classes, budget, rng)
            for name, column in levels.items()
        }
        frame = pd.DataFrame({name: _typed(values, X[name]) for name, values in made.items()})
        # A string type would tell the length of the longest label.
        return frame, label.values[drawn].astype(object if y.dtype.kind in "US" else y.dtype)


def _levels(column: pd.Series, stated: Json | None, count: int, budget: Budget) -> Domain:
    if (stated is None and not is_quantity(column)) or "categories" in (stated or {}):
        return _categories(column, stated, budget)
    values = as_numbers(column)
    if stated is None:
        points = _find_points(values[~np.isnan(values)], count, budget)
    else:
        require({"min", "max"} <= set(stated), "A schema entry needs min and max, or categories.")
        ends = pd.Series([stated["min"], stated["max"]])
        low, high = as_numbers(pd.to_datetime(ends) if is_date(column) else ends)
        points = np.linspace(low, high, count)
    nearest = np.searchsorted((points[1:] + points[:-1]) / 2, values)
    return Domain(np.append(points, np.nan), np.where(np.isnan(values), len(points), nearest))


def _categories(column: pd.Series, stated: Json | None, budget: Budget) -> Domain:
    if stated is None:
        counts = column.value_counts()
        by_text = {str(value): value for value in counts.index}
        found = budget.common({str(value): int(count) for value, count in counts.items() if count})
        values = [by_text[text] for text in found]
    else:
        values = list(dict.fromkeys(stated["categories"]))
    index = pd.Index(values, dtype=object).get_indexer(column.astype(object))
    return Domain(
        np.array([*values, None], dtype=object), np.where(column.isna(), len(values), index)
    )


def _find_points(values: Array, count: int, budget: Budget) -> Array:
    """Zoom in from the public grid on the cells that hold many rows, then take their quantiles."""
    edges = OCTAVES
    for zoom in range(ZOOMS + 1):
        cell = np.clip(np.searchsorted(edges, values, "right") - 1, 0, len(edges) - 1)
        counts = budget.counts(cell, len(edges))
        heavy = counts > 3.5 * budget.scale
        if zoom == 0:
            points, mass = edges[heavy], counts[heavy]
            widths = np.append(np.diff(edges), edges[-1])[heavy]
        else:
            points, mass, widths = _refined(points, mass, widths, edges, np.where(heavy, counts, 0))
        finer = points[:, None] + widths[:, None] * np.arange(ZOOM + 1) / ZOOM
        edges = np.unique(np.append(finer, OCTAVES[0]))
    if len(points) <= count:
        return points if len(points) else np.zeros(1)
    # The square root keeps a dominant value, often zero, from taking every level.
    weight = np.sqrt(mass).cumsum()
    return np.unique(points[np.searchsorted(weight, (np.arange(count) + 0.5) / count * weight[-1])])


def _refined(
    points: Array, mass: Array, widths: Array, edges: Array, counts: Array
) -> tuple[Array, Array, Array]:
    """A cell gives way to its heavy parts if they hold most of it; if not, it is one point."""
    cells = []
    for point, weight, width in zip(points, mass, widths, strict=True):
        parts = (edges >= point) & (edges < point + width) & (counts > 0)
        if counts[parts].sum() > weight / 2:
            cells += [
                (e, c, width / ZOOM) for e, c in zip(edges[parts], counts[parts], strict=True)
            ]
        else:
            cells.append((point + width / 2, weight, 0.0))
    refined = np.array(cells).reshape(-1, 3)
    return refined[:, 0], refined[:, 1], refined[:, 2]


def _shares(counts: Array, floor: Array | float) -> Array:
    counts = np.maximum(counts, 0) + floor
    return np.asarray(counts / counts.sum())


def _draw(
    column: Domain,
    label: Array,
    drawn: Array,
    classes: int,
    budget: Budget,
    rng: np.random.Generator,
) -> Array:
    width = len(column.values)
    cell = np.where((label < 0) | (column.index < 0), -1, label * width + column.index)
    counts = budget.counts(cell, classes * width).reshape(classes, width)
    # Levels that may be noise alone go, and each class leans on the total where it has few rows.
    totals = counts.sum(0)
    noise = budget.scale * np.sqrt(classes)
    real = totals > 2 * noise
    # Gaps that the data may not have would stop some models.
    real[-1] = totals[-1] > 6 * noise
    real[totals[: max(1, width - 1)].argmax()] = True
    lean = _shares(totals * real, 1e-9 * real) * budget.scale * real.sum()
    index = np.zeros(len(drawn), dtype=int)
    for value in range(classes):
        index[drawn == value] = rng.choice(
            width, (drawn == value).sum(), p=_shares(counts[value] * real, lean)
        )
    return np.asarray(column.values[index])


def _typed(values: Array, like: pd.Series) -> pd.Series:
    """Numbers are always floats: whether they are all whole is a fact about the data."""
    if is_time(like):
        return Encoding({0: like.dtype}, {}).decode(values.astype(float)[:, None])[0]
    if is_quantity(like):
        return pd.Series(values, dtype=float)
    column = pd.Series(values, dtype=object)
    return column.astype("category") if isinstance(like.dtype, pd.CategoricalDtype) else column
