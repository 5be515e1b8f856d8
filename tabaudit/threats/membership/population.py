"""The population attack (Ye et al. 2022): a row's confidence against that of non-members."""

import numpy as np

from tabaudit.arrays import Array
from tabaudit.game.evidence import Evidence
from tabaudit.game.lines import Lines, folds
from tabaudit.threats.membership.attack import Attack
from tabaudit.threats.membership.loss import CONFIDENCE

# With fewer peers a rank is too coarse, so all known non-members are used.
FEWEST_PEERS = 20


def share_of_outsiders_below(lines: Lines, values: Array, among: Array) -> Array:
    """Each value's rank among known non-members with the same `among` code."""
    ranks = np.full(len(values), np.nan)
    for known, asked in folds(lines.fold):
        outsiders = known & ~lines.member
        for code in np.unique(among[asked]):
            peers = np.sort(values[outsiders & (among == code)])
            if len(peers) < FEWEST_PEERS:
                peers = np.sort(values[outsiders])
            here = asked & (among == code)
            below = peers.searchsorted(values[here]) + peers.searchsorted(values[here], "right")
            ranks[here] = below / max(2 * len(peers), 1)
    # The value itself orders those beyond every peer, by less than one rank.
    return np.asarray(ranks + 1e-6 * np.tanh(values / 20))


def score(evidence: Evidence) -> Array:
    return share_of_outsiders_below(evidence.lines, evidence[CONFIDENCE], evidence.lines.stratum)


ATTACKS = [
    Attack("population", "probabilities", score, "Confidence against non-members of the same class")
]
