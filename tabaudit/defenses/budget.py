"""Every way of looking at private rows. OpenDP draws the noise and prices each look.

Prices are in rho, the unit of zero-concentrated differential privacy, and they add up. Each method
bounds what one row can add to its answer, so a caller has one duty only: whatever it passes for a
row must be computed from that row and from earlier answers, and from no other row.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from types import ModuleType
from typing import TYPE_CHECKING, cast

import numpy as np

from tabaudit.arrays import Array

if TYPE_CHECKING:
    from opendp.mod import Measurement

# Replacing one row moves two cells of a histogram by one each.
CELLS_MOVED = 2
HISTOGRAM_MOVE = math.sqrt(2) * (1 + 1e-12)
# Fractions are counted in whole steps of 1 / STEPS, so that sums over rows are exact.
STEPS = 2**12
# Replacing one row takes away one product of length at most 1, and adds another.
PRODUCT_MOVE = 2 * STEPS**2
# Covers the rounding of floats, so that a look never costs more than was offered for it.
MARGIN = 1 + 1e-6


class ShortRows:
    """A matrix in whole steps, with each row shortened to a length of at most 1."""

    def __init__(self, matrix: Array) -> None:
        matrix = np.where(np.isfinite(matrix), matrix, 0.0)
        lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
        self.steps = np.trunc(matrix * (STEPS / MARGIN / np.maximum(lengths, 1)))


class Budget:
    """What may still be learned of the rows, and the looks that spend it.

    Args:
        epsilon, delta: The guarantee for all looks together.
        searches: How often `common` will be called. The searches share one half of delta.

    >>> budget = Budget(epsilon=1, delta=1e-6, searches=1)
    >>> list(budget.common(["flu"] * 500 + ["rabies"], rho=budget.left))
    ['flu']
    """

    def __init__(self, epsilon: float, delta: float, searches: int = 0) -> None:
        self.left = _total_rho(epsilon, delta / 2 if searches else delta)
        self._searches_left = searches
        self._delta_per_search = delta / 2 / max(searches, 1)

    def counts(self, cell: Array, cells: int, rho: float) -> Array:
        """Noisy counts of the cell numbers 0 to cells - 1. Rows at -1 are counted nowhere."""
        mechanism = _gaussian(count_noise(rho))
        self._spend(mechanism.map(HISTOGRAM_MOVE))
        return np.array(mechanism(np.bincount(cell[cell >= 0], minlength=cells).tolist()), float)

    def common(self, keys: Iterable[str], rho: float) -> dict[str, int]:
        """The keys, one for each row, that are common enough to be named, with noisy counts."""
        if not self._searches_left:
            raise RuntimeError("The privacy budget is overspent.")
        self._searches_left -= 1
        scale = count_noise(rho)
        mechanism = _thresholded(scale, naming_threshold(scale, self._delta_per_search))
        self._spend(mechanism.map((CELLS_MOVED, HISTOGRAM_MOVE, 1.0))[0])
        return dict(sorted(mechanism(dict(Counter(keys))).items()))

    def products(self, first: ShortRows, second: ShortRows, rho: float) -> Array:
        """The noisy sum over rows of each column of `first` times each column of `second`."""
        mechanism = _gaussian(product_noise(rho) * STEPS**2)
        self._spend(mechanism.map(float(PRODUCT_MOVE)))
        sums = (first.steps.T @ second.steps).astype(np.int64)
        return np.reshape(mechanism(sums.ravel().tolist()), sums.shape) / STEPS**2

    def strongest_pair(
        self, answers: Array, pairs: Sequence[tuple[int, int]], values: Array, rho: float
    ) -> tuple[int, int]:
        """One of `pairs` of boolean columns, likely the one that best splits a column of `values`.

        A split's score is the sum of the values where the two answers agree, less the sum where
        they differ, without its sign. Values are cut to the range from -1 to 1, so replacing one
        row moves any score by at most 2.
        """
        signs = np.where(answers, 1.0, -1.0)
        steps = np.trunc(np.clip(np.nan_to_num(values), -1, 1) * STEPS)
        scores = np.abs([(signs.T * column) @ signs for column in steps.T]).max(axis=0)
        mechanism = _noisy_max(product_noise(rho) * STEPS)
        self._spend(mechanism.map(2 * STEPS))
        return pairs[int(mechanism([int(scores[pair]) for pair in pairs]))]

    def _spend(self, rho: float) -> None:
        if rho > self.left:
            raise RuntimeError("The privacy budget is overspent.")
        self.left -= rho


def count_noise(rho: float) -> float:
    """The standard deviation of the noise on a count that is bought for `rho`."""
    return MARGIN / math.sqrt(rho)


def product_noise(rho: float) -> float:
    """The scale of the noise on a sum of products, or on a pair's score."""
    return MARGIN * math.sqrt(2 / rho)


@lru_cache(maxsize=16)
def naming_threshold(scale: float, delta: float) -> int:
    """The noisy count from which a key is named. A lone row's key gets there with chance delta."""
    dp = _opendp()

    def within(threshold: int) -> bool:
        cost = _thresholded(scale, threshold).map((CELLS_MOVED, HISTOGRAM_MOVE, 1.0))
        return bool(cost[1] <= delta)

    # OpenDP prices the chance of exceeding the threshold, but also names a key that only meets it.
    return int(dp.binary_search(within, (1, 10**9), T=int)) + 1


def _opendp() -> ModuleType:
    """Imported late, since the command line must start quickly."""
    import opendp.prelude as dp

    dp.enable_features("contrib")
    return cast(ModuleType, dp)


@cache
def _total_rho(epsilon: float, delta: float) -> float:
    """The zero-concentrated budget that converts to (epsilon, delta)."""
    dp = _opendp()

    def within(scale: float) -> bool:
        return bool(dp.c.make_zCDP_to_approxDP(_gaussian(scale)).map(1.0).epsilon(delta) <= epsilon)

    return float(_gaussian(dp.binary_search(within, (1e-2, 1e6), T=float)).map(1.0))


@lru_cache(maxsize=16)
def _gaussian(scale: float) -> "Measurement":
    dp = _opendp()
    vectors = dp.vector_domain(dp.atom_domain(T="i64"))
    return dp.m.make_gaussian(vectors, dp.l2_distance(T=float), scale)


def _thresholded(scale: float, threshold: int) -> "Measurement":
    dp = _opendp()
    counts = dp.map_domain(dp.atom_domain(T=str), dp.atom_domain(T="i64"))
    distance = dp.l02inf_distance(dp.absolute_distance(T=float))
    return dp.m.make_gaussian_threshold(counts, distance, scale, threshold)


def _noisy_max(scale: float) -> "Measurement":
    dp = _opendp()
    vectors = dp.vector_domain(dp.atom_domain(T="i64"))
    distance = dp.linf_distance(T="i64")
    return dp.m.make_noisy_max(vectors, distance, dp.zero_concentrated_divergence(), scale)
