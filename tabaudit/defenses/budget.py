"""Noisy counts under one privacy budget. OpenDP draws the noise and does the accounting."""

import math
from functools import cache
from typing import Any

import numpy as np

from tabaudit.arrays import Array

# Replacing one row moves two cells of a histogram by one each.
CELLS_MOVED, L2_MOVE = 2, math.sqrt(2) * (1 + 1e-12)


def _opendp() -> Any:
    import opendp.prelude as dp

    dp.enable_features("contrib")
    return dp


def _gaussian(scale: float) -> Any:
    dp = _opendp()
    return dp.m.make_gaussian(
        dp.vector_domain(dp.atom_domain(T="i64")), dp.l2_distance(T=float), scale
    )


def _thresholded(scale: float, threshold: int) -> Any:
    dp = _opendp()
    domain = dp.map_domain(dp.atom_domain(T=str), dp.atom_domain(T="i64"))
    return dp.m.make_gaussian_threshold(
        domain, dp.l02inf_distance(dp.absolute_distance(T=float)), scale, threshold
    )


@cache
def _total_rho(epsilon: float, delta: float) -> float:
    """The zero-concentrated budget that converts to (epsilon, delta)."""
    dp = _opendp()

    def within(scale: float) -> bool:
        return bool(dp.c.make_zCDP_to_approxDP(_gaussian(scale)).map(1.0).epsilon(delta) <= epsilon)

    return float(_gaussian(dp.binary_search(within, (1e-2, 1e6), T=float)).map(1.0))


@cache
def _threshold(scale: float, delta: float) -> int:
    def within(threshold: int) -> bool:
        return bool(_thresholded(scale, threshold).map((CELLS_MOVED, L2_MOVE, 1.0))[1] <= delta)

    return int(_opendp().binary_search(within, (2, 10**8), T=int))


class Budget:
    """Shared evenly by `histograms` counts, of which `searches` are over unknown categories."""

    def __init__(self, epsilon: float, delta: float, histograms: int, searches: int) -> None:
        self.rho = _total_rho(epsilon, delta / 2 if searches else delta)
        self.scale = L2_MOVE * math.sqrt(histograms / (2 * self.rho)) * (1 + 1e-6)
        self._delta_for_search, self._searches = delta / 2 / max(searches, 1), searches

    def _spend(self, rho: float) -> None:
        self.rho -= rho
        if self.rho < 0 or self._searches < 0:
            raise RuntimeError("The privacy budget is overspent.")

    def counts(self, cell: Array, cells: int) -> Array:
        """Noisy counts of the cell numbers 0 to cells - 1. Rows at -1 are counted nowhere."""
        mechanism = _gaussian(self.scale)
        self._spend(mechanism.map(L2_MOVE))
        return np.array(mechanism(np.bincount(cell[cell >= 0], minlength=cells).tolist()), float)

    def common(self, counts: dict[str, int]) -> list[str]:
        """The keys that are common enough to be named."""
        mechanism = _thresholded(self.scale, _threshold(self.scale, self._delta_for_search))
        self._searches -= 1
        self._spend(mechanism.map((CELLS_MOVED, L2_MOVE, 1.0))[0])
        return sorted(mechanism(counts))
