"""From attack scores to the probability of membership, from an even prior."""

import numpy as np
from sklearn.isotonic import IsotonicRegression

from tabaudit.arrays import Array
from tabaudit.results.membership import Calibration

BINS = 40


def even_weights(member: Array) -> Array:
    return np.asarray(np.where(member, 0.5 / member.mean(), 0.5 / (1 - member.mean())))


def calibrate(known_score: Array, known_member: Array, score: Array) -> Array:
    """Isotonic over bins of the known scores, so that a handful of rows never gives 0 or 1."""
    edges = np.unique(np.quantile(known_score, np.linspace(0, 1, BINS + 1)[1:-1]))
    bins = np.searchsorted(edges, known_score)
    weights = even_weights(known_member)
    total = np.bincount(bins, weights)
    used = total > 0
    centres = np.bincount(bins, weights * known_score)[used] / total[used]
    rates = (np.bincount(bins, weights * known_member)[used] + 0.5) / (total[used] + 1)
    curve = IsotonicRegression(out_of_bounds="clip").fit(centres, rates, total[used])
    return np.asarray(curve.predict(score))


def reliability(probability: Array, member: Array) -> Calibration:
    """Stated against observed membership, in tenths, and the mean gap between the two."""
    bins, weights = np.minimum(probability * 10, 9).astype(int), even_weights(member)
    total = np.bincount(bins, weights)
    used = total > 0
    stated, observed = (
        np.bincount(bins, weights * v)[used] / total[used] for v in (probability, member)
    )
    return Calibration(
        stated=stated.tolist(),
        observed=observed.tolist(),
        share=(total[used] / total.sum()).tolist(),
        mean_error=np.average(np.abs(stated - observed), weights=total[used]),
    )
