"""Whether equal rows are copies of one record, or different people who happen to be alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import false_discovery_control, poisson

from tabaudit.arrays import Array
from tabaudit.data.people.coded import Coded, combined, joint_codes

# For a number of equal rows: a row is unusual if chance gives it to fewer people than this. It
# then comes that often about once in ten times or less.
UNUSUAL = {2: 0.2, 3: 0.7, 5: 2.0}
# The share of the rows called certain copies that may be chance after all.
FALSE_DISCOVERIES = 0.02
# Columns depend on each other in ways that the estimate of chance misses, by up to this factor.
CHANCE_MARGIN = 1.5
SIGNIFICANCE = 1e-4
# If this share of the unusual rows is repeated beyond chance, the usual ones will be too.
WIDESPREAD = 0.03
# One row that is copied very often must not make its own values look common.
MOST_WEIGHT = 0.02
# A column's parent is sought among this many of like information, on this many rows.
PARENTS_TRIED, ROWS_TO_CHOOSE_PARENTS = 8, 2000
# A parent's value that few rows have says little: it is blended with this many average rows.
PRIOR_ROWS = 2
# This many counts do not share a divisor by chance.
COUNTS_FOR_A_DIVISOR = 20


@dataclass(frozen=True)
class EqualRows:
    equal: Array
    """A code that equal rows share."""
    certain: Array
    """For each row: whether it is too unusual for its repeats to be chance."""
    unusual: Array
    """For each row: whether its repeats are more likely copies than chance."""
    widespread: bool
    """Whether the table repeats rows throughout, so that any equal rows may be copies."""

    @property
    def certain_groups(self) -> Array:
        return np.where(self.certain, self.equal, -1)

    @property
    def groups(self) -> Array:
        """A code that copies share; -1 for a row that is no copy."""
        return self.equal if self.widespread else self.certain_groups


def judge_equal_rows(columns: Sequence[Coded]) -> EqualRows:
    """Usual rows are equal in any table. Unusual rows are equal only where there are copies."""
    equal = joint_codes(columns)
    _, first, counts = np.unique(equal, return_index=True, return_counts=True)
    if counts.max() == 1:
        nothing = np.zeros(len(equal), dtype=bool)
        return EqualRows(equal, nothing, nothing, widespread=False)
    expected = _expected_holders([column.take(first) for column in columns], counts)
    unusual = expected < UNUSUAL[2]
    p_values = np.where(unusual, _chance_of(counts, expected), 1)
    certain = false_discovery_control(p_values) < FALSE_DISCOVERIES
    repeated = any(
        _beyond_chance(counts[expected < limit], expected[expected < limit], times)
        for times, limit in UNUSUAL.items()
    )
    multiplied = len(counts) >= COUNTS_FOR_A_DIVISOR and np.gcd.reduce(counts) > 1
    return EqualRows(equal, certain[equal], unusual[equal], bool(repeated or multiplied))


def _chance_of(times: Array | int, expected: Array) -> Array:
    """That a row which is in the table is there at least so many times."""
    expected = np.maximum(CHANCE_MARGIN * expected, np.finfo(float).eps)
    return np.asarray(poisson.sf(times - 1, expected) / poisson.sf(0, expected))


def _beyond_chance(counts: Array, expected: Array, times: int) -> bool:
    found, by_chance = np.sum(counts >= times), _chance_of(times, expected).sum()
    significant = poisson.sf(found - 1, by_chance + 1) < SIGNIFICANCE
    return bool(significant and found - by_chance > WIDESPREAD * len(counts))


def _expected_holders(distinct: list[Coded], counts: Array) -> Array:
    """For each distinct row, how many people chance would give it to.

    The larger of two estimates, which both keep much of what columns say of each other. One draws
    each cell given one other cell of the row. The other joins the left part of another row to
    the right part of a third.
    """
    distinct = sorted(distinct, key=lambda column: column.information)
    weights = np.minimum(counts, np.ceil(MOST_WEIGHT * counts.sum()))
    expected = np.full(len(counts), float(counts.sum()))
    for index, column in enumerate(distinct):
        parent = _best_parent(column, distinct[max(0, index - PARENTS_TRIED) : index], weights)
        # Blanks come in blocks, so that many of them make no row unusual.
        expected *= np.where(column.blank, 1, _share_given(column, parent, weights))
    left = _others_alike(distinct[:-1], weights)
    right = _others_alike(distinct[:0:-1], weights)[::-1]
    for same_left, same_right in zip(left, right, strict=True):
        expected = np.maximum(expected, same_left * same_right / weights.sum())
    return expected


def _best_parent(column: Coded, candidates: list[Coded], weights: Array) -> Coded | None:
    """The candidate that best predicts `column`, if any does."""
    rows = np.arange(0, len(weights), 1 + len(weights) // ROWS_TO_CHOOSE_PARENTS)

    def fit(parent: Coded | None) -> float:
        parent = None if parent is None else parent.take(rows)
        return float(np.log(_share_given(column.take(rows), parent, weights[rows])).sum())

    return max([None, *candidates], key=fit)


def _share_given(column: Coded, parent: Coded | None, weights: Array) -> Array:
    """The share of each row's value among the other rows that have its value of `parent`."""
    overall = np.bincount(column.codes, weights)[column.codes] / weights.sum()
    if parent is None:
        return np.asarray(overall)
    same_parent, same_both = _others_alike([parent, column], weights)
    prior = PRIOR_ROWS * weights.mean()
    return np.asarray((same_both + prior * overall) / (same_parent + prior))


def _others_alike(columns: list[Coded], weights: Array) -> list[Array]:
    """For each row, the number of different rows that equal it in the first 1, 2, ... columns."""
    others, codes = [], None
    for column in columns:
        codes = column.codes if codes is None else combined(codes, column.codes)
        others.append((np.bincount(codes, weights)[codes] - weights).astype(np.float32))
    return others
