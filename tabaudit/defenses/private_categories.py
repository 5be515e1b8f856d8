"""The categories of a column, found without showing a rare one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tabaudit.arrays import Array
from tabaudit.defenses.budget import Budget, count_noise

# Gaps that the data may not have would stop some models, so they need this many times the noise.
CERTAIN_GAPS = 5
# No value is written as an empty text.
_MISSING = ""


@dataclass(frozen=True)
class Categories:
    """Each category is a level, and the last level stands for a missing value."""

    values: Sequence[object]
    mass: Array
    """The noisy number of rows at each level."""

    @classmethod
    def found(cls, column: pd.Series, budget: Budget, rho: float) -> Self:
        """The categories that many rows share."""
        keys = _keys(column)
        common = budget.common(keys, rho)
        gaps = common.pop(_MISSING, 0)
        value_of = dict(zip(keys, _cells(column), strict=True))
        return cls([value_of[key] for key in common], np.array([*common.values(), gaps], float))

    @classmethod
    def stated(
        cls, values: Sequence[object], column: pd.Series, budget: Budget, rho: float
    ) -> Self:
        """Public categories, of which only the counts are paid for."""
        values = list(dict.fromkeys(values))
        counts = budget.counts(_locate(values, column), len(values) + 1, rho)
        noise = count_noise(rho)
        mass = np.maximum(counts, 1)
        if counts[-1] < CERTAIN_GAPS * noise:
            mass[-1] = 0
        return cls(values, mass)

    def locate(self, column: pd.Series) -> Array:
        """Each row's level, or -1 for a category that has none."""
        return _locate(self.values, column)

    def draw(self, levels: Array, rng: np.random.Generator) -> Array:
        return np.asarray(pd.Series([*self.values, None], dtype=object).to_numpy()[levels])


def _cells(column: pd.Series) -> list[object]:
    return list(column.astype(object).to_numpy())


def _keys(column: pd.Series) -> list[str]:
    """A text for each row. Equal values of different types, such as 1 and 1.0, are kept apart.

    If they were counted together, one row could decide which of them is shown.
    """
    return [
        _MISSING if missing else ascii(value)
        for value, missing in zip(_cells(column), column.isna().tolist(), strict=True)
    ]


def _locate(values: Sequence[object], column: pd.Series) -> Array:
    level_of = {value: level for level, value in enumerate(values)}
    levels = [level_of.get(value, -1) for value in _cells(column)]
    return np.where(column.isna(), len(values), levels)
