"""RMIA (Zarifzadeh et al. 2024), online, with gamma = 1."""

import numpy as np
from scipy.special import expit

from tabaudit.arrays import Array
from tabaudit.attacks.evidence import Attack, Evidence, share_of_outsiders_below


def log_ratio(evidence: Evidence) -> Array:
    as_likelihood = expit if evidence.table.task == "classification" else np.exp
    likelihood = as_likelihood(evidence.signal("confidence").astype(float))
    reference = evidence.reference_of(likelihood)
    usual = (reference.inside + reference.outside) / 2
    return np.asarray(np.log(likelihood + 1e-30) - np.log(usual + 1e-30))


def score(evidence: Evidence) -> Array:
    return share_of_outsiders_below(evidence, log_ratio(evidence), evidence.round)


ATTACKS = [
    Attack(
        "rmia",
        "probabilities",
        score,
        "Likelihood over the references', against other rows'",
        needs_references=True,
    )
]
