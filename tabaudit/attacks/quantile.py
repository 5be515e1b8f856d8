"""Quantile regression (Bertran et al. 2023): predict a non-member's confidence from its values."""

import lightgbm
import numpy as np

from tabaudit.arrays import Array
from tabaudit.attacks.evidence import Attack, Evidence, folds
from tabaudit.attacks.learning import TREES, at_most, predict

MOST_LINES = 5000


def score(evidence: Evidence) -> Array:
    """The quantiles are those of a normal distribution with a learned centre and spread."""
    table, confidence = evidence.table, evidence.signal("confidence")
    rows = np.c_[table.encoding.encode(table.X), np.unique(table.y, return_inverse=True)[1]]
    rng, scores = np.random.default_rng(evidence.seed), np.full(len(confidence), np.nan)
    settings = TREES | {"learning_rate": 0.25, "min_data_in_leaf": 10, "feature_fraction": 1}
    for known, lines in folds(evidence.fold):
        known = at_most(known & evidence.scored & ~evidence.member, MOST_LINES, rng)
        inputs, lines = rows[evidence.row[known]], lines & evidence.scored
        centre = lightgbm.train(settings, lightgbm.Dataset(inputs, confidence[known]), 40)
        errors = np.abs(confidence[known] - predict(centre, inputs))
        spread = lightgbm.train(settings, lightgbm.Dataset(inputs, errors), 8)
        asked, place = np.unique(evidence.row[lines], return_inverse=True)
        width = np.maximum(predict(spread, rows[asked]), 0.3 * errors.mean() + 1e-9)
        scores[lines] = (confidence[lines] - predict(centre, rows[asked])[place]) / width[place]
    return scores


ATTACKS = [
    Attack("quantile", "probabilities", score, "Confidence against that predicted for such a row")
]
