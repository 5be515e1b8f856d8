"""RMIA (Zarifzadeh et al. 2024), online, with gamma = 1."""

import numpy as np
from scipy.special import expit

from tabaudit.arrays import Array
from tabaudit.game.evidence import Evidence
from tabaudit.threats.membership.attack import Attack
from tabaudit.threats.membership.loss import CONFIDENCE
from tabaudit.threats.membership.population import share_of_outsiders_below

TINY = 1e-30


def log_ratio(evidence: Evidence) -> Array:
    """The likelihood of the row's label, over its mean in the references."""
    as_likelihood = expit if evidence.lines.table.task == "classification" else np.exp
    likelihood = as_likelihood(evidence[CONFIDENCE].astype(float))
    reference = evidence.reference_of(likelihood)
    usual = (reference.inside + reference.outside) / 2
    return np.asarray(np.log(likelihood + TINY) - np.log(usual + TINY))


def score(evidence: Evidence) -> Array:
    return share_of_outsiders_below(evidence.lines, log_ratio(evidence), evidence.lines.round)


ATTACKS = [
    Attack(
        "rmia",
        "probabilities",
        score,
        "Likelihood over the references', against other rows'",
        needs_references=True,
    )
]
