"""What one defended context costs: its predictions on the reserved rows, beside the real rows'."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from tabaudit.arrays import Array
from tabaudit.data.groups import FEWEST_PEOPLE_TO_NAME, group_columns
from tabaudit.data.table import Table
from tabaudit.errors import without_quoting_data
from tabaudit.estimators import Estimator
from tabaudit.models.capture import observe
from tabaudit.models.observation import Request
from tabaudit.results.base import Interval
from tabaudit.results.defend import Cost, GroupCost, GroupFigure
from tabaudit.results.figures import Utility
from tabaudit.stats.roc import wilson
from tabaudit.stats.utility import classification_utility, regression_utility

ALPHA = 0.05
# Intervals come from leaving out each of this many parts of the people in turn (a jackknife).
PARTS = 20
SHARES = ("accuracy", "balanced_accuracy", "roc_auc")


@dataclass(frozen=True)
class Predictions:
    """One fitted model's answers for the rows that `table` holds out."""

    table: Table
    outputs: Array

    @classmethod
    def of(cls, fitted: Estimator, table: Table) -> "Predictions":
        with without_quoting_data("The model failed on the reserved rows"):
            seen = observe(fitted, table.X[table.held_out].reset_index(drop=True), Request())
        return cls(table, seen.outputs(table.classes))

    def utility(self, rows: Array | slice = slice(None)) -> Utility:
        y, classes = self.table.y[self.table.held_out][rows], self.table.classes
        if classes is None:
            return regression_utility(self.outputs[rows], y)
        return classification_utility(self.outputs[rows], np.searchsorted(classes, y))

    @property
    def by_row(self) -> Array:
        """Whether each class is right, or how far each number is off."""
        y, classes = self.table.y[self.table.held_out], self.table.classes
        if classes is None:
            return np.asarray(np.abs(self.outputs - y))
        return np.asarray(classes[self.outputs.argmax(1)] == y, dtype=float)


def overall(before: Predictions, after: Predictions) -> dict[str, Cost]:
    """By the name of each figure of `Utility`."""
    table = after.table
    part = pd.factorize(table.unit[table.held_out])[0] % PARTS
    then_without, now_without = (
        pd.DataFrame([side.utility(part != left).figures for left in np.unique(part)])
        for side in (before, after)
    )
    then, costs = before.utility().figures, {}
    for name, now in after.utility().figures.items():
        low, high = _jackknife(now, now_without[name])
        costs[name] = Cost(
            before=then[name],
            after=now,
            after_interval=(max(low, 0), min(high, 1)) if name in SHARES else (low, high),
            change_interval=_jackknife(now - then[name], now_without[name] - then_without[name]),
        )
    return costs


def by_group(before: Predictions, after: Predictions) -> Iterator[GroupCost]:
    """For each class and each `--by` group. Each person counts once."""
    table = after.table
    person = table.unit[table.held_out]
    scores = pd.DataFrame({"before": before.by_row, "after": after.by_row})
    for column, names in group_columns(table).items():
        figure = _figure_for(column, table)
        people = scores.groupby([names[table.held_out].to_numpy(), person]).mean()
        for group, own in people.groupby(level=0):
            cost = GroupCost(column=column, group=group, figure=figure, people=len(own))
            # A figure on fewer people would say little, and too much about each of them.
            if len(own) >= FEWEST_PEOPLE_TO_NAME:
                interval = _interval_of_mean(own["after"], is_share=table.classes is not None)
                cost = cost.changed(**own.mean(), after_interval=interval)
            yield cost


def _figure_for(column: str, table: Table) -> GroupFigure:
    if table.classes is None:
        return "mae"
    return "recall" if column == table.target else "accuracy"


def _jackknife(value: float, without: pd.Series) -> Interval:
    error = without.std(ddof=0) * np.sqrt(without.count() - 1)
    margin = stats.t.ppf(1 - ALPHA / 2, without.count() - 1) * error
    return value - margin, value + margin


def _interval_of_mean(values: pd.Series, is_share: bool) -> Interval:
    if is_share:
        return wilson(values.mean(), len(values), ALPHA).interval
    margin = stats.t.ppf(1 - ALPHA / 2, len(values) - 1) * values.sem()
    return max(values.mean() - margin, 0), values.mean() + margin
