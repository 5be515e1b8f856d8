"""Signals from comparing each query with the rows that a defense released."""

import numpy as np
import pandas as pd
from scipy.linalg import cholesky, solve_triangular
from scipy.special import logsumexp
from sklearn.neighbors import NearestNeighbors

from tabaudit.arrays import Array, Task, flags_at
from tabaudit.data.encoding import Encoding
from tabaudit.data.geometry import MOST_LEVELS, Geometry, strata
from tabaudit.threats.membership import training

NEIGHBORS, BINS, RARE_COUNT = 10, 8, 5
# The length of a quantity's axis in `Geometry.points`.
RANK_SPAN = 2.5
# The share of the population that counts as right around a number.
WINDOWS = {"fine_marginals": 0.004, "marginals": 0.03}
# Columns with more than a few values also get their spread and raw size traced.
MOST_COLUMNS_WITH_EXTRAS, FEW_VALUES = 150, 3
# The population counts for this many rows in each of the release's histograms.
PRIOR_ROWS = 10
# Keeps directions in which the population hardly varies from dominating.
RIDGE = 0.05
# A distance below this is no distance.
NEAR = 1e-3


class Forms:
    """Rows with their target, in each form that the comparisons use."""

    def __init__(self, population: "Population", X: pd.DataFrame, y: Array) -> None:
        self.matrix = population.encode(X, y)
        self.stratum = population.stratum_of(y)
        self.points = population.geometry.points(self.matrix)
        self.bins = population.geometry.bins(self.matrix, BINS)


class Population:
    """What the attacker knows beforehand: rows like the members, but not who is one."""

    def __init__(self, X: pd.DataFrame, y: Array, task: Task) -> None:
        self.task, self.encoding = task, Encoding.of(X)
        stratum = strata(y, task)
        self.tops = pd.Series(y).groupby(stratum).max().to_numpy()
        numeric_target = np.zeros(int(task == "regression"), dtype=bool)
        self.geometry = Geometry(
            self.encode(X, y), np.append(self.encoding.categorical, numeric_target)
        )
        self.rows = rows = Forms(self, X, y)
        varied = [len(np.unique(known)) > FEW_VALUES for known in self.geometry.known]
        extras = np.flatnonzero(varied & ~self.geometry.categorical)
        self.extras = extras[:MOST_COLUMNS_WITH_EXTRAS]
        self.extra_range = np.nanquantile(
            rows.matrix[:, self.extras], [0.001, 0.999], axis=0
        ).reshape(2, -1)
        features = self._features(rows)
        self.means = self._stratum_means(features, rows.stratum)
        centred = features - self.means[rows.stratum]
        self.covariance = centred.T @ centred / len(centred)
        # How much each axis tells of each class, which is what a defense picks columns by.
        gaps = self.means[:, : rows.points.shape[1]] - rows.points.mean(0)
        self.telling = gaps / (rows.points.var(0) + 1e-3)
        self.bin_shares = self._bin_shares(rows, 1 / (MOST_LEVELS + 1))

    def encode(self, X: pd.DataFrame, y: Array) -> Array:
        matrix = self.encoding.encode(X)
        return np.c_[matrix, y.astype(float)] if self.task == "regression" else matrix

    def stratum_of(self, y: Array) -> Array:
        return np.minimum(np.searchsorted(self.tops, y), len(self.tops) - 1)

    def compare(
        self, X: pd.DataFrame, y: Array, release: tuple[pd.DataFrame, Array]
    ) -> dict[str, Array]:
        """Signals for the queries X, y from the released rows."""
        queries, released = Forms(self, X, y), Forms(self, *release)
        # A column with one released value says nothing, and would only add noise.
        live = np.array([len(np.unique(column)) > 1 for column in released.matrix.T])
        live |= not live.any()
        counts = np.bincount(released.stratum, minlength=len(self.tops))
        return {
            "rare_values": self._rare_values(queries, released),
            "class_count": np.log1p(counts)[queries.stratum],
            "column_choice": self._column_choice(queries, live),
            "likelihood": self._likelihood(queries, released, live),
            "pairs": _pairs(queries, released, live),
            "range": self._range(queries, released, live),
            **self._trained(queries, released, live),
            **self._marginals(queries, released, live),
            **self._distances(queries, released, live),
            **self._tracing(queries, released, live),
        }

    def _trained(self, queries: Forms, released: Forms, live: Array) -> dict[str, Array]:
        inputs = live[self.geometry.column_of_axis]
        if self.task == "classification":
            held, asked = released.points[:, inputs], queries.points[:, inputs]
            return training.confidence_in_classes(held, released.stratum, asked, queries.stratum)
        # A numeric target is the last column and the last axis. As an input it is blanked.
        held, asked = released.points.copy(), queries.points.copy()
        held[:, -1] = asked[:, -1] = 0
        return training.closeness_of_numbers(
            held[:, inputs], released.matrix[:, -1], asked[:, inputs], queries.matrix[:, -1]
        )

    def _range(self, queries: Forms, released: Forms, live: Array) -> Array:
        """An extreme member stretches a column, so fewer of their numbers lie beyond its ends."""
        numbers = live & ~self.geometry.categorical
        asked, held = queries.matrix[:, numbers], released.matrix[:, numbers]
        beyond = (asked < np.fmin.reduce(held)) | (asked > np.fmax.reduce(held))
        return np.asarray(-beyond.sum(1, dtype=float))

    def _rare_values(self, queries: Forms, released: Forms) -> Array:
        total = np.zeros(len(queries.matrix))
        for index, known in enumerate(self.geometry.known):
            values = queries.matrix[:, index]
            count = known.searchsorted(values, "right") - known.searchsorted(values)
            match = (count <= RARE_COUNT) & np.isin(values, released.matrix[:, index])
            total += match / np.maximum(count, 1)
        return total

    def _column_choice(self, queries: Forms, live: Array) -> Array:
        """How far the row, more than others of its class, speaks for the columns that vary."""
        usual = self.means[queries.stratum, : queries.points.shape[1]]
        support = (queries.points - usual) * self.telling[queries.stratum]
        return np.asarray(support[:, live[self.geometry.column_of_axis]].sum(1))

    def _bin_shares(self, rows: Forms, prior: Array | float) -> Array:
        counts = np.zeros((len(self.tops), rows.bins.shape[1], MOST_LEVELS + 1))
        np.add.at(counts, (rows.stratum[:, None], np.arange(rows.bins.shape[1]), rows.bins), 1)
        return np.asarray(
            (counts + PRIOR_ROWS * prior) / (counts.sum(2, keepdims=True) + PRIOR_ROWS)
        )

    def _likelihood(self, queries: Forms, released: Forms, live: Array) -> Array:
        ratio = np.log(self._bin_shares(released, self.bin_shares) / self.bin_shares)
        columns = np.flatnonzero(live)
        return np.asarray(ratio[queries.stratum[:, None], columns, queries.bins[:, columns]].sum(1))

    def _marginals(self, queries: Forms, released: Forms, live: Array) -> dict[str, Array]:
        """Is the release denser than the population right around each of the row's numbers?"""
        signals = {name: np.zeros(len(queries.matrix)) for name in WINDOWS}
        for index in self.extras[live[self.extras]]:
            known, values = self.geometry.known[index], queries.matrix[:, index]
            held = np.sort(released.matrix[:, index])
            rank = (known.searchsorted(values) + known.searchsorted(values, "right")) // 2
            for name, share in WINDOWS.items():
                reach = 1 + int(share * len(known) / 2)
                low, high = (known[(rank + r).clip(0, len(known) - 1)] for r in (-reach, reach))
                expected, found = (
                    side.searchsorted(high, "right") - side.searchsorted(low)
                    for side in (known, held)
                )
                ratio = found / len(held) * len(self.rows.matrix) / expected
                signals[name] += np.where(np.isnan(values), 0, np.log1p(ratio) - np.log(2))
        return signals

    def _distances(self, queries: Forms, released: Forms, live: Array) -> dict[str, Array]:
        axes = live[self.geometry.column_of_axis]
        asked, held = queries.points[:, axes], released.points[:, axes]
        anyone = _nearest(asked, held)
        same = np.tile(2 * anyone[:, -1:], NEIGHBORS)
        for stratum in np.intersect1d(queries.stratum, released.stratum):
            here = queries.stratum == stratum
            same[here] = _nearest(asked[here], held[released.stratum == stratum])
        bandwidth = np.sqrt(np.diag(self.covariance)[: len(axes)][axes].sum()) / 2 + 1e-6
        return {
            "distance": -np.log(same[:, 0] + NEAR),
            "distance_gap": np.log((same[:, 1:].mean(1) + NEAR) / (same[:, 0] + NEAR)),
            "distance_any_label": -np.log(anyone[:, 0] + NEAR),
            "density": logsumexp(-np.square(same / bandwidth), axis=1),
        }

    def _features(self, rows: Forms) -> Array:
        """Points, plus the spread and the raw size of each quantity: what averages preserve."""
        ranks = rows.points[:, np.searchsorted(self.geometry.column_of_axis, self.extras)]
        low, high = self.extra_range
        sizes = np.clip((rows.matrix[:, self.extras] - low) / (high - low + 1e-12), 0, 1)
        return np.hstack(
            [rows.points, np.square(ranks - RANK_SPAN / 2), RANK_SPAN * np.nan_to_num(sizes)],
            dtype=np.float32,
        )

    def _stratum_means(self, values: Array, stratum: Array) -> Array:
        belongs = (stratum == np.arange(len(self.tops))[:, None]).astype(np.float32)
        return np.asarray(belongs @ values / np.maximum(belongs.sum(1, keepdims=True), 1))

    def _tracing(self, queries: Forms, released: Forms, live: Array) -> dict[str, Array]:
        """Do the release's means and covariance lean towards the row? (Homer et al. 2008)"""
        axes = live[np.concatenate([self.geometry.column_of_axis, self.extras, self.extras])]
        covariance = self.covariance[np.ix_(axes, axes)].astype(float)
        ridge = RIDGE * np.diag(covariance).mean() + 1e-9
        factor = cholesky(covariance + ridge * np.eye(axes.sum()), lower=True)
        whitener = solve_triangular(factor, np.eye(len(factor)), lower=True).astype(np.float32)
        asked, held = (
            (self._features(rows) - self.means[rows.stratum])[:, axes] @ whitener.T
            for rows in (queries, released)
        )
        lean = self._stratum_means(held, released.stratum)
        held_centred = held - lean[released.stratum]
        stretch = held_centred.T @ held_centred / len(held) - whitener @ covariance @ whitener.T
        size = np.sqrt(np.square(asked).sum(1)) + 1e-6
        return {
            "tracing": (asked * lean[queries.stratum]).sum(1) / size,
            "tracing_any_label": asked @ held.mean(0) / size,
            "tracing_covariance": ((asked @ stretch.astype(np.float32)) * asked).sum(1) / size**2,
        }


def _pairs(queries: Forms, released: Forms, live: Array) -> Array:
    """How common the row's pairs of values are. A member can be why a rare pair is there at all."""
    bins = np.vstack([released.bins, queries.bins])[:, live]
    cells, place = np.unique(bins + (MOST_LEVELS + 1) * np.arange(live.sum()), return_inverse=True)
    flags = flags_at(place.reshape(bins.shape), len(cells))
    held, asked = np.split(flags, [len(released.bins)])
    # Half a row is added, so that a pair that never occurs has a logarithm.
    return np.asarray(((asked @ np.log(held.T @ held + 0.5)) * asked).sum(1))


def _nearest(asked: Array, held: Array) -> Array:
    search = NearestNeighbors(n_neighbors=min(NEIGHBORS, len(held)), algorithm="brute").fit(held)
    distances = search.kneighbors(asked)[0]
    return np.pad(distances, ((0, 0), (0, NEIGHBORS - distances.shape[1])), mode="edge")
