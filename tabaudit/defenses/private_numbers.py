"""Where the numbers of a column lie, found by zooming in from a grid that owes nothing to them.

The search counts in ticks. A tick is the column's last decimal, so a cell that is one tick wide
holds a single value.
"""

import math
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from tabaudit.arrays import Array
from tabaudit.data.encoding import as_numbers, is_time
from tabaudit.defenses.budget import Budget, count_noise
from tabaudit.defenses.private_categories import CERTAIN_GAPS

# More levels would each hold too few rows to be told from the noise.
LEVELS = 16
# The precisions that are told apart. The last stands for all finer ones.
DECIMALS = np.array([0, 1, 2, 3, 4, 9])
# A value this close to a decimal is that decimal, even after it was stored in 32 bits.
SAME_NUMBER = 1e-7
# The precision is a plain majority, so it needs only this share of a look.
PRECISION_PRICE = 0.25
# The first grid reaches this far from zero. For dates, that is from 1790 to 2149.
LARGEST_NUMBER, LARGEST_TIME = 2.0**48, 2.0**16
# Three zooms into 16 parts find one year among 4,096.
ZOOMS, MOST_PARTS = 3, 16
# A cell is split while it holds more than this share of the rows.
CROWDED = 0.2
# The rest are in standard deviations of the noise. An empty cell passes the first once in 300,000
# tries. Beside a cell that passed, or within one, a mistake does little harm and less will do.
SURELY_FILLED, LIKELY_FILLED = 4.5, 2.5
# A cell is split into parts that can each expect this many rows.
ROWS_PER_PART = 5.0
# The most common precision needs less evidence than a finer one beside it.
COMMON_DECIMALS, FINER_DECIMALS = 3.0, 4.5

USUAL_LOOKS = PRECISION_PRICE + 2
MOST_LOOKS = PRECISION_PRICE + 1 + ZOOMS


class Cell(NamedTuple):
    """The ticks from `low` up to, but without, `high`, and the noisy number of rows there."""

    low: float
    high: float
    mass: float

    def edges(self, parts: int) -> Array:
        return np.unique(np.floor(np.linspace(self.low, self.high, parts + 1)))


@dataclass(frozen=True)
class Numbers:
    """Neighboring cells make up a level, and the last level stands for a missing value."""

    cells: list[Cell]
    decimals: int
    gaps: float

    @classmethod
    def found(
        cls, column: pd.Series, bounds: tuple[float, float] | None, budget: Budget, rho: float
    ) -> Self:
        """Takes up to MOST_LOOKS looks at `rho` each. `bounds` are public, if given."""
        values = as_numbers(column)
        decimals = _decimals(values, bounds, budget, rho * PRECISION_PRICE)
        if bounds is None:
            largest = LARGEST_TIME if is_time(column) else LARGEST_NUMBER
            edges = _octaves(largest * 10.0**decimals)
        else:
            edges = _between(bounds, decimals)
        last_tick = np.floor(np.nextafter(edges[-1], -np.inf))
        ticks = np.clip(_ticks(values, decimals), edges[0], last_tick)
        counts = budget.counts(_cell_of(ticks, edges), len(edges), rho)
        counts, gaps = counts[:-1], counts[-1]
        noise = count_noise(rho)
        if bounds is None:
            cells = _filled(edges, counts, noise) or [Cell(0, 1, 1)]
        else:
            cells = _cells(edges, np.maximum(counts - noise, 1))
        cells = _zoom(cells, ticks, budget, rho)
        return cls(_evened(cells), decimals, gaps if gaps > CERTAIN_GAPS * noise else 0)

    @property
    def mass(self) -> Array:
        """The noisy number of rows at each level."""
        return np.append(np.bincount(self._levels(), [cell.mass for cell in self.cells]), self.gaps)

    def moments(self) -> tuple[float, float]:
        """The mean and the standard deviation."""
        low, high, mass = np.transpose(self.cells)
        middle = (low + high - 1) / 2
        mean = np.average(middle, weights=mass)
        variance = np.average((middle - mean) ** 2 + (high - low) ** 2 / 12, weights=mass)
        return float(mean / 10**self.decimals), float(np.sqrt(variance) / 10**self.decimals)

    def locate(self, column: pd.Series) -> Array:
        """Each row's level, which is that of the nearest cell."""
        low, high, _ = np.transpose(self.cells)
        ticks = _ticks(as_numbers(column), self.decimals)
        levels = self._levels()
        nearest = np.searchsorted((high[:-1] - 1 + low[1:]) / 2, ticks)
        return np.where(np.isnan(ticks), levels[-1] + 1, levels[nearest])

    def draw(self, levels: Array, rng: np.random.Generator) -> Array:
        """A value for each of `levels`, from anywhere in that level's cells."""
        low, high, mass = np.transpose(self.cells)
        ticks, level_of_cell = np.full(len(levels), np.nan), self._levels()
        for level in np.unique(level_of_cell):
            weights = np.where(level_of_cell == level, mass, 0)
            chosen = rng.choice(len(mass), np.sum(levels == level), p=weights / weights.sum())
            ticks[levels == level] = np.floor(rng.uniform(low[chosen], high[chosen]))
        return self.tidy(ticks / 10.0**self.decimals)

    def tidy(self, values: Array) -> Array:
        """The values within the column's range, and at its precision."""
        tick = 10.0**-self.decimals
        low, high = self.cells[0].low * tick, (self.cells[-1].high - 1) * tick
        decimals = self.decimals
        if decimals == DECIMALS[-1]:
            # Two digits within the narrowest cell are more than the noisy counts can tell.
            widths = [cell.high - cell.low for cell in self.cells if cell.high - cell.low > 1]
            decimals -= max(0, math.floor(math.log10(min(widths, default=1))) - 2)
        return np.asarray(np.clip(values, low, high).round(decimals) + 0.0)

    def _levels(self) -> Array:
        """The level of each cell."""
        if len(self.cells) <= LEVELS:
            return np.arange(len(self.cells))
        # The square root keeps a dominant value, often zero, from taking every level.
        weight = np.sqrt([cell.mass for cell in self.cells])
        middle = (weight.cumsum() - weight / 2) / weight.sum()
        return np.unique(np.floor(middle * LEVELS), return_inverse=True)[1]


def _ticks(values: Array, decimals: int) -> Array:
    return np.asarray(np.round(np.clip(values, -LARGEST_NUMBER, LARGEST_NUMBER) * 10.0**decimals))


def _decimals_needed(values: Array) -> Array:
    """For each value, the first place in DECIMALS that can show it."""
    values = np.clip(values, -LARGEST_NUMBER, LARGEST_NUMBER)
    fits = np.array([np.isclose(values.round(d), values, SAME_NUMBER, 0) for d in DECIMALS])
    fits[-1] = True
    return np.asarray(fits.argmax(axis=0))


def _decimals(values: Array, bounds: tuple[float, float] | None, budget: Budget, rho: float) -> int:
    """The finest precision that many rows use, or that the public bounds do."""
    counts = budget.counts(_decimals_needed(values[~np.isnan(values)]), len(DECIMALS), rho)
    needed = np.where(counts == counts.max(), COMMON_DECIMALS, FINER_DECIMALS)
    used = np.flatnonzero(counts > needed * count_noise(rho))
    if bounds is None:
        return int(DECIMALS[used.max(initial=0)])
    # Without evidence for whole numbers, a range such as 0 to 1 must not shrink to its two ends.
    if not len(used):
        return int(DECIMALS[-1])
    return int(DECIMALS[max(used.max(), _decimals_needed(np.array(bounds)).max())])


def _octaves(largest: float) -> Array:
    """Edges for the ticks 0, 1, 2 to 3, 4 to 7 and so on, with both signs."""
    powers = 2.0 ** np.arange(math.floor(math.log2(largest)) + 1)
    return np.concatenate([1 - powers[::-1], powers])


def _between(bounds: tuple[float, float], decimals: int) -> Array:
    low, high = _ticks(np.array(bounds), decimals)
    return Cell(low, np.ceil(np.nextafter(high, np.inf)), 0).edges(MOST_PARTS)


def _cell_of(ticks: Array, edges: Array) -> Array:
    """Missing values come after the last cell."""
    return np.asarray(np.searchsorted(edges, ticks, "right") - 1)


def _cells(edges: Array, counts: Array) -> list[Cell]:
    return [Cell(*cell) for cell in zip(edges[:-1], edges[1:], counts, strict=True)]


def _filled(edges: Array, counts: Array, noise: float) -> list[Cell]:
    """The runs of cells that likely hold rows, and of which one surely does."""
    likely, sure = counts > LIKELY_FILLED * noise, counts > SURELY_FILLED * noise
    negative = edges[:-1] < 0
    # Most columns can't be negative, so values below zero need evidence of their own.
    if not np.any(sure & negative):
        likely &= ~negative
    run = np.cumsum(~likely)
    kept = likely & np.isin(run, run[sure])
    return list(compress(_cells(edges, counts), kept))


def _zoom(cells: list[Cell], ticks: Array, budget: Budget, rho: float) -> list[Cell]:
    """While some cell is crowded, one more look splits every cell that has the rows for it."""
    noise = count_noise(rho)
    for _ in range(ZOOMS):
        splits = [cell.edges(_parts(cell, noise)) for cell in cells]
        crowd = CROWDED * sum(cell.mass for cell in cells)
        if not any(c.mass > crowd and len(s) > 2 for c, s in zip(cells, splits, strict=True)):
            break
        edges = np.unique(np.concatenate(splits))
        counts = budget.counts(_cell_of(ticks, edges), len(edges), rho)
        finer = []
        for cell, split in zip(cells, splits, strict=True):
            parts = _cells(split, counts[np.searchsorted(edges, split[:-1])])
            finer += [part for part in parts if part.mass > LIKELY_FILLED * noise] or [cell]
        cells = finer
    return cells


def _parts(cell: Cell, noise: float) -> int:
    return int(np.clip(cell.mass / (ROWS_PER_PART * noise), 1, MOST_PARTS))


def _evened(cells: list[Cell]) -> list[Cell]:
    """Splits large cells without a look, as if their rows were spread evenly."""
    total = sum(cell.mass for cell in cells)
    parts = []
    for cell in cells:
        edges = cell.edges(math.ceil(LEVELS * cell.mass / total))
        parts += _cells(edges, cell.mass * np.diff(edges) / np.ptp(edges))
    return parts
