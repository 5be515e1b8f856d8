"""What a row's key looks like, given its query. It is learned from likely pairs of the two."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.linalg import cholesky, eigh, solve_triangular
from sklearn.linear_model import Ridge

from tabaudit.arrays import Array

if TYPE_CHECKING:
    from tabaudit.models.embedding import AttentionSpace

# Some pairs are wrong, and a richer map would learn their errors. So a key is its query, scaled
# axis by axis, plus a strongly damped term in the label and the queries' main directions.
MAIN_DIRECTIONS = 32
RIDGE = 30.0
LABEL_WEIGHT = 3.0
# For the same reason the errors' covariance is mostly its diagonal, and no axis is taken as exact.
SHRINKAGE = 0.7
VARIANCE_FLOOR = 0.2
# The damping of the solved labels, as a share of the attention that a row usually gets.
LABEL_RIDGE = 0.003


@dataclass(frozen=True)
class KeyMap:
    """Into a space where a row's expected key misses its real one by as much along every axis."""

    of_query: Array
    of_label: Array
    of_key: Array

    @classmethod
    def learn(
        cls,
        queries: Array,
        labels: Array,
        keys: Array,
        directions: Array,
        jitter: Array | None = None,
    ) -> Self:
        """Rows of the first three arguments are paired.

        `jitter` is the covariance of changes in a query that say nothing about its cells.
        """
        slope = (queries * keys).sum(0) / (np.square(queries).sum(0) + 1e-9)
        inputs = np.hstack([queries @ directions, LABEL_WEIGHT * labels])
        rest = keys - slope * queries
        ridge = Ridge(RIDGE, fit_intercept=False).fit(inputs, rest)
        by_direction, by_label = np.split(ridge.coef_.T, [directions.shape[1]])
        of_key = _whitener(rest - ridge.predict(inputs), jitter)
        of_query = slope[:, None] * of_key + directions @ (by_direction @ of_key)
        return cls(of_query, LABEL_WEIGHT * by_label @ of_key, of_key)

    def expected(self, queries: Array, labels: Array) -> Array:
        return np.asarray(queries @ self.of_query + labels @ self.of_label)


def main_directions(queries: Array) -> Array:
    """(axes, directions), scaled so that the queries vary by one along each."""
    axes = queries.shape[1]
    largest = max(0, axes - MAIN_DIRECTIONS), axes - 1
    variances, directions = eigh(queries.T @ queries / len(queries), subset_by_index=largest)
    return np.asarray(directions / np.sqrt(np.abs(variances) + 1e-3 * variances.max() + 1e-9))


def unit_length(points: Array) -> Array:
    return np.asarray(points / (np.linalg.norm(points, axis=-1, keepdims=True) + 1e-9))


def solve_labels(space: "AttentionSpace", classes: Array) -> Array:
    """Each context row's label, as a weight for each class.

    An answer is about the mean of the labels, weighed by the last layer's attention. In the
    decoder of a TabPFN v3 classifier it is exactly that.
    """
    weights = space.last_layer
    outputs = space.first.seen.outputs(classes)[: len(weights)]
    usual = outputs.mean(0)
    ridge = Ridge(LABEL_RIDGE * np.square(weights).sum(0).mean(), fit_intercept=False)
    solved = ridge.fit(weights, outputs - usual).coef_.reshape(len(usual), -1)
    return np.asarray(solved.T + usual)


def _whitener(errors: Array, jitter: Array | None) -> Array:
    covariance = errors.T @ errors / len(errors)
    variances = np.diag(covariance)
    floored = variances + VARIANCE_FLOOR * variances.mean() + 1e-9
    covariance = (1 - SHRINKAGE) * covariance + SHRINKAGE * np.diag(floored)
    if jitter is not None:
        covariance += jitter * (variances.sum() / np.trace(jitter))
    factor = cholesky(covariance, lower=True)
    identity = np.eye(len(factor), dtype=factor.dtype)
    return np.asarray(solve_triangular(factor, identity, lower=True).T)
