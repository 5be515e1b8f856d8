"""Which columns say most about the target."""

import numpy as np

from tabaudit.arrays import Array
from tabaudit.data.geometry import Geometry


def most_relevant(points: Array, geometry: Geometry, stratum: Array, count: int) -> Array:
    """Greedy least squares: each step takes the column that best explains what is left."""
    inputs = (points - points.mean(0)).astype(float)
    target = np.eye(stratum.max() + 1)[stratum]
    target -= target.mean(0)
    gram, reach = inputs.T @ inputs, inputs.T @ target
    ridge, columns = 0.01 * len(points), geometry.column_of_axis
    # What an axis of pure noise would explain.
    chance = target.var(0).sum()
    chosen: list[int] = []
    for _ in range(count):
        room = np.diag(gram)
        gains = np.bincount(columns, (np.square(reach).sum(1) - chance * room) / (room + ridge))
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()))
        axes = np.flatnonzero(columns == chosen[-1])
        lean = np.linalg.solve(gram[np.ix_(axes, axes)] + ridge * np.eye(len(axes)), gram[axes]).T
        reach, gram = reach - lean @ reach[axes], gram - lean @ gram[axes]
    return np.sort(chosen)
