"""What sets each row apart from the rest of its table. No model and no seed plays a part."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata
from sklearn.neighbors import NearestNeighbors

from tabaudit.arrays import Array
from tabaudit.data.geometry import Geometry
from tabaudit.data.table import Table
from tabaudit.threats.exposure.rarity import Oddity, rare_values, surprise, unusual_pairs

# Quartiles leave enough people in each pair of bins to tell an empty one from chance.
BINS = 4
# Rows are compared with a sample of people, which keeps the time linear.
NEIGHBORS, MOST_LANDMARKS, ROWS_AT_ONCE = 15, 2000, 50_000


@dataclass(frozen=True)
class Traits:
    ranks: Array
    """(rows, columns + 1): each value's place in its column, from 0 to 1. The target is last."""
    rare_value: Oddity
    surprise: Array
    """Of all the row's values together."""
    unusual_pair: Oddity
    label_surprise: Array
    has_rare_label: Array
    distance: Array
    """The mean distance to the nearest other people."""
    nearest_distance: Array
    disagreement: Array
    """The share of those with another class, or the distance from their median target."""
    rows_of_person: Array

    @classmethod
    def of(cls, table: Table) -> "Traits":
        matrix, categorical = table.encoding.encode(table.X), table.encoding.categorical
        geometry = Geometry(matrix, categorical)
        rows_of_person = np.bincount(table.unit)[table.unit]
        weight, labels = 1 / rows_of_person, labels_as_numbers(table)
        rare_value, total_surprise = rare_values(matrix, categorical, weight)
        label_surprise, has_rare_label = surprise(labels, table.classes is not None, weight)
        distance, nearest_distance, disagreement = _among_neighbors(table, matrix, geometry)
        return cls(
            ranks=_ranks(matrix, geometry, labels),
            rare_value=rare_value,
            surprise=total_surprise,
            unusual_pair=unusual_pairs(geometry.bins(matrix, BINS), weight),
            label_surprise=label_surprise,
            has_rare_label=has_rare_label,
            distance=distance,
            nearest_distance=nearest_distance,
            disagreement=disagreement,
            rows_of_person=rows_of_person,
        )

    def features(self, rows: Array) -> Array:
        """All of it as numbers to learn from."""
        measures = [
            self.rare_value.strength,
            self.surprise,
            self.unusual_pair.strength,
            self.label_surprise,
            self.distance,
            self.nearest_distance,
            self.disagreement,
            self.rows_of_person,
        ]
        return np.column_stack([*(measure[rows] for measure in measures), self.ranks[rows]])


def labels_as_numbers(table: Table) -> Array:
    if table.classes is None:
        return table.y.astype(float)
    return np.searchsorted(table.classes, table.y).astype(float)


def _ranks(matrix: Array, geometry: Geometry, labels: Array) -> Array:
    """A missing value comes before all others."""
    ranks = np.empty((len(matrix), matrix.shape[1] + 1), dtype=np.float32)
    for index, values in enumerate(matrix.T):
        ranks[:, index] = np.where(np.isnan(values), 0, geometry.ranks(index, values))
    ranks[:, -1] = rankdata(labels) / len(labels)
    return ranks


def _among_neighbors(table: Table, matrix: Array, geometry: Geometry) -> Array:
    """(3, rows): the mean distance, the least distance, and the disagreement."""
    one_row_each = np.unique(table.unit, return_index=True)[1]
    landmarks = np.random.default_rng(0).permutation(one_row_each)[:MOST_LANDMARKS]
    search = NearestNeighbors(n_neighbors=NEIGHBORS + 1).fit(geometry.points(matrix[landmarks]))
    labels, found = labels_as_numbers(table), np.empty((3, len(table)))
    for start in range(0, len(table), ROWS_AT_ONCE):
        part = slice(start, start + ROWS_AT_ONCE)
        distances, nearest = search.kneighbors(geometry.points(matrix[part]))
        is_own = table.unit[landmarks[nearest]] == table.unit[part, None]
        others = is_own.argsort(1, kind="stable")[:, :NEIGHBORS]
        distances = np.take_along_axis(distances, others, 1)
        their_labels = labels[landmarks[np.take_along_axis(nearest, others, 1)]]
        if table.classes is None:
            disagreement = np.abs(np.median(their_labels, 1) - labels[part])
        else:
            disagreement = (their_labels != labels[part, None]).mean(1)
        found[:, part] = distances.mean(1), distances[:, 0], disagreement
    return found
