"""How each column's values lean in each class, or in each band of a numeric target."""

from collections.abc import Sequence

import numpy as np

from tabaudit.arrays import Array
from tabaudit.defenses.budget import Budget, ShortRows, product_noise
from tabaudit.defenses.private_terms import (
    Domain,
    Term,
    by_term,
    features,
    shares_of,
    usual_length,
)

# The usual squared distance of a feature's mean in one class from its mean in all rows.
USUAL_LEAN = 0.05
# Keeps the equations solvable where a column's features add up to zero.
LEAST_PULL = 0.01
# In any class, a level keeps at least this part of its usual share.
LEAST_SHARE = 0.05


def shares_by_group(
    levels: Array,
    groups: Array,
    mass: Array,
    domains: Sequence[Domain],
    terms: Sequence[Term],
    budget: Budget,
    rho: float,
) -> list[Array]:
    """For each column, the shares of its levels in each group. One look serves all columns.

    `levels` and `groups` describe the private rows. `mass` is the noisy size of each group.
    """
    length = usual_length(terms)
    members = ShortRows(groups[:, None] == np.arange(len(mass)))
    sums = budget.products(ShortRows(features(terms, levels) / length), members, rho) * length
    leans = sums / mass - sums.sum(axis=1, keepdims=True) / mass.sum()
    pulls = np.square(product_noise(rho) * length / mass) / USUAL_LEAN + LEAST_PULL
    return [
        _leaning(shares_of(domain.mass), term.table[:-1], lean, pulls)
        for domain, term, lean in zip(domains, terms, by_term(terms, leans), strict=True)
    ]


def _leaning(shares: Array, table: Array, leans: Array, pulls: Array) -> Array:
    """The shares nearest to `shares` at which the features' means move by `leans`."""
    variances, axes = np.linalg.eigh(table.T @ (table * shares[:, None]))
    slopes = axes @ (axes.T @ leans / (variances[:, None] + pulls))
    leaning = shares * np.maximum(1 + table @ slopes, LEAST_SHARE).T
    return np.asarray(leaning / leaning.sum(axis=1, keepdims=True))
