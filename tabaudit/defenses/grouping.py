"""Groups of near rows, in O(n log n)."""

import numpy as np

from tabaudit.arrays import Array


def nearby_groups(points: Array, size: int, rng: np.random.Generator) -> list[Array]:
    """Groups of `size` to 2 * size - 1 points, or all of them if there are fewer.

    Directions and cuts are random, so that two runs on nearly the same rows share few groups.
    """
    waiting, groups = [np.arange(len(points))], []
    while waiting:
        rows = waiting.pop()
        parts = len(rows) // size
        if parts < 2:
            groups.append(rows)
            continue
        centred = points[rows] - points[rows].mean(0)
        # One power step from a random start leans towards the widest direction.
        direction = centred.T @ (centred @ (rng.standard_normal(len(rows), np.float32) @ centred))
        order = rows[np.argsort(centred @ direction + 1e-9 * rng.random(len(rows)))]
        cut = parts // 2 * size + rng.integers(len(rows) % size + 1)
        waiting += [order[:cut], order[cut:]]
    return groups


def groups_by_class(
    points: Array, label: Array, k: int, size: int, rng: np.random.Generator
) -> list[Array]:
    """Rows of a class smaller than k join the nearest group of another class. One must have k."""
    groups, strays = [], []
    for value in np.unique(label):
        rows = np.flatnonzero(label == value)
        if len(rows) >= k:
            groups += [rows[part] for part in nearby_groups(points[rows], size, rng)]
        else:
            strays += list(rows)
    centres = np.stack([points[group].mean(0) for group in groups])
    for row in strays:
        nearest = int(np.square(centres - points[row]).sum(1).argmin())
        groups[nearest] = np.append(groups[nearest], row)
    return groups
