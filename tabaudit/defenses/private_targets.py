"""What differs between a class and a number as the target of a private context."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

from tabaudit.arrays import Array
from tabaudit.defenses.private_categories import Categories
from tabaudit.defenses.private_numbers import LARGEST_NUMBER, Numbers

# Noise and shrinkage make the teacher timid, and a model learns more from clear labels. Beyond
# this factor on the log-odds, the model's probabilities get worse for little gain in ranking.
SHARPNESS = 2.0
# Rounds of scaling, after which the labels have the classes' shares to well within the noise.
BALANCING_ROUNDS = 30
# Multiples of this number fill the unit interval as evenly as any sequence can.
GOLDEN_RATIO = (1 + 5**0.5) / 2
# A numeric target is cut into low, middle and high, which stand in for classes.
BANDS = 3


@dataclass(frozen=True)
class ClassTarget:
    """The teacher's scores are the log-odds of each class."""

    domain: Categories

    @property
    def mass(self) -> Array:
        """The noisy number of rows in each group, which here is a class."""
        return self.domain.mass[:-1]

    @property
    def first_guess(self) -> Array:
        return np.asarray(np.log(self.mass / self.mass.sum()))

    def groups(self, y: pd.Series) -> Array:
        """Each row's group, or -1 if it has none."""
        levels = self.domain.locate(y)
        return np.where(levels < len(self.mass), levels, -1)

    def encode(self, y: pd.Series) -> Array:
        return np.asarray(self.groups(y)[:, None] == np.arange(len(self.mass)), dtype=float)

    def errors(self, truth: Array, scores: Array) -> Array:
        """Scaled so that no row needs to be cut to a length of 1, which would bias the scores."""
        chances = _chances(scores)
        return np.asarray((truth - chances) / _largest_error(chances))

    def clarity(self, scores: Array, groups: Array) -> Array:
        """How well each made-up row shows the class that it was drawn for, against its peers."""
        chance = _chances(scores)[np.arange(len(groups)), groups]
        return np.asarray(chance / pd.Series(chance).groupby(groups).transform("mean"))

    def label(self, scores: Array, rng: np.random.Generator) -> Array:
        """Classes in their noisy shares, drawn so that rows with like scores get a fair mix."""
        chances = _chances(SHARPNESS * scores)
        for _ in range(BALANCING_ROUNDS):
            chances *= self.mass / chances.sum(axis=0)
            chances /= chances.sum(axis=1, keepdims=True)
        rank = np.lexsort((chances.max(axis=1), chances.argmax(axis=1))).argsort()
        luck = (rng.random() + GOLDEN_RATIO * rank) % 1
        levels = np.sum(chances.cumsum(axis=1)[:, :-1] < luck[:, None], axis=1)
        return self.domain.draw(levels, rng)


@dataclass(frozen=True)
class NumberTarget:
    """The teacher's one score is the target, in standard deviations from its mean."""

    domain: Numbers

    @property
    def mass(self) -> Array:
        return np.bincount(self._bands(), self.domain.mass[:-1])

    @property
    def first_guess(self) -> Array:
        return np.zeros(1)

    def groups(self, y: pd.Series) -> Array:
        return np.asarray(np.append(self._bands(), -1)[self.domain.locate(y)])

    def encode(self, y: pd.Series) -> Array:
        mean, deviation = self.domain.moments()
        values = np.clip(y.to_numpy(), -LARGEST_NUMBER, LARGEST_NUMBER)
        return np.asarray((values[:, None] - mean) / deviation)

    def errors(self, truth: Array, scores: Array) -> Array:
        return np.asarray(np.clip(truth - scores, -1, 1))

    def clarity(self, scores: Array, groups: Array) -> Array:
        return np.ones(len(groups))

    def label(self, scores: Array, rng: np.random.Generator) -> Array:
        mean, deviation = self.domain.moments()
        return self.domain.tidy(mean + deviation * scores[:, 0])

    def _bands(self) -> Array:
        """The band of each level."""
        mass = self.domain.mass[:-1]
        middle = (mass.cumsum() - mass / 2) / mass.sum()
        return np.unique(np.floor(middle * BANDS), return_inverse=True)[1]


Target = ClassTarget | NumberTarget


def _chances(scores: Array) -> Array:
    """Never quite zero. With few classes, numpy is much faster on columns that lie in one piece."""
    return np.asarray(softmax(np.asfortranarray(scores), axis=1) + 1e-12)


def _largest_error(chances: Array) -> Array:
    """The length of a row's error if its class is the least likely one."""
    squared = 1 - 2 * chances.min(axis=1) + np.square(chances).sum(axis=1)
    # With a single class, there is no error to scale.
    return np.asarray(np.sqrt(np.maximum(squared, 0.5))[:, None])
