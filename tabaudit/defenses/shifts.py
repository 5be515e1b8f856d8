"""How a category moves the other columns up or down, on the scale of normal scores."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tabaudit.arrays import Array
from tabaudit.defenses.copula import EDGE

# A shift within this many standard errors of zero carries only the members' own marks.
CLEAR = 3.5


@dataclass(frozen=True)
class Shifts:
    means: Array
    """For each category and each column: the mean score, or 0 where that is not clear."""
    errors: Array
    """The standard errors of the means."""

    @classmethod
    def of(cls, category: Array, scores: Array, k: int, rng: np.random.Generator) -> Self:
        """`scores` has a mean of zero in each column."""
        holders = np.maximum(np.bincount(category), 1)[:, None]
        sums = np.zeros((len(holders), scores.shape[1]))
        np.add.at(sums, category, scores)
        means, errors = sums / holders, (scores.std(0) + EDGE) / np.sqrt(holders)
        # Without the noise, a shift that is just clear would mark those who made it so.
        clear = np.abs(means / errors + rng.standard_normal(means.shape)) > CLEAR
        return cls(np.where(clear & (holders >= k), means, 0), errors)

    def blurred(self, blur: float, rng: np.random.Generator) -> Array:
        """The means with `blur` standard errors of noise. Those that it drowns shrink to zero."""
        noise = blur * self.errors
        trust = self.means**2 / (self.means**2 + noise**2)
        return np.asarray(trust * rng.normal(self.means, noise))
