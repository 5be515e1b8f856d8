"""Linkability: does the context join two records that each hold half of a person's columns?

The attack is that of Anonymeter (Giomi et al., 2023). It looks up each half among the held rows,
and links the two if they lead to a common row.
"""

import math

import numpy as np
from scipy.stats import entropy

from tabaudit.arrays import Array
from tabaudit.game.trial import Trial
from tabaudit.threats.cells import ROUNDING, compare_with_held, distances, for_all_targets
from tabaudit.threats.trials import TrialThreat

# Two unrelated sets of k rows among n meet with a chance of about k * k / n. The wider search takes
# as many rows as keep that chance here.
CHANCE_OF_A_LINK = 0.03


def attempt(trial: Trial) -> dict[str, Array]:
    held, tried = compare_with_held(trial)
    rows = np.unique(held.rows, axis=0)
    several = max(1, int(math.sqrt(CHANCE_OF_A_LINK * len(rows))))
    rng = np.random.default_rng(trial.seed)
    one, other = (
        _nearest(held.known[:tried, half], rows[:, half], several, rng)
        for half in halves(held.known)
    )
    meet = one[:, :, None] == other[:, None, :]
    return {
        "nearest row": for_all_targets(trial, meet[:, 0, 0]),
        "several rows": for_all_targets(trial, meet.any(axis=(1, 2))),
    }


def halves(places: Array) -> tuple[Array, Array]:
    """Two sets of columns that tell people apart about equally well, which suits the attacker."""
    sides: tuple[list[int], list[int]] = ([], [])
    totals = np.zeros(2)
    information = np.array([entropy(np.unique(c, return_counts=True)[1]) for c in places.T])
    for column in np.argsort(-information, kind="stable"):
        poorer = totals.argmin()
        sides[poorer].append(column)
        totals[poorer] += information[column]
    return np.array(sides[0], dtype=int), np.array(sides[1], dtype=int)


def _nearest(places: Array, rows: Array, count: int, rng: np.random.Generator) -> Array:
    """The `count` nearest rows, nearest first. Ties fall at random."""
    apart = distances(places, rows) + ROUNDING * rng.random((len(places), len(rows)))
    nearest = np.argpartition(apart, count - 1, axis=1)[:, :count]
    order = np.take_along_axis(apart, nearest, axis=1).argsort(axis=1)
    return np.take_along_axis(nearest, order, axis=1)


THREAT = TrialThreat(
    name="linkability",
    question="Can the context be used to join two records of one person?",
    success="the context joins two halves of the row",
    lowest_access="context",
    limit=0.10,
    attempt=attempt,
)
