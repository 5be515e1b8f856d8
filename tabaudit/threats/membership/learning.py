"""One learner for every learned attack: a linear model, then trees on what it misses."""

from collections.abc import Callable

import lightgbm
import numpy as np
from scipy.linalg import solve

from tabaudit.arrays import Array
from tabaudit.stats.calibration import even_weights

TREES: dict[str, float] = {
    "num_leaves": 12,
    "learning_rate": 0.15,
    "max_bin": 63,
    "min_data_in_leaf": 20,
    "lambda_l2": 5,
    "feature_fraction": 0.6,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbose": -1,
}
MOST_LINES, MOST_TREES = 12_000, 120
# Boosting stops when this many trees gained less log-loss than this on every fourth unit.
PATIENCE, LEAST_GAIN, EVERY_NTH_UNIT_CHECKS = 8, 2e-4, 4
# The linear model caps outliers, and shrinks this much for each feature.
MOST_SPREADS, RIDGE = 4, 3
# Near even odds, a probability moves by a quarter of the log-odds.
LOG_ODDS_PER_PROBABILITY = 4.0


def predict(trees: lightgbm.Booster, inputs: Array, raw_score: bool = False) -> Array:
    """LightGBM's thread count is global. Changing it while another attack trains can crash it."""
    return np.asarray(trees.predict(inputs, raw_score=raw_score, num_threads=TREES["num_threads"]))


def at_most(mask: Array, count: int, rng: np.random.Generator) -> Array:
    return rng.permutation(np.flatnonzero(mask))[:count]


def learn(features: Array, member: Array, unit: Array) -> Callable[[Array], Array]:
    """A function from features to log-odds of membership, from an even prior."""
    practice = np.unique(unit, return_inverse=True)[1] % EVERY_NTH_UNIT_CHECKS > 0
    if any(len(np.unique(member[part])) < 2 for part in (practice, ~practice)):
        return lambda lines: np.zeros(len(lines))
    weights = even_weights(member)
    linear = _linear(features, member, weights, len(np.unique(unit)))
    start = linear(features)
    train = lightgbm.Dataset(
        features[practice], member[practice], weight=weights[practice], init_score=start[practice]
    )
    check = train.create_valid(
        features[~practice], member[~practice], weights[~practice], init_score=start[~practice]
    )
    stop = lightgbm.early_stopping(PATIENCE, verbose=False, min_delta=LEAST_GAIN)
    trees = lightgbm.train(
        TREES | {"objective": "binary"}, train, MOST_TREES, [check], callbacks=[stop]
    )
    return lambda lines: linear(lines) + predict(trees, lines, raw_score=True)


def _linear(features: Array, member: Array, weights: Array, units: int) -> Callable[[Array], Array]:
    """Ridge regression on membership. The fewer the units, the more it shrinks."""
    centre, spread = np.nanmean(features, 0), np.nanstd(features, 0) + 1e-12

    def scaled(lines: Array) -> Array:
        values = np.clip((lines - centre) / spread, -MOST_SPREADS, MOST_SPREADS)
        return np.where(np.isnan(values), 0, values)

    inputs = scaled(features)
    offset = np.average(inputs, axis=0, weights=weights)
    inputs = inputs - offset
    weighted = inputs.T * weights / len(inputs)
    ridge = RIDGE * features.shape[1] / np.sqrt(units * len(inputs)) * np.eye(features.shape[1])
    log_odds = LOG_ODDS_PER_PROBABILITY * (member - 0.5)
    slopes = solve(weighted @ inputs + ridge, weighted @ log_odds, assume_a="pos")
    return lambda lines: (scaled(lines) - offset) @ slopes
