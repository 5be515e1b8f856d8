"""Exposure as a whole, for the report. No figure here rests on one person."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from tabaudit.arrays import Array
from tabaudit.data.groups import FEWEST_PEOPLE_TO_NAME
from tabaudit.data.table import Table
from tabaudit.results.exposure import (
    STANDS_OUT,
    STANDS_OUT_ALONE,
    Band,
    CauseShare,
    Driver,
    least_to_stand_out,
)
from tabaudit.threats.exposure.causes import Cause
from tabaudit.threats.exposure.traits import Traits

EDGES = (0.0, STANDS_OUT, STANDS_OUT_ALONE, 0.1, 0.25, 0.5, 0.75, 1.0)
# A column is cut by rank. The ends get levels of their own, since extremes are what is exposed.
RANK_EDGES = (0.025, *np.linspace(0.1, 0.9, 9), 0.975)
MOST_DRIVERS, LEAST_EXPLAINED = 5, 0.02
# The chance that a column which has no bearing on exposure is named.
ALPHA = 0.0005


def bands(exposure: Array) -> tuple[Band, ...]:
    shares = np.histogram(exposure, EDGES)[0] / len(exposure)
    return tuple(
        Band(low=low, high=high, share=share)
        for (low, high), share in zip(pairwise(EDGES), shares, strict=True)
    )


def drivers(table: Table, traits: Traits, exposure: Array, rows: Array) -> tuple[Driver, ...]:
    """The columns, the target included, by whose values exposure differs most among `rows`."""
    if not _are_many(table, rows[exposure[rows] >= least_to_stand_out(exposure[rows].mean())]):
        return ()
    people, found = len(np.unique(table.unit[rows])), []
    for index, name in enumerate([*table.X, table.target]):
        level = np.searchsorted(RANK_EDGES, traits.ranks[rows, index])
        level[traits.rare_value.columns[rows, 0] == index] = -1
        explains = _explained(exposure[rows], level, people)
        if explains >= LEAST_EXPLAINED:
            found.append(Driver(column=str(name), explains=explains))
    return tuple(sorted(found, key=lambda driver: -driver.explains)[:MOST_DRIVERS])


def cause_shares(
    table: Table, causes: Sequence[Cause], stands_out: Array
) -> tuple[CauseShare, ...]:
    shares = [
        CauseShare(cause=cause.words, share=cause.holds[stands_out].mean())
        for cause in causes
        if _are_many(table, cause.holds)
    ]
    return tuple(sorted(shares, key=lambda share: -share.share))


def _are_many(table: Table, rows: Array) -> bool:
    return len(np.unique(table.unit[rows])) >= FEWEST_PEOPLE_TO_NAME


def _explained(exposure: Array, level: Array, people: int) -> float:
    """The share of the variance that lies between the levels, less what chance gives."""
    groups = pd.Series(exposure).groupby(level)
    between = groups.transform("mean").var(ddof=0) / (exposure.var() + 1e-12)
    by_chance = (groups.ngroups - 1) / people
    is_real = chdtrc(groups.ngroups - 1, between * people) < ALPHA
    return float(between - by_chance) if is_real else 0.0
