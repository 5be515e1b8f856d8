"""A column cut into levels of at least k rows: shared values, and ranges between them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtr

from tabaudit.arrays import Array

# About a dozen ranges keep a column's shape; finer ones would show where single rows lie.
CUTS = 11
# A value gets a level of its own if the column has so few values, or this share of rows holds it.
FEW_VALUES, COMMON_SHARE = 12, 0.04


@dataclass(frozen=True)
class Levels:
    """Where `low` equals `high`, the level is one value. Infinity stands for a missing one."""

    of_row: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, column: Array, categorical: bool, k: int, rng: np.random.Generator) -> Self:
        """Rare categories and rare gaps must be gone already."""
        values, code, counts = np.unique(column, return_inverse=True, return_counts=True)
        if categorical:
            return cls(code, values, values)
        level = _runs(values, counts, k, rng)[code]
        sizes, ordered = np.bincount(level), np.sort(column)
        last = sizes.cumsum()[sizes >= k] - 1
        first = last + 1 - sizes[sizes >= k]
        # A range ends a few rows inside its run, so that its ends are nobody's value.
        inwards = rng.uniform(0, (k - 1) / 2, (2, len(first)))
        low, high = (
            np.interp(rank, np.arange(len(ordered)), ordered)
            for rank in (first + inwards[0], last - inwards[1])
        )
        rare = (low == high) & (ordered[first] < ordered[last])
        low, high = np.where(rare, ordered[first], low), np.where(rare, ordered[last], high)
        # The rows of a run that is too short join a level next to it.
        top = np.where(np.isinf(column), len(high), np.isfinite(high).sum()) - 1
        return cls(np.minimum(ordered[last].searchsorted(column), top), low, high)

    @property
    def has_ranges(self) -> bool:
        return bool((self.low < self.high).any())

    def without_gaps(self, rng: np.random.Generator) -> Self:
        """Ranges that lie side by side meet at a random point between them.

        A stranger's value falls into a gap more often than that of a person who shaped the ranges.
        """
        ranged = self.low < self.high
        left = np.flatnonzero(ranged[:-1] & ranged[1:])
        low, high = self.low.copy(), self.high.copy()
        high[left] = low[left + 1] = rng.uniform(self.high[left], self.low[left + 1])
        return replace(self, low=low, high=high)

    def values(self, level: Array, position: Array) -> Array:
        """`position` runs from 0 to 1 within the level. The steps widen along a long tail."""
        values, ranged = self.low[level], self.low < self.high
        if ranged.any():
            centre = np.median(self.low[ranged])
            unit = np.median(self.high[ranged] - self.low[ranged])
            inside = ranged[level]
            low, high = (
                np.arcsinh((end[level[inside]] - centre) / unit) for end in (self.low, self.high)
            )
            values[inside] = centre + unit * np.sinh(low + position[inside] * (high - low))
        return np.where(np.isinf(values), np.nan, values)


def _runs(values: Array, counts: Array, k: int, rng: np.random.Generator) -> Array:
    """A number for each distinct value. Cuts lie at random ranks, and closer in the tails."""
    known = counts[np.isfinite(values)].sum()
    scores, step = np.linspace(-2, 2, CUTS, retstep=True)
    cuts = ndtr(scores + step * rng.uniform(-0.5, 0.5, CUTS)) * known // k * k
    band = np.searchsorted(cuts[cuts <= known - k], counts.cumsum() - counts / 2)
    common = k if len(values) <= FEW_VALUES else max(k, COMMON_SHARE * known)
    alone = (counts >= common) | np.isinf(values)
    run = np.append(0, (np.diff(band) > 0) | alone[1:] | alone[:-1]).cumsum()
    # Short runs that lie side by side may be long enough together.
    short = np.bincount(run, counts) < k
    return np.asarray(np.append(0, ~(short[1:] & short[:-1])).cumsum()[run])


def level_at(edges: Array, quantile: Array) -> tuple[Array, Array]:
    """The level that each quantile falls in, and its position there from 0 to 1.

    Each line of `edges` holds the share below each level, with 0 first and 1 last.
    """
    line = np.arange(len(quantile))
    level = (quantile[:, None] >= edges[:, 1:]).sum(1)
    start, stop = edges[line, level], edges[line, level + 1]
    return level, (quantile - start) / (stop - start)
