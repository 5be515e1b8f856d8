"""Rows like the members', for the climb to start from."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.special import xlogy

from tabaudit.arrays import Array
from tabaudit.threats.reconstruction.levels import Levels

POOL_ROWS = 2000
# Two levels that go together this often, such as a name and its code, are changed together.
PARTNER_SHARE = 0.9


def starting_pool(levels: Levels, known: Array, public: Array, rng: np.random.Generator) -> Array:
    """The public rows, and where they are too few, made-up ones. All are rows of levels."""
    public = public[:POOL_ROWS]
    if len(public) == POOL_ROWS:
        return public
    return np.vstack([public, _made_up(levels, known, POOL_ROWS - len(public), rng)])


def partners(levels: Levels, pool: Array) -> Array:
    """For each level, one of another column that nearly always comes with it, or else itself."""
    together = levels.together(pool)
    counts = np.diag(together)
    # The one added keeps rare levels from being partners by chance.
    share = together / (np.maximum(counts[:, None], counts) + 1)
    np.fill_diagonal(share, PARTNER_SHARE)
    # Levels that most rows have go together anyway.
    is_usual = counts > len(pool) / 2
    return np.where(is_usual, np.arange(len(levels)), share.argmax(1))


def _made_up(levels: Levels, known: Array, count: int, rng: np.random.Generator) -> Array:
    """Each column is drawn given one other (Chow and Liu, 1968).

    This takes no more knowledge than how often two values go together in the population.
    """
    dependence = _dependence(levels, known)
    tree = minimum_spanning_tree(1 + dependence.max() - dependence)
    order, parent_of = breadth_first_order(tree, 0, directed=False)
    rows = np.empty((count, levels.columns), dtype=int)
    rows[:, 0] = rng.choice(known[:, 0], count)
    for column in order[1:]:
        parent = parent_of[column]
        by_parent = known[np.argsort(known[:, parent], kind="stable")]
        first, last = (
            by_parent[:, parent].searchsorted(rows[:, parent], side) for side in ("left", "right")
        )
        rows[:, column] = by_parent[rng.integers(first, last), column]
    return rows


def _dependence(levels: Levels, known: Array) -> Array:
    """The mutual information of each two columns, less what chance alone would show."""
    joint = levels.together(known) / len(known)
    shares = np.diag(joint) + 1e-12
    terms = xlogy(joint, joint / np.outer(shares, shares))
    of_column = sparse.csr_array((np.ones(len(levels)), (levels.column, np.arange(len(levels)))))
    freedom = np.bincount(levels.column) - 1
    by_chance = np.outer(freedom, freedom) / (2 * len(known))
    return np.asarray(of_column @ terms @ of_column.T - by_chance)
