"""Singling out: does the context give a description that fits one person and nobody else?

The attacker describes each held row by its rarest cells. A description that is wide enough fits
exactly one person by luck, so only the narrowest are used (Cohen and Nissim, 2020).
"""

from dataclasses import dataclass

import numpy as np

from tabaudit.arrays import Array
from tabaudit.game.trial import Trial
from tabaudit.threats.cells import ROUNDING, SPAN, compare_with_held, for_all_targets
from tabaudit.threats.trials import TrialThreat

# All descriptions together are expected to fit no more than this share of strangers.
LUCK = 0.1


@dataclass(frozen=True)
class Form:
    """How the attacker describes a row."""

    conditions: int
    reach: float
    """How far from the held number a person's may lie, in places."""


FORMS = {
    "one value": Form(conditions=1, reach=ROUNDING),
    "several values": Form(conditions=8, reach=ROUNDING),
    # Ranges of 3 percentile points to each side still find rows to which noise was added.
    "narrow ranges": Form(conditions=5, reach=0.03 * SPAN),
}


def attempt(trial: Trial) -> dict[str, Array]:
    held, tried = compare_with_held(trial)
    rows = np.unique(held.rows, axis=0)
    return {
        name: for_all_targets(trial, singled_out(rows, held.known, form)[:tried])
        for name, form in FORMS.items()
    }


def singled_out(rows: Array, crowd: Array, form: Form) -> Array:
    """For each of the crowd, whether the description of some row fits that person alone."""
    shares = np.empty(rows.shape)
    for column, places in enumerate(rows.T):
        shares[:, column] = _share_that_fits(places, form.reach)
    rarest = np.argsort(shares, axis=1, kind="stable")[:, : form.conditions]
    width = np.take_along_axis(shares, rarest, axis=1).prod(axis=1)
    narrowest_first = np.argsort(width, kind="stable")
    used = narrowest_first[width[narrowest_first].cumsum() <= LUCK]

    fits = np.ones((len(used), len(crowd)), dtype=bool)
    by_column = crowd.T.copy()
    for columns in rarest[used].T:
        fits &= np.abs(by_column[columns] - rows[used, columns][:, None]) <= form.reach
    return np.asarray(fits[fits.sum(axis=1) == 1].any(axis=0))


def _share_that_fits(places: Array, reach: float) -> Array:
    """For each held cell, the share of the population that is expected within reach of it."""
    ordered = np.sort(places)
    counts = ordered.searchsorted(places + reach, "right") - ordered.searchsorted(places - reach)
    # A value seen once is far rarer than one in n if hardly any is seen twice (Good and Turing).
    once, twice = np.sum(counts == 1), np.sum(counts == 2)
    lone = min(1.0, (twice + 1) / (once + 1))
    return np.where(counts == 1, lone, counts) / len(places)


THREAT = TrialThreat(
    name="singling_out",
    question="Does the context give a description that fits one person and nobody else?",
    success="the context gives a description that fits nobody else",
    lowest_access="context",
    limit=0.10,
    attempt=attempt,
)
