"""Learns a noisy figure for each row, and says no more about it than holds on other rows."""

from collections.abc import Callable

import lightgbm
import numpy as np
from scipy.optimize import isotonic_regression
from sklearn.linear_model import Ridge

from tabaudit.arrays import Array
from tabaudit.threats.membership.learning import MOST_SPREADS, TREES, predict

Predictor = Callable[[Array], Array]

# Large leaves and random cuts: the figure is mostly noise, and two seeds should agree.
SMOOTH_TREES = TREES | {
    "objective": "l2",
    "num_leaves": 10,
    "learning_rate": 0.1,
    "feature_fraction": 0.5,
    "extra_trees": True,
}
TREE_COUNT, PEOPLE_IN_A_LEAF = 30, 30
RIDGE = 0.6
FOLDS = 3
# Tenths, and finer steps at the top, where a small step makes a large difference in the chance.
BIN_EDGES = (*np.linspace(0.1, 0.9, 9), 0.95, 0.98)


def fit(features: Array, target: Array, unit: Array) -> Predictor:
    """A linear model, then trees on what it misses."""
    centre, spread = features.mean(0), features.std(0) + 1e-12

    def scaled(lines: Array) -> Array:
        return np.asarray(((lines - centre) / spread).clip(-MOST_SPREADS, MOST_SPREADS))

    linear = Ridge(alpha=RIDGE * len(target)).fit(scaled(features), target)
    missed = lightgbm.Dataset(features, target - linear.predict(scaled(features)))
    leaf = {"min_data_in_leaf": PEOPLE_IN_A_LEAF * len(unit) // len(np.unique(unit))}
    trees = lightgbm.train(SMOOTH_TREES | leaf, missed, TREE_COUNT)
    return lambda lines: linear.predict(scaled(lines)) + predict(trees, lines)


def cross_fit(features: Array, target: Array, unit: Array) -> Array:
    """Each line's prediction by a fit that saw no line of its person."""
    fold, predictions = np.unique(unit, return_inverse=True)[1] % FOLDS, np.zeros(len(target))
    for number in range(FOLDS):
        known = fold != number
        if known.any() and not known.all():
            learned = fit(features[known], target[known], unit[known])
            predictions[~known] = learned(features[~known])
    return predictions


def calibration(
    predictions: Array, observed: Array, summary: Callable[[Array], float]
) -> Predictor:
    """A rising curve from a prediction to the `summary` of what was observed around it.

    It is flat where the predictions tell nothing. Elsewhere it keeps their order, since it runs
    through the centres of the isotonic steps.
    """
    edges = np.unique(np.quantile(predictions, BIN_EDGES))
    _, bins, sizes = np.unique(
        edges.searchsorted(predictions), return_inverse=True, return_counts=True
    )
    centres = np.bincount(bins, predictions) / sizes
    levels = np.array([summary(observed[bins == number]) for number in range(len(sizes))])
    steps = isotonic_regression(levels, weights=sizes)
    starts = steps.blocks[:-1]
    x, y = np.add.reduceat(centres * sizes, starts) / steps.weights, steps.x[starts]
    slope = (y[-1] - y[0]) / (centres[-1] - centres[0] + 1e-12)
    return lambda asked: np.interp(asked, x, y) + slope * (asked - asked.clip(x[0], x[-1]))
