"""Made-up inputs without a target: blurred shares for each column, joined by a copula.

They only have to look like the table, since a teacher labels them afterwards. So they can take
far more noise than rows that carry the relation to the target themselves.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from tabaudit.arrays import Array
from tabaudit.defenses import copula
from tabaudit.defenses.aggregates import held_by_enough
from tabaudit.defenses.levels import Levels, level_at
from tabaudit.defenses.shifts import Shifts
from tabaudit.defenses.ties import drawing_order

# The spread of the noise on a log count never exceeds this, so that no value fades away.
# A range has neighbors that can stand in for it.
MOST_NOISE, MOST_NOISE_ON_A_RANGE = 0.7, 1.2
# The scores of a column with few values vary less than the normal variable behind them, and its
# correlations are weaker by as much. They are scaled up again, but by no more than this.
MOST_STRETCH = 2
# A pair of values does not occur if it has less than this part of the people that chance would
# give it. Up to `SLACK` people are added at random, so that no one person decides that.
ALL_BUT_EMPTY, SLACK = 0.25, 2


@dataclass(frozen=True)
class Sketch:
    """What is measured on the real rows. All of it is blurred before it shapes a new row."""

    levels: list[Levels]
    parents: dict[int, int | None]
    """In drawing order."""
    stratum: Array
    weight: Array
    """What each person counts for in the shares of the levels."""
    stratum_shifts: Shifts
    category_shifts: dict[int, Shifts]
    """For each column of several categories, how they move the columns that are drawn later."""
    correlation: Array
    """Of what the shifts leave of the scores."""
    spread: Array
    stretch: Array

    @classmethod
    def of(
        cls,
        matrix: Array,
        categorical: Array,
        stratum: Array,
        weight: Array,
        k: int,
        rng: np.random.Generator,
    ) -> Self:
        """`matrix` holds one row for each person, in random order, and no rare value."""
        rows = np.nan_to_num(matrix, nan=np.inf)
        levels = [
            Levels.of(rows[:, i], kind, k, rng).without_gaps(rng)
            for i, kind in enumerate(categorical)
        ]
        for index in np.flatnonzero(categorical).tolist():
            levels[index] = _in_order_of_target(levels[index], stratum, rng)
            rows[:, index] = levels[index].of_row
        parents = drawing_order(levels)
        scores = np.empty_like(rows)
        for index, parent in parents.items():
            scores[:, index] = ndtri(_quantiles_within(rows[:, index], _given(levels, parent)))
        stretch = 1 / np.maximum(scores.std(0), 1 / MOST_STRETCH)
        scores = (scores - scores.mean(0)) * stretch
        stratum_shifts = Shifts.of(stratum, scores, k, rng)
        scores -= stratum_shifts.means[stratum]
        category_shifts, later = {}, np.ones(len(levels), dtype=bool)
        for index in parents:
            later[index] = False
            if categorical[index] and len(levels[index].low) > 2:
                category = levels[index].of_row
                category_shifts[index] = Shifts.of(category, np.where(later, scores, 0), k, rng)
                scores -= category_shifts[index].means[category]
        correlation, spread = copula.correlations(scores), scores.std(0)
        return cls(
            levels,
            parents,
            stratum,
            weight,
            stratum_shifts,
            category_shifts,
            correlation,
            spread,
            stretch,
        )

    def blur_for(self, trace: float) -> float:
        """The noise, in standard errors, at which all figures together leave this trace.

        The trace is how far one person moves them, in standard deviations of the noise.
        """
        people = len(self.stratum)
        shifts = [self.stratum_shifts, *self.category_shifts.values()]
        figures = (
            sum(len(column.low) - 1 for column in self.levels)
            + sum(np.count_nonzero(shift.means) for shift in shifts)
            + copula.clear_pairs(self.correlation, people)
        )
        return max(1.0, float(np.sqrt(figures / people)) / trace)

    def draw(self, count: int, blur: float, k: int, rng: np.random.Generator) -> Array:
        correlation = copula.blurred(self.correlation, len(self.stratum), blur, rng)
        correlation = (correlation * np.outer(self.stretch, self.stretch)).clip(-1, 1)
        np.fill_diagonal(correlation, 1)
        scores = copula.even_normals(correlation, count, rng) * (self.spread + copula.EDGE)
        scores += (
            self.stretch * self.stratum_shifts.blurred(blur, rng)[rng.choice(self.stratum, count)]
        )
        rows, drawn = np.empty_like(scores), np.zeros(scores.shape, dtype=int)
        for index, parent in self.parents.items():
            given = np.zeros(count, dtype=int) if parent is None else drawn[:, parent]
            lines = _among(_given(self.levels, parent), given)
            edges = _blurred_edges(self.levels[index], lines, self.weight, k, blur, rng)
            level, position = level_at(edges[given], _quantiles_within(scores[:, index], given))
            drawn[:, index], rows[:, index] = level, self.levels[index].values(level, position)
            if index in self.category_shifts:
                scores += self.stretch * self.category_shifts[index].blurred(blur, rng)[level]
        return rows


def _in_order_of_target(levels: Levels, stratum: Array, rng: np.random.Generator) -> Levels:
    """Categories in the rough order of their mean target, so that a shift means something."""
    holders = np.bincount(levels.of_row)
    means = np.bincount(levels.of_row, stratum) / holders
    order = np.argsort(rng.normal(means, stratum.std() / np.sqrt(holders)))
    return Levels(order.argsort()[levels.of_row], levels.low[order], levels.high[order])


def _given(levels: list[Levels], parent: int | None) -> Array:
    """The parent's level in each real row."""
    return np.zeros_like(levels[0].of_row) if parent is None else levels[parent].of_row


def _among(real: Array, drawn: Array) -> Array:
    """People whose level was not drawn join the commonest, or their other values would go too."""
    return np.where(np.isin(real, drawn), real, np.bincount(drawn).argmax())


def _quantiles_within(values: Array, given: Array) -> Array:
    """Each value's rank among those with the same `given`, from 0 to 1. Ties take their middle."""
    code = np.unique(values, return_inverse=True)[1]
    _, cell, ties = np.unique(given * len(values) + code, return_inverse=True, return_counts=True)
    sizes = np.bincount(given)
    before = (sizes.cumsum() - sizes)[given]
    return np.asarray(((ties.cumsum() - ties / 2)[cell] - before) / sizes[given])


def _blurred_edges(
    levels: Levels, given: Array, weight: Array, k: int, blur: float, rng: np.random.Generator
) -> Array:
    """For each level of the parent, the share of rows below each level: 0 first, and 1 last."""
    counts = np.zeros((given.max() + 1, len(levels.low)))
    np.add.at(counts, (given, levels.of_row), 1)
    counts = _without_small_cells(counts, _levels_to_use(levels, counts.sum(0), k, rng), k, rng)
    most = np.where(levels.low < levels.high, MOST_NOISE_ON_A_RANGE, MOST_NOISE)
    spread = np.minimum(blur / np.sqrt(np.maximum(counts, 1)), most)
    holders = np.maximum(np.bincount(levels.of_row, minlength=len(levels.low)), 1)
    mean_weight = np.bincount(levels.of_row, weight, len(levels.low)) / holders
    below = (counts * mean_weight * rng.lognormal(-(spread**2) / 2, spread)).cumsum(1)
    return np.column_stack([np.zeros(len(counts)), below / below[:, -1:]])


def _levels_to_use(levels: Levels, holders: Array, k: int, rng: np.random.Generator) -> Array:
    """Every range and each value that enough people hold; at least two, so the column varies."""
    used = (levels.low < levels.high) | held_by_enough(holders, k, rng)
    used[np.argsort(-holders)[:2]] = True
    return np.asarray(used)


def _without_small_cells(counts: Array, used: Array, k: int, rng: np.random.Generator) -> Array:
    """In each line, the people of the small cells are spread over them as in the whole column.

    They are dropped if they are few even together, and no one goes to a cell that is all but empty
    where many would be expected: that pair of values does not occur.
    """
    counts = np.where(used, counts, 0)
    if len(counts) == 1:
        return counts
    shares, large = counts.sum(0) / counts.sum(), held_by_enough(counts, k, rng)
    expected = counts.sum(1, keepdims=True) * shares
    possible = counts + rng.random(counts.shape) * SLACK >= ALL_BUT_EMPTY * expected
    weights = np.where(~large & possible, shares, 0)
    rest = np.where(large, 0, counts).sum(1, keepdims=True)
    rest = np.where(held_by_enough(rest, k, rng) | ~large.any(1, keepdims=True), rest, 0)
    result = np.where(large, counts, rest * weights / (weights.sum(1, keepdims=True) + copula.EDGE))
    # A line that is left empty goes with the whole column, and no level is left to fade away.
    lost = np.flatnonzero(used & (result.sum(0) < ALL_BUT_EMPTY * counts.sum(0)))
    result[~result.any(1)] = shares
    result[counts[:, lost].argmax(0), lost] = counts[:, lost].sum(0)
    return result
