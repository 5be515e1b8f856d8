"""The real rows that made-up ones come from, and the finish that every made-up row gets."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from tabaudit.arrays import Array, Rows, Task
from tabaudit.data.copies import telling_rows
from tabaudit.data.encoding import Encoding
from tabaudit.data.geometry import Geometry, strata
from tabaudit.defenses import aggregates, determined
from tabaudit.defenses.base import one_row_each
from tabaudit.defenses.precision import chance_hits, like_source
from tabaudit.defenses.relevance import most_relevant


@dataclass(frozen=True)
class Real:
    """Real rows, encoded, with the person behind each."""

    encoding: Encoding
    matrix: Array
    y: Array
    person: Array
    task: Task

    def take(self, rows: Array) -> Self:
        return replace(self, matrix=self.matrix[rows], y=self.y[rows], person=self.person[rows])

    def resembled_by(self, made: Array, labels: Array, k: int) -> Array:
        """A mask of the made-up rows that, by chance, come too near to one of these."""
        numbers, own = self._numbers(made, labels), self._numbers(self.matrix, self.y)
        rows = Rows(self.encoding.decode(made), labels)
        near = telling_rows(rows, Rows(self.encoding.decode(self.matrix), self.y), self.person)
        return np.asarray(near | chance_hits(numbers, own, self.person, k))

    def _numbers(self, matrix: Array, y: Array) -> Array:
        numbers = matrix[:, ~self.encoding.categorical]
        return np.column_stack([numbers, y]) if self.task == "regression" else numbers


@dataclass(frozen=True)
class Sources:
    """One encoded row for each person, in random order."""

    real: Real
    """All their rows."""
    raw: Array
    matrix: Array
    """Without rare values. New rows take their cells from this one."""
    categorical: Array
    y: Array
    person: Array
    task: Task
    k: int

    @classmethod
    def of(cls, real: Real, k: int, rng: np.random.Generator) -> Self:
        """One person's many rows must not pass for k people."""
        one, categorical = real.take(one_row_each(real.person, rng)), real.encoding.categorical
        by_person = pd.DataFrame(real.matrix).groupby(real.person)
        extremes = np.stack([by_person.min().loc[one.person], by_person.max().loc[one.person]])
        matrix = aggregates.without_rare_values(one.matrix, categorical, extremes, k, rng)
        return cls(real, one.matrix, matrix, categorical, one.y, one.person, real.task, k)

    @cached_property
    def stratum(self) -> Array:
        return strata(self.y, self.task)

    def only(self, columns: Array) -> Self:
        return replace(
            self,
            real=replace(self.real, matrix=self.real.matrix[:, columns]),
            raw=self.raw[:, columns],
            matrix=self.matrix[:, columns],
            categorical=self.categorical[columns],
        )

    def varying_columns(self, count: int | None, keep: Array, rows: Array) -> Array:
        """The `count` columns that, in these rows, say most about the target, and those to keep."""
        if count is None or count >= len(self.categorical):
            return np.arange(len(self.categorical))
        geometry = Geometry(self.matrix[rows], self.categorical)
        points = geometry.points(self.matrix[rows])
        return np.union1d(most_relevant(points, geometry, self.stratum[rows], count), keep)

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
            source = self.real.matrix[:, index]
            made[:, index] = like_source(made[:, index], source, self.real.person, self.k, rng)
        rules = determined.rules_of(self.raw, self.categorical, self.k)
        return determined.made_consistent(made, rules, self.matrix)

    def finished_target(self, labels: Array, rng: np.random.Generator) -> Array:
        if self.task == "classification":
            return labels
        return like_source(labels, self.real.y, self.real.person, self.k, rng)
