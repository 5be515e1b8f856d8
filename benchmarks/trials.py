"""Plays one threat on one pair of contexts."""

import numpy as np
from sklearn.base import is_regressor

from tabaudit.arrays import Rows
from tabaudit.game.swap import inside_and_outside, swapped
from tabaudit.game.trial import Trial

TARGET = "the target"


def pair(model, X, y, access, sensitive=(), context=500, seed=0):
    """Two trials, with contexts of at most two fifths of the rows. The rest are public."""
    rows = Rows(X, np.asarray(y)).take(np.random.default_rng(seed).permutation(len(X)))
    targets = 2 * min(context, 2 * len(X) // 5)
    unfitted = Trial(
        fitted=model,
        access=access,
        classes=None if is_regressor(model) else np.unique(rows.y),
        targets=rows.take(slice(targets)),
        public=rows.take(slice(targets, targets + 2000)),
        held=None,
        sensitive=tuple(sensitive),
        target_name=TARGET,
        top_k=5,
        seed=seed,
    )
    return list(swapped(unfitted))


def shares(attempt, trials):
    """By column or variant, the share of successes on members and on others."""
    first, second = map(attempt, trials)
    return {
        key: tuple(side.mean() for side in inside_and_outside(first[key], second[key]))
        for key in first
    }


def advantages(attempt, trials):
    return {key: members - others for key, (members, others) in shares(attempt, trials).items()}
