"""The population attack (Ye et al. 2022)."""

from tabaudit.arrays import Array
from tabaudit.attacks.evidence import Attack, Evidence, share_of_outsiders_below


def score(evidence: Evidence) -> Array:
    return share_of_outsiders_below(evidence, evidence.signal("confidence"), evidence.stratum)


ATTACKS = [
    Attack("population", "probabilities", score, "Confidence against non-members of the same class")
]
