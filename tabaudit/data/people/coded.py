"""Columns in the one form in which rows are compared, whatever their type."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from tabaudit.arrays import Array, ColumnName
from tabaudit.data.encoding import as_numbers, is_quantity, is_time

# More columns add time and little evidence.
MOST_COLUMNS = 48
ROWS_TO_CHOOSE_BY = 20_000
# A column with the information of 20 or more equally likely values is fine; others are coarse.
FINE = 3.0
# With fewer values, 0 is a category like the others.
VALUES_OF_A_MEASUREMENT = 10
# Two random values of a quantity lie about 1 apart, and so do two different categories.
CATEGORY_DISTANCE = np.float32(1)


@dataclass(frozen=True)
class Pairs:
    """Pairs of rows, by position."""

    first: Array
    second: Array

    def __len__(self) -> int:
        return len(self.first)

    def take(self, chosen: Array) -> "Pairs":
        return Pairs(self.first[chosen], self.second[chosen])


@dataclass(frozen=True)
class Coded:
    name: ColumnName
    codes: Array
    """Equal for equal values. A quantity's codes rise with its value, and a gap comes last."""
    place: Array | None
    """For a quantity: its value on a common scale that draws outliers in."""
    blank: Array
    """Whether nothing was recorded: a gap, or 0 in a measurement."""
    is_time: bool = False

    @classmethod
    def of(cls, name: ColumnName, column: pd.Series) -> Self:
        if not is_quantity(column):
            hashes = pd.util.hash_pandas_object(column, index=False).to_numpy()
            return cls(name, dense(hashes), None, column.isna().to_numpy())
        values = as_numbers(column)
        exact = column.to_numpy() if column.dtype in (np.int64, np.uint64) else values
        codes, blank = dense(exact), np.isnan(values)
        if codes.max() >= VALUES_OF_A_MEASUREMENT:
            blank |= values == 0
        return cls(name, codes, _places(values), blank, is_time(column))

    @cached_property
    def shares(self) -> Array:
        """For each code, the share of rows that have it."""
        return np.asarray(np.bincount(self.codes) / len(self.codes))

    @cached_property
    def chance(self) -> float:
        """The chance that two random rows are equal here."""
        return float(np.square(self.shares).sum())

    @property
    def information(self) -> float:
        return -float(np.log(self.chance))

    def take(self, rows: Array) -> "Coded":
        place = None if self.place is None else self.place[rows]
        return Coded(self.name, self.codes[rows], place, self.blank[rows], self.is_time)

    def equal(self, pairs: Pairs) -> Array:
        return np.asarray(self.codes[pairs.first] == self.codes[pairs.second])

    def distance(self, pairs: Pairs) -> Array:
        if self.place is None:
            return np.asarray(CATEGORY_DISTANCE * ~self.equal(pairs))
        return np.asarray(np.abs(self.place[pairs.first] - self.place[pairs.second]))

    def agreement(self, pairs: Pairs) -> float:
        """How often the pairs are equal here: 0 is as often as by chance, and 1 is always."""
        chance = max(self.chance, self.chance_among(pairs))
        return float((self.equal(pairs).mean() - chance) / max(1 - chance, 1e-9))

    def chance_among(self, pairs: Pairs) -> float:
        """The chance that rows of two different pairs are equal, as when all have a gap here."""
        counts = np.unique(self.codes[pairs.first], return_counts=True)[1]
        return float((counts * (counts - 1)).sum() / max(len(pairs) * (len(pairs) - 1), 1))

    def nearness(self, pairs: Pairs) -> float:
        """How near the pairs lie here: 0 is as near as by chance, and 1 is equal."""
        if self.place is None:
            return self.agreement(pairs)
        return float(1 - self.distance(pairs).mean() / max(self._usual_distance, 1e-9))

    def correlation(self, pairs: Pairs) -> float:
        """Of the ranks of a quantity, between the two rows of each pair."""
        first, second = self.codes[pairs.first], self.codes[pairs.second]
        if np.ptp(first) == 0 or np.ptp(second) == 0:
            return 0.0
        return float(np.corrcoef(first, second)[0, 1])

    @cached_property
    def _usual_distance(self) -> float:
        rows = np.random.default_rng(0).integers(len(self.codes), size=(2, ROWS_TO_CHOOSE_BY))
        return float(self.distance(Pairs(*rows)).mean())


def dense(values: Array) -> Array:
    """Codes from 0, in the order of the values."""
    return np.asarray(np.unique(values, return_inverse=True)[1], dtype=np.int32)


def combined(first: Array, second: Array) -> Array:
    """Codes that are equal where both are."""
    return np.asarray(pd.factorize(first.astype(np.int64) * (int(second.max()) + 1) + second)[0])


def joint_codes(columns: Sequence[Coded]) -> Array:
    """Codes that are equal for rows that are equal in all the columns."""
    codes = np.zeros(len(columns[0].codes), dtype=int)
    for column in columns:
        codes = combined(codes, column.codes)
        if codes.max() == len(codes) - 1:
            break
    return codes


def pairs_within(groups: Array) -> Pairs:
    """Each row with the next one of its group. Rows of group -1 have none."""
    order = np.argsort(groups, kind="stable")
    neighbors = Pairs(order[:-1], order[1:])
    group = groups[neighbors.first]
    return neighbors.take((group == groups[neighbors.second]) & (group >= 0))


def telling_columns(X: pd.DataFrame, without: Collection[ColumnName] = ()) -> list[ColumnName]:
    """All columns, or on a wide table those that best tell rows apart."""
    sample = X.iloc[:: 1 + len(X) // ROWS_TO_CHOOSE_BY].drop(columns=list(without))
    if sample.shape[1] <= MOST_COLUMNS:
        return list(sample.columns)
    chance = {
        name: np.square(column.value_counts(normalize=True, dropna=False).to_numpy()).sum()
        for name, column in sample.items()
    }
    ranked = sorted(chance, key=chance.__getitem__)
    # What stays the same for a person repeats, and must not be crowded out by measurements.
    repeating = [name for name in ranked if chance[name] * len(sample) > 1.01]
    return list(dict.fromkeys([*repeating[: MOST_COLUMNS // 2], *ranked]))[:MOST_COLUMNS]


def _places(values: Array) -> Array:
    known = values[~np.isnan(values)]
    if len(known) == 0 or known.min() == known.max():
        return np.isnan(values).astype(np.float32)
    low, middle, high = np.quantile(known, [0.05, 0.5, 0.95])
    places = np.arcsinh((values - middle) / (high - low or known.max() - known.min()))
    places /= np.nanstd(places)
    return np.asarray(np.nan_to_num(places, nan=np.nanmin(places) - 1), dtype=np.float32)
