"""Rows as points, so that distances and averages mean something in a mixed table."""

from functools import cached_property

import numpy as np

from tabaudit.arrays import Array

MOST_LEVELS = 24


class Geometry:
    """Quantities become ranks, common categories get an axis each, and so does being missing."""

    def __init__(self, matrix: Array, categorical: Array) -> None:
        self.categorical = categorical
        self.known = [np.sort(column[~np.isnan(column)]) for column in matrix.T]
        self.gaps: Array = np.asarray(np.isnan(matrix).any(0))
        self.levels: dict[int, Array] = {}
        for index in np.flatnonzero(categorical).tolist():
            values, counts = np.unique(self.known[index], return_counts=True)
            self.levels[index] = values[np.argsort(-counts, kind="stable")[:MOST_LEVELS]]
        widths = [len(self.levels.get(i, [0])) + gap for i, gap in enumerate(self.gaps)]
        self.column_of_axis = np.repeat(np.arange(matrix.shape[1]), widths)

    def ranks(self, index: int, values: Array) -> Array:
        """From 0 to 1, ties in the middle of their run, missing values at 0.5."""
        if not len(self.known[index]):
            return np.full(len(values), 0.5)
        return np.nan_to_num(np.interp(values, *self._middle_ranks[index]), nan=0.5)

    @cached_property
    def _middle_ranks(self) -> list[tuple[Array, Array]]:
        runs = [np.unique(known, return_counts=True) for known in self.known]
        return [
            (distinct, (counts.cumsum() - counts / 2) / counts.sum()) for distinct, counts in runs
        ]

    def points(self, matrix: Array) -> Array:
        axes = []
        for index, column in enumerate(matrix.T):
            if self.categorical[index]:
                axes.append(column == self.levels[index][:, None])
            else:
                axes.append(2.5 * self.ranks(index, column)[None])
            if self.gaps[index]:
                axes.append(np.isnan(column)[None])
        return np.vstack(axes).T.astype(np.float32)

    def bins(self, matrix: Array, count: int) -> Array:
        """A small integer for each cell; 0 stands for missing, and for rare categories."""
        binned = np.zeros(matrix.shape, dtype=int)
        for index, column in enumerate(matrix.T):
            if self.categorical[index]:
                levels = self.levels[index]
                binned[:, index] = (column[:, None] == levels) @ np.arange(1, len(levels) + 1)
            else:
                step = np.minimum(self.ranks(index, column) * count, count - 1).astype(int)
                binned[:, index] = np.where(np.isnan(column), 0, step + 1)
        return binned


def strata(y: Array, task: str, count: int = 5) -> Array:
    """Class numbers, or for a numeric target, bands of equal size."""
    if task == "classification":
        return np.unique(y, return_inverse=True)[1]
    return np.searchsorted(np.unique(np.quantile(y, np.linspace(0, 1, count + 1)[1:-1])), y)
