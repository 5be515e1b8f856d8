"""When a rebuilt row counts as a copy of a person's.

A fixed share of right cells would not do. In a table of three columns, or of a thousand that are
mostly zero, any row has that. So the bar is set by how near real people come to one another.
"""

from dataclasses import dataclass

import numpy as np

from tabaudit.arrays import Array
from tabaudit.threats.cells import ROUNDING, distances

# The share of people who would have a near copy among as many rows of strangers.
CHANCE = 0.05
# A person's distances are measured against those to this many neighbors after the nearest.
NEIGHBORS = 5


@dataclass(frozen=True)
class Copies:
    """For each person who was tried. An exact copy is a near one too."""

    exact: Array
    near: Array

    def by_variant(self) -> dict[str, Array]:
        return {"near copy": self.near, "exact copy": self.exact}


class Grader:
    """`known` holds the places of real people's rows, of which the first `tried` are graded."""

    def __init__(self, known: Array, tried: int) -> None:
        self._people, self._others = known[:tried], len(known) - 1
        apart = distances(self._people, known)
        np.fill_diagonal(apart, np.inf)
        count = min(1 + NEIGHBORS, self._others)
        nearest = np.sort(np.partition(apart, count - 1, axis=1)[:, :count], axis=1)
        self._rounding = ROUNDING * known.shape[1]
        # A row that two people share is no one person's.
        self._is_distinct = nearest[:, 0] > self._rounding
        self._room = nearest[:, 1:].mean(1)
        self._chance_ratios = nearest[self._is_distinct, 0] / self._room[self._is_distinct]

    def copies(self, rebuilt: Array) -> Copies:
        if not self._is_distinct.any():
            return Copies(self._is_distinct, self._is_distinct)
        rebuilt = np.unique(rebuilt, axis=0)
        nearest = distances(self._people, rebuilt).min(1)
        # More rows come near by chance more often, so each must come nearer.
        chance = 1 - (1 - CHANCE) ** (self._others / len(rebuilt))
        bar = self._room * np.quantile(self._chance_ratios, chance)
        exact = self._is_distinct & (nearest <= self._rounding)
        return Copies(exact, exact | (self._is_distinct & (nearest < bar)))
