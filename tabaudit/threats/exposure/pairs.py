"""How each row scored with itself inside the context, and outside."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tabaudit.arrays import Array
from tabaudit.game.evidence import Evidence
from tabaudit.game.signals import Signal

# A row this many spreads apart is found for certain. More would only swamp what is learned.
LARGEST_SEPARATION = 12.0
# In squared spreads. It would be 2 if the contexts of a pair were independent, and 4 if their
# effects were exact opposites. Most of the benchmark tables give 3.2 to 3.5.
VARIANCE_OF_A_GAP = 3.2
TINY = 1e-30


@dataclass(frozen=True)
class Pairs:
    rows: Array
    inside: Array
    """(tosses, rows). NaN where the row was not on that side."""
    outside: Array

    @classmethod
    def of_targets(cls, evidence: Evidence, signal: Signal) -> Self:
        """One pair for each row of the table. With a holdout, each has one side only."""
        lines, values = evidence.lines, evidence[signal]
        inside, outside = np.full((2, 1, len(lines.table)), np.nan)
        for side, is_on_side in ((inside, lines.member), (outside, ~lines.member)):
            chosen = is_on_side & (lines.toss == 0)
            side[0, lines.row[chosen]] = values[chosen]
        return cls(np.arange(len(lines.table)), inside, outside)

    @classmethod
    def of_references(cls, evidence: Evidence, signal: Signal) -> Self:
        """Every pair of the rows that have references."""
        lines, pools, insides, outsides = evidence.lines.with_references, [], [], []
        # A holdout's real context has no other half.
        start = 1 if lines.one_target else 0
        for block, span in lines.by_block():
            by_round = evidence[signal][span].reshape(block.inside.shape)[start:].astype(float)
            first, second, in_first = by_round[::2], by_round[1::2], block.inside[start::2]
            pools.append(block.pool)
            insides.append(np.where(in_first, first, second))
            outsides.append(np.where(in_first, second, first))
        rows, once = np.unique(np.concatenate(pools), return_index=True)
        return cls(rows, np.hstack(insides)[:, once], np.hstack(outsides)[:, once])

    def __len__(self) -> int:
        return len(self.inside)

    def without(self, toss: int) -> "Pairs":
        return Pairs(self.rows, np.delete(self.inside, toss, 0), np.delete(self.outside, toss, 0))

    def turned(self) -> "Pairs":
        """For a signal that falls when the row is inside."""
        return Pairs(self.rows, -self.inside, -self.outside)

    @cached_property
    def spread(self) -> Array:
        """How much the row's score varies with the other rows in the context."""
        variance = (self.inside.var(0, ddof=1) + self.outside.var(0, ddof=1)) / 2
        return np.asarray(np.sqrt(variance) + TINY)

    @cached_property
    def separation(self) -> Array:
        """The mean score inside less outside, in spreads."""
        # Dividing by an estimated spread overstates a ratio (Hedges 1981).
        unbiased = 1 - 3 / (8 * (len(self) - 1) - 1)
        ratio = unbiased * (self.inside - self.outside).mean(0) / self.spread
        return np.asarray(ratio.clip(-LARGEST_SEPARATION, LARGEST_SEPARATION))

    def noise(self, separation: Array) -> Array:
        """The variance with which a true separation of this size is measured."""
        return np.asarray(self._noise_of_gap + self._noise_of_spread * separation**2)

    def separation_at_least(self, errors: float) -> Array:
        """A lower bound that leaves room for this many standard errors."""
        least_gap = self.separation - errors * np.sqrt(self._noise_of_gap)
        return np.asarray(least_gap / (1 + errors * np.sqrt(self._noise_of_spread)))

    @property
    def _noise_of_gap(self) -> float:
        return VARIANCE_OF_A_GAP / len(self)

    @property
    def _noise_of_spread(self) -> float:
        """The two sides of a pair mirror each other, so only one of them is counted."""
        return 1 / (2 * (len(self) - 1))
