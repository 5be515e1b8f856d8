"""Weighs the clues against the prior, and guesses.

How far a clue can be trusted depends on the model. A real attacker would learn that on a copy of
their own. Here the few weights are learned from the other people under attack, which costs no fit.
The attacker is never told who is a member.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax
from scipy.stats import rankdata
from sklearn.model_selection import KFold

from tabaudit.arrays import Array

FOLDS = 5
# Pulls towards the prior alone, so that clues which are only noise change few guesses.
RIDGE = 4.0


def guess(log_prior: Array, clues: Sequence[Array], is_right: Array, seed: int) -> Array:
    """For each person, whether the likeliest candidate is right. Higher clues speak for one."""
    features = np.stack([log_prior, *(f for clue in clues for f in _features(clue))], axis=-1)
    success = np.zeros(len(features))
    for others, people in KFold(FOLDS, shuffle=True, random_state=seed).split(features):
        solvable = others[is_right[others].any(1)]
        weights = _learn_weights(features[solvable], is_right[solvable])
        success[people] = is_right[people, (features[people] @ weights).argmax(1)]
    return success


def _features(clue: Array) -> list[Array]:
    """The clue, and its favorite. A favorite that stands out among people is likely a member."""
    centred = clue - clue.mean(1, keepdims=True)
    scaled = centred / (centred.std() + 1e-12)
    top = clue.max(1, keepdims=True)
    favorite = (clue == top).astype(float)
    standing = rankdata(top, axis=0) / len(top)
    return [scaled, 2 * favorite, 4 * favorite * (standing - 0.5)]


def _learn_weights(features: Array, is_right: Array) -> Array:
    """Those under which the right candidates are likeliest."""
    prior_alone = np.eye(features.shape[-1])[0]

    def loss_and_slope(weights: Array) -> tuple[float, Array]:
        belief = softmax(features @ weights, axis=1) + 1e-300
        on_right = (belief * is_right).sum(1, keepdims=True)
        pull = weights - prior_alone
        slope = np.tensordot(belief - belief * is_right / on_right, features, axes=2)
        return RIDGE / 2 * pull @ pull - np.log(on_right).sum(), slope + RIDGE * pull

    # No clue speaks against its candidate, and a weight below zero would only fit noise.
    bounds = [(0, None)] * len(prior_alone)
    found = minimize(loss_and_slope, prior_alone, jac=True, bounds=bounds, tol=1e-5)
    return np.asarray(found.x)
