"""Attacks by someone who trains a model of their own on the rows that a defense made.

Where a teacher labelled those rows, the attacker's model becomes a copy of the teacher, and is as
sure of the teacher's own people as the teacher was.
"""

import lightgbm
import numpy as np
from scipy.special import logit, softmax
from sklearn.linear_model import LogisticRegression, Ridge

from tabaudit.arrays import Array
from tabaudit.threats.membership.learning import TREES, predict

# Made-up labels are cleaner than real ones, so the fits are held back less than usual.
PENALTY, TOLERANCE = 3, 3e-3
ROUNDS_FOR_NUMBERS, ROUNDS_FOR_CLASSES = 40, 15
SETTINGS = TREES | {"learning_rate": 0.25, "min_data_in_leaf": 10, "feature_pre_filter": False}
# Trees start from this part of the linear answer: with no main effect left, they find no split.
LINEAR_PART = 0.5
LEAST_CHANCE = 1e-4
LINEAR, BOOSTED = "trained_linear", "trained_trees"
SIGNALS = (LINEAR, BOOSTED)


def closeness_of_numbers(held: Array, labels: Array, asked: Array, y: Array) -> dict[str, Array]:
    """How near two models of the points `held` come to the targets `y` of the points `asked`."""
    linear = Ridge(PENALTY).fit(held, labels)
    trees = lightgbm.train(
        SETTINGS | {"objective": "regression"},
        lightgbm.Dataset(held, labels - LINEAR_PART * linear.predict(held)),
        ROUNDS_FOR_NUMBERS,
    )
    answers = linear.predict(asked)
    boosted = LINEAR_PART * answers + predict(trees, asked)
    return {LINEAR: -np.abs(answers - y), BOOSTED: -np.abs(boosted - y)}


def confidence_in_classes(held: Array, labels: Array, asked: Array, y: Array) -> dict[str, Array]:
    """The log-odds that two models of the points `held` give the classes `y` of those `asked`."""
    classes, numbers = np.unique(labels, return_inverse=True)
    if len(classes) == 1:
        return {LINEAR: np.zeros(len(y)), BOOSTED: np.zeros(len(y))}
    linear = LogisticRegression(C=1 / PENALTY, tol=TOLERANCE, max_iter=1000).fit(held, numbers)
    objective: dict[str, str | int] = {"objective": "binary"}
    if len(classes) > 2:
        objective = {"objective": "multiclass", "num_class": len(classes)}
    start = LINEAR_PART * linear.decision_function(held)
    trees = lightgbm.train(
        SETTINGS | objective, lightgbm.Dataset(held, numbers, init_score=start), ROUNDS_FOR_CLASSES
    )
    scores = linear.decision_function(asked)
    boosted = LINEAR_PART * scores + predict(trees, asked, raw_score=True)
    own = y[:, None] == classes
    return {LINEAR: _log_odds(scores, own), BOOSTED: _log_odds(boosted, own)}


def _log_odds(scores: Array, own: Array) -> Array:
    if scores.ndim == 1:
        scores = np.c_[np.zeros(len(scores)), scores]
    chance = (softmax(scores, axis=1) * own).sum(1)
    return np.asarray(logit(chance.clip(LEAST_CHANCE, 1 - LEAST_CHANCE)))
