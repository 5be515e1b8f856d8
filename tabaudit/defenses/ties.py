"""Columns that go together so closely that one is best drawn given the other."""

import numpy as np

from tabaudit.arrays import Array
from tabaudit.defenses.levels import Levels

# A column is drawn given another that explains this much of it (Goodman and Kruskal's tau).
STRONG_TIE = 0.2
# The work grows with the rows and with the square of the levels, so both are bounded.
MOST_ROWS, MOST_LEVELS = 3000, 100


def drawing_order(levels: list[Levels]) -> dict[int, int | None]:
    """Each column's parent, if it has one, with parents first. The rows must be in random order.

    As Chow and Liu do, each step takes the column that a placed one explains best. A copula could
    not hold such ties: categories have no order, and some pairs of values never occur.
    """
    ties = _strong_ties(levels)
    has_ranges = np.array([column.has_ranges for column in levels])
    parents: dict[int, int | None] = {}
    waiting = list(range(len(levels)))
    while waiting:
        placed = list(parents)
        reach = ties[np.ix_(placed, waiting)]
        if reach.any():
            source, target = np.unravel_index(reach.argmax(), reach.shape)
            parents[waiting.pop(target)] = placed[source]
        else:
            # Categories come before quantities, and among them, those that explain most.
            explains = ties[np.ix_(waiting, waiting)].sum(1)
            parents[waiting.pop(np.lexsort((-explains, has_ranges[waiting]))[0])] = None
    return parents


def _strong_ties(levels: list[Levels]) -> Array:
    """How much of each column (across) each other one (down) explains; 0 where that is little."""
    ties = np.zeros((len(levels), len(levels)))
    codes = [np.unique(column.of_row[:MOST_ROWS], return_inverse=True)[1] for column in levels]
    usable = [index for index, code in enumerate(codes) if 0 < code.max() < MOST_LEVELS]
    if len(usable) < 2:
        return ties
    sizes = np.array([codes[index].max() + 1 for index in usable])
    starts = sizes.cumsum() - sizes
    flags = np.hstack(
        [np.eye(size, dtype=np.float32)[codes[i]] for i, size in zip(usable, sizes, strict=True)]
    )
    joint, shares = flags.T @ flags / len(flags), flags.mean(0)
    hits = np.add.reduceat(np.add.reduceat(joint**2 / shares[:, None], starts), starts, axis=1)
    blind_hits = np.add.reduceat(shares**2, starts)
    by_chance = (sizes[:, None] - 1) / (len(flags) - 1)
    tau = (hits - blind_hits) / (1 - blind_hits) - by_chance
    ties[np.ix_(usable, usable)] = np.where(tau >= STRONG_TIE, tau, 0)
    np.fill_diagonal(ties, 0)
    return ties
