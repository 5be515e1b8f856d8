"""Quantile regression (Bertran et al. 2023): predict a non-member's confidence from its values."""

import lightgbm
import numpy as np

from tabaudit.arrays import Array
from tabaudit.game.evidence import Evidence
from tabaudit.game.lines import folds
from tabaudit.threats.membership.attack import Attack
from tabaudit.threats.membership.learning import TREES, at_most, predict
from tabaudit.threats.membership.loss import CONFIDENCE

MOST_LINES = 5000
SETTINGS = TREES | {"learning_rate": 0.25, "min_data_in_leaf": 10, "feature_fraction": 1}
# Errors are noisier than the centre, so they get few trees, and a floor as a share of their mean.
TREES_FOR_CENTRE, TREES_FOR_SPREAD, LEAST_SPREAD = 40, 8, 0.3


def score(evidence: Evidence) -> Array:
    """The quantiles are those of a normal distribution with a learned centre and spread."""
    lines, confidence = evidence.lines, evidence[CONFIDENCE]
    table, rng = lines.table, np.random.default_rng(lines.seed)
    rows = np.c_[table.encoding.encode(table.X), np.unique(table.y, return_inverse=True)[1]]
    scores = np.full(len(confidence), np.nan)
    for known, fold in folds(lines.fold):
        outsiders = at_most(known & lines.scored & ~lines.member, MOST_LINES, rng)
        inputs, asked = rows[lines.row[outsiders]], fold & lines.scored
        centre = _regression(inputs, confidence[outsiders], TREES_FOR_CENTRE)
        errors = np.abs(confidence[outsiders] - predict(centre, inputs))
        spread = _regression(inputs, errors, TREES_FOR_SPREAD)
        distinct, place = np.unique(lines.row[asked], return_inverse=True)
        expected = predict(centre, rows[distinct])
        width = np.maximum(predict(spread, rows[distinct]), LEAST_SPREAD * errors.mean() + 1e-9)
        scores[asked] = (confidence[asked] - expected[place]) / width[place]
    return scores


def _regression(inputs: Array, values: Array, trees: int) -> lightgbm.Booster:
    return lightgbm.train(SETTINGS, lightgbm.Dataset(inputs, values), trees)


ATTACKS = [
    Attack(
        "quantile",
        "probabilities",
        score,
        "Confidence against that predicted for such a row",
        is_costly=True,
    )
]
