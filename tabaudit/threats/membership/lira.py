"""LiRA (Carlini et al. 2022): a row's score against its own scores in reference contexts."""

import numpy as np

from tabaudit.arrays import Array
from tabaudit.game.evidence import Evidence
from tabaudit.game.signals import Signal
from tabaudit.threats.membership.attack import Attack
from tabaudit.threats.membership.loss import CONFIDENCE


def offline(evidence: Evidence, signal: Signal = CONFIDENCE) -> Array:
    """How many spreads the signal lies above its mean in contexts without the row."""
    reference = evidence.reference(signal)
    return np.asarray((evidence[signal] - reference.outside) / reference.outside_spread)


def online(evidence: Evidence, signal: Signal = CONFIDENCE) -> Array:
    """The log-likelihood ratio of two normal distributions with one variance."""
    reference = evidence.reference(signal)
    variance = (reference.inside_spread**2 + reference.outside_spread**2) / 2
    from_middle = evidence[signal] - (reference.inside + reference.outside) / 2
    return np.asarray(from_middle * (reference.inside - reference.outside) / variance)


ATTACKS = [
    Attack(
        "lira_offline",
        "probabilities",
        offline,
        "Confidence against contexts without the row",
        needs_references=True,
    ),
    Attack(
        "lira_online",
        "probabilities",
        online,
        "The same, also against contexts with the row",
        needs_references=True,
    ),
]
