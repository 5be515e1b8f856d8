"""Which rows a model gives away most readily."""

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from tabaudit.arrays import Array, Task
from tabaudit.data.encoding import Encoding
from tabaudit.data.geometry import Geometry
from tabaudit.defenses.teacher import Examples, teach

FOLDS, NEIGHBORS = 3, 5
# Bounds the work of the teachers and of the search for neighbors.
MOST_KNOWN_ROWS = 5000
LEAF_SIZE = 10


def exposure(X: pd.DataFrame, y: Array, task: Task, rng: np.random.Generator) -> Array:
    """How far each row would move its own prediction, up to a common scale.

    That is its surprise, the error of a model that has not seen it, times its isolation, since a
    row with no near neighbor has the say on its own spot.
    """
    encoding = Encoding.of(X)
    matrix = encoding.encode(X)
    points = Geometry(matrix, encoding.categorical).points(matrix)
    fold, result = rng.permutation(len(y)) % FOLDS, np.zeros(len(y))
    for index in np.unique(fold):
        asked = np.flatnonzero(fold == index)
        known = rng.permutation(np.flatnonzero(fold != index))[:MOST_KNOWN_ROWS]
        examples = Examples(points[known], y[known], np.ones(len(known)), LEAF_SIZE)
        if task == "classification":
            classes, codes = np.unique(y[known], return_inverse=True)
            chances = teach(examples._replace(y=codes), points[asked], task, rng)
            surprise = 1 - (chances * (y[asked, None] == classes)).sum(1)
        else:
            surprise = np.abs(y[asked] - teach(examples, points[asked], task, rng))
        search = NearestNeighbors(n_neighbors=min(NEIGHBORS, len(known))).fit(points[known])
        result[asked] = surprise * search.kneighbors(points[asked])[0].mean(1)
    return result
