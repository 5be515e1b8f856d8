"""How far each row moves its own prediction, and the chance of being found that follows.

A row's separation is its mean score inside the context less that outside, in spreads. A few
references measure it only roughly, and most rows have none. So it is learned from the rows that
have them, and a row's own measurement counts as far as it is better than that prediction.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from tabaudit.arrays import Array
from tabaudit.results.figures import FALSE_ALARMS
from tabaudit.threats.exposure import regression
from tabaudit.threats.exposure.pairs import LARGEST_SEPARATION, TINY, Pairs
from tabaudit.threats.exposure.traits import Traits

THRESHOLD = float(ndtri(1 - FALSE_ALARMS))
# Each row teaches with this many of its pairs. More rows or pairs add time, and little else.
PAIRS_THAT_TEACH, MOST_LINES = 4, 12_000
# A row whose own measurement is this many errors above a figure is surely above it.
SURE = 3.0
# The prediction has already seen a row's own pairs, so they add less than their noise suggests.
DISTRUST = 2.0
ROWS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Separation:
    """A normal belief about each row."""

    mean: Array
    variance: Array

    @property
    def chance(self) -> Array:
        """That the row, when inside, scores above 99% of its scores outside."""
        return np.asarray(ndtr((self.mean - THRESHOLD) / np.sqrt(1 + self.variance)))

    def take(self, rows: Array) -> "Separation":
        return Separation(self.mean[rows], self.variance[rows])

    def raised_to(self, share: float, rows: Array) -> "Separation":
        """Moved up evenly, if need be, until this share of these rows is found."""
        chosen = self.take(rows)

        def shortfall(step: float) -> float:
            return share - float(replace(chosen, mean=chosen.mean + step).chance.mean())

        if shortfall(0) <= 0:
            return self
        step = brentq(shortfall, 0, 10 * LARGEST_SEPARATION, xtol=1e-4)
        return replace(self, mean=self.mean + step)


def from_references(
    traits: Traits, unit: Array, targets: Pairs, measured: Pairs, confidence: Pairs
) -> Separation:
    """`targets` and `confidence` hold the confidence; `measured` may hold another signal."""
    # Where members have no result outside, nothing may be learned from one.
    two_sided = not np.isnan(targets.outside).any()
    tosses = range(min(PAIRS_THAT_TEACH, len(measured)))
    taught = _at_most(len(measured.rows), MOST_LINES // len(tosses))
    features = np.vstack([_features(traits, confidence, t, taught, two_sided) for t in tosses])
    # A pair never predicts a figure that it is part of. The scale is a log for large figures only.
    observed = np.concatenate([measured.without(t).separation[taught] for t in tosses])
    target = np.arcsinh(observed)
    people = np.tile(unit[measured.rows[taught]], len(tosses))
    unseen = regression.cross_fit(features, target, people)
    learned = regression.fit(features, target, people)
    curve = regression.calibration(unseen, observed, _mean_on_log_scale)

    def predicted(pairs: Pairs, toss: int) -> Array:
        parts = _in_parts(len(pairs.rows))
        return np.concatenate(
            [learned(_features(traits, pairs, toss, p, two_sided)) for p in parts]
        )

    mean = predicted(targets, 0)
    mean[measured.rows] = np.mean([predicted(confidence, toss) for toss in tosses], axis=0)
    checked = curve(unseen.reshape(len(tosses), -1).mean(0))
    return _with_own_measurements(curve(mean), measured, _doubt(measured, taught, checked))


def from_one_pair(traits: Traits, unit: Array, pair: Pairs) -> Separation:
    """Without references, rows that are alike must stand in for each other's contexts."""
    inside, outside = pair.inside[0], pair.outside[0]
    taught = _at_most(len(inside), MOST_LINES)

    def features(among: Array) -> Array:
        # The sum does not tell which side was the higher.
        return np.column_stack([traits.features(pair.rows[among]), (inside + outside)[among]])

    known, gap, people = features(taught), (inside - outside)[taught], unit[pair.rows[taught]]
    size = np.abs(gap) + 0.1 * np.abs(gap).mean() + TINY
    gap = gap / np.exp(regression.cross_fit(known, np.log(size), people))
    unseen = regression.cross_fit(known, np.arcsinh(gap), people)
    curve = regression.calibration(unseen, gap, separation_of_gaps)
    learned = regression.fit(known, np.arcsinh(gap), people)
    mean = np.concatenate([curve(learned(features(part))) for part in _in_parts(len(inside))])
    return Separation(mean, np.zeros(len(mean)))


def _mean_on_log_scale(separations: Array) -> float:
    return float(np.arcsinh(separations.mean()))


def separation_of_gaps(gaps: Array) -> float:
    """Each context of a pair is the other's opposite, so their noise adds up in a gap."""
    spread = gaps.std() / 2
    return float(np.clip(gaps.mean() / (spread + TINY), -LARGEST_SEPARATION, LARGEST_SEPARATION))


def _features(traits: Traits, pairs: Pairs, toss: int, among: Array, two_sided: bool) -> Array:
    inside, outside = pairs.inside[toss, among], pairs.outside[toss, among]
    results = [inside, outside, inside - outside, inside + outside] if two_sided else [inside]
    features = np.column_stack([traits.features(pairs.rows[among]), *results])
    return np.asarray(np.nan_to_num(features))


def _at_most(count: int, most: int) -> Array:
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def _in_parts(count: int) -> list[Array]:
    return np.array_split(np.arange(count), 1 + count // ROWS_AT_ONCE)


def _noise_on_log_scale(measured: Pairs, expected: Array) -> Array:
    separation = np.sinh(expected)
    noise = measured.noise(separation)
    return np.asarray(noise / (1 + separation**2 + noise))


def _room_for_doubt(predicted: Array) -> Array:
    """Rows that should not move their prediction seldom do. The others differ among themselves."""
    return np.asarray(predicted.clip(0, 1) ** 2)


def _doubt(measured: Pairs, taught: Array, predicted: Array) -> float:
    """The variance of the truth around a large prediction."""
    own = Pairs(measured.rows[taught], measured.inside[:, taught], measured.outside[:, taught])
    missed = (np.arcsinh(own.separation) - predicted) ** 2 - _noise_on_log_scale(own, predicted)
    size = _room_for_doubt(predicted)
    return float(np.clip((missed * size).sum() / (np.square(size).sum() + 1), 0, 1))


def _with_own_measurements(predicted: Array, measured: Pairs, doubt: float) -> Separation:
    """`predicted` is on the log scale, and the result is not."""
    rows, own = measured.rows, measured.separation
    mean, variance = predicted.copy(), doubt * _room_for_doubt(predicted)
    noise = DISTRUST * _noise_on_log_scale(measured, mean[rows])
    trust = variance[rows] / (variance[rows] + noise)
    mean[rows] += trust * (np.arcsinh(own) - mean[rows])
    variance[rows] *= 1 - trust
    mean, variance = np.sinh(mean), variance * np.cosh(mean) ** 2
    # One row may leak for a reason that no other shares, and that nothing could learn.
    mean[rows] = np.maximum(mean[rows], measured.separation_at_least(SURE))
    return Separation(mean, variance)
