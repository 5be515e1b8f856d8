"""The real rows that made-up ones come from, and the finish that every made-up row gets."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tabaudit.arrays import Array, Task
from tabaudit.data.geometry import Geometry, strata
from tabaudit.defenses import aggregates, determined
from tabaudit.defenses.precision import like_source
from tabaudit.defenses.relevance import most_relevant


@dataclass(frozen=True)
class Sources:
    """One encoded row for each person, in random order."""

    raw: Array
    matrix: Array
    """Without rare values. New rows take their cells from this one."""
    categorical: Array
    y: Array
    task: Task
    k: int

    @classmethod
    def of(
        cls, raw: Array, categorical: Array, y: Array, task: Task, k: int, rng: np.random.Generator
    ) -> Self:
        matrix = aggregates.without_rare_values(raw, categorical, k, rng)
        return cls(raw, matrix, categorical, y, task, k)

    @cached_property
    def stratum(self) -> Array:
        return strata(self.y, self.task)

    def only(self, columns: Array) -> Self:
        return replace(
            self,
            raw=self.raw[:, columns],
            matrix=self.matrix[:, columns],
            categorical=self.categorical[columns],
        )

    def telling_columns(self, count: int, rows: Array) -> Array:
        """The `count` columns that, in these rows, say most about the target."""
        geometry = Geometry(self.matrix[rows], self.categorical)
        points = geometry.points(self.matrix[rows])
        return most_relevant(points, geometry, self.stratum[rows], count)

    def widened(self, made: Array, columns: Array) -> Array:
        """`made` holds these columns. Each of the others gets one typical value."""
        rows = np.empty((len(made), len(self.categorical)))
        for index in np.setdiff1d(np.arange(len(self.categorical)), columns):
            rows[:, index] = aggregates.typical(
                self.matrix[:, index], self.categorical[index], self.k
            )
        rows[:, columns] = made
        return rows

    def finished(self, made: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Rows with the source's precision and rules, and a mask of those that can stay."""
        made = made.copy()
        for index in np.flatnonzero(~self.categorical):
            made[:, index] = like_source(made[:, index], self.raw[:, index], self.k, rng)
        rules = determined.rules_of(self.raw, self.categorical, self.k)
        return determined.made_consistent(made, rules, self.matrix)
