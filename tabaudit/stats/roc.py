"""ROC figures. Members are the positive class, and rates are fractions.

Observations of one unit are not independent, so every interval treats units as clusters. Nor are
those of one run (a pair of contexts): given enough runs, the larger of the two variances counts.
"""

import numpy as np
from scipy.special import ndtri
from scipy.stats import binom

from tabaudit.arrays import Array
from tabaudit.results.figures import Estimate

# Fewer runs than this give no usable variance between them, and fewer hits none among units.
FEWEST_RUNS = FEWEST_HITS = 5
# Two errors are never trusted to cancel by more than this.
MOST_CORRELATION = 0.9


class Roc:
    def __init__(
        self, score: Array, member: Array, unit: Array | None = None, run: Array | None = None
    ) -> None:
        if np.isnan(score).any() or member.all() or not member.any():
            raise ValueError("A ROC curve needs members, non-members and a score for each.")
        self.member, self.run = member, run
        self.unit = np.arange(len(score)) if unit is None else unit
        # Tied scores share one level, counted from the highest.
        self.level = np.unique(-score, return_inverse=True)[1]
        levels = self.level.max() + 1
        self.tprs, self.fprs = (
            np.append(0, np.bincount(self.level[side], minlength=levels).cumsum()) / side.sum()
            for side in (member, ~member)
        )

    @property
    def area(self) -> float:
        return float(np.trapezoid(self.tprs, self.fprs))

    def units(self, side: Array) -> int:
        return int(np.count_nonzero(np.bincount(self.unit[side])))

    def found_at(self, fpr: Array | float) -> Array:
        """A rate exactly at the target counts. Within a tie, the attacker picks at random."""
        left = np.searchsorted(self.fprs, np.multiply(fpr, 1 + 1e-12), side="right") - 1
        right = np.minimum(left + 1, len(self.fprs) - 1)
        part = (fpr - self.fprs[left]) / np.maximum(self.fprs[right] - self.fprs[left], 1e-300)
        rise = self.tprs[right] - self.tprs[left]
        return np.asarray(self.tprs[left] + np.clip(part, 0, 1) * rise)

    def auc(self, alpha: float = 0.05) -> Estimate:
        """DeLong's variance for clustered data (Obuchowski 1997), in a Wilson interval."""
        area, member = self.area, self.member
        beats = 1 - (self.fprs[self.level] + self.fprs[self.level + 1]) / 2
        beaten = (self.tprs[self.level] + self.tprs[self.level + 1]) / 2
        influence = np.where(
            member, (beats - area) / member.sum(), (beaten - area) / (~member).sum()
        )
        variance = self._variance(influence)
        if min(area, 1 - area) < 1e-12:
            return wilson(area, min(self.units(member), self.units(~member)), alpha)
        return wilson(area, area * (1 - area) / max(variance, 1e-24), alpha)

    def tpr(self, fpr: float, alpha: float = 0.05) -> Estimate | None:
        """None if too few non-members resolve `fpr`. Allows for the threshold's own noise."""
        if self.units(~self.member) * fpr < 1:
            return None
        value = float(self.found_at(fpr))
        # The chance that each line is flagged: a fraction within the tie that holds the threshold.
        before, after = self.fprs[self.level], self.fprs[self.level + 1]
        flagged = np.where(
            after <= fpr, 1, np.clip((fpr - before) / (after - before + 1e-300), 0, 1)
        )
        among_members = wilson(value, self._effective_size(flagged, self.member), alpha)
        size = max(1, round(self._effective_size(flagged, ~self.member)))
        fewest, most = binom.ppf([alpha / 2, 1 - alpha / 2], size, fpr)
        strict, lenient = self.found_at(np.array([fewest, min(most + 1, size)]) / size)
        if fewest == 0:
            # Even the strictest threshold may raise too many alarms, and must then be used in part.
            strict *= min(1, fpr / (1 - (alpha / 2) ** (1 / size)))
        # The same rows sit on both sides, so the two errors partly cancel.
        shared = self._correlation(flagged)

        def joined(own: float, threshold: float) -> float:
            return float(np.sqrt(max(0, own**2 + threshold**2 - 2 * shared * own * threshold)))

        low = value - joined(value - among_members.low, value - strict)
        high = value + joined(among_members.high - value, lenient - value)
        return Estimate(value, float(max(low, 0)), float(min(high, 1)))

    def _variance(self, influence: Array) -> float:
        variance = np.square(np.bincount(self.unit, influence)).sum()
        if self.run is not None:
            runs = np.count_nonzero(np.bincount(self.run))
            if runs >= FEWEST_RUNS:
                between_runs = np.square(np.bincount(self.run, influence)).sum() * runs / (runs - 1)
                variance = max(variance, between_runs)
        return float(variance)

    def _correlation(self, flagged: Array) -> float:
        one, other = (
            side * (flagged - flagged[side].mean()) for side in (self.member, ~self.member)
        )
        spreads = np.sqrt([self._variance(one), self._variance(other)])
        if spreads.min() < 1e-9:
            return 0.0
        correlation = 1 - self._variance(one / spreads[0] - other / spreads[1]) / 2
        return float(np.clip(correlation, 0, MOST_CORRELATION))

    def _effective_size(self, flagged: Array, side: Array) -> float:
        rate, count = flagged[side].mean(), side.sum()
        variance = self._variance(side * (flagged - rate) / count)
        if flagged[side].sum() < FEWEST_HITS or variance < 1e-20:
            return self.units(side)
        return float(min(rate * (1 - rate) / variance, count))


def wilson(rate: float, size: float, alpha: float) -> Estimate:
    pull = ndtri(1 - alpha / 2) ** 2 / size
    rate = min(max(rate, 0.0), 1.0)
    centre, half = rate + pull / 2, np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    low, high = (centre - half) / (1 + pull), (centre + half) / (1 + pull)
    return Estimate(rate, float(np.clip(low, 0, rate)), float(np.clip(high, rate, 1)))
