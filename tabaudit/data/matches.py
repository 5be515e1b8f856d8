"""Which real row a row matches, and how improbable that match is, in bits.

A match of b bits happens to about one in 2**b pairs of unrelated rows. Real rows are matched
against other people's real rows in the same way, which shows what chance does in this table.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from tabaudit.arrays import Array

# Pairs of rows that are looked at to learn which column predicts which.
PAIRS_FOR_PARENTS = 300
# A quantity with fewer values than this is a code: it is equal or not, but never close.
FINE_VALUES = 20
# A search tree stops being fast beyond about ten columns.
SEARCH_COLUMNS = 10
# Enough neighbors to see past a few rows of one person.
NEIGHBORS = 6
# The closeness of two numbers is picked after seeing them, which alone gives 1.4 bits on average.
HINDSIGHT_BITS = 2.0
# A code that moved by less than this share of its column's spread was only jittered.
JITTER = 0.1
# A close row is no match unless the next person is at least this many times as far.
# At 1.5, strangers in three of the benchmark tables were taken for copies.
CLEAR_LEAD = 3.0
# Closeness is estimated more roughly than equality; strangers reached this much too high.
ROUGHNESS_BITS = 4.0


@dataclass(frozen=True)
class Matches:
    """For each row, its most improbable match with a real row of another person."""

    partner: Array
    """The real row's position, or -1."""
    bits: Array
    """0 where there is no match."""
    alone: Array
    """Whether just one person has a row that matches in this way."""

    def without(self, rows: Array) -> "Matches":
        """As if the rows of this mask matched nothing."""
        return Matches(
            np.where(rows, -1, self.partner), np.where(rows, 0, self.bits), self.alone & ~rows
        )


class Comparison:
    """Real rows followed by released rows, as one matrix in which NaN is a value like any other.

    `person` has a code from 0 for each real row, and `is_quantity` a flag for each column.
    """

    def __init__(self, real: Array, released: Array, person: Array, is_quantity: Array) -> None:
        self.values = np.vstack([real, released])
        self.real_count, self.is_quantity = len(real), is_quantity
        self.person = np.concatenate([person, np.full(len(released), -1)])
        # Single precision is what survives any file or library.
        with np.errstate(over="ignore"):
            columns = self.values.T.astype(np.float32) + 0
        self.codes = np.array([pd.factorize(c, use_na_sentinel=False)[0] for c in columns])
        salt = np.arange(len(columns), dtype=np.int64)[:, None] << 32
        self.cell_hashes = pd.util.hash_array((self.codes + salt).ravel()).reshape(self.codes.shape)
        self.row_hashes = self.cell_hashes.sum(0)

    @cached_property
    def sample(self) -> Array:
        """One row of each person, without repeats: copies must not make a value look common."""
        first = np.unique(self.person[: self.real_count], return_index=True)[1]
        return np.asarray(first[np.unique(self.row_hashes[first], return_index=True)[1]])

    @cached_property
    def owner(self) -> Array:
        """Like `person`, but equal real rows have one owner: they are not near each other."""
        _, first, same = np.unique(
            self.row_hashes[: self.real_count], return_index=True, return_inverse=True
        )
        return np.concatenate([self.person[first][same], self.person[self.real_count :]])

    @cached_property
    def cell_bits(self) -> Array:
        """(columns, rows): how rare each cell is, given the column that predicts it best."""
        bits = np.empty(self.codes.shape)
        for index, parent in enumerate(_parents(self.codes[:, self.sample])):
            codes = self.codes[index]
            chance = _frequency(codes, self.sample)
            if parent >= 0:
                given = self.codes[parent]
                both = pd.factorize(given * (codes.max() + 1) + codes)[0]
                together = _holders(both, self.sample) - 1
                chance = np.maximum(chance, together / np.maximum(_holders(given, self.sample), 1))
            bits[index] = -np.log2(chance)
        return bits

    @cached_property
    def row_bits(self) -> Array:
        return np.asarray(self.cell_bits.sum(0))

    def exact(self) -> Matches:
        """Rows that are equal in every column."""
        partner, alone = self._partners(self.row_hashes, self.person)
        return Matches(partner, np.where(partner >= 0, self.row_bits, 0), alone)

    def but_for_one(self) -> Matches:
        """Rows that are equal in all columns but at most one."""
        partner, bits = np.full(len(self.person), -1), np.zeros(len(self.person))
        alone = np.zeros(len(self.person), dtype=bool)
        for hashes, left_out in zip(self.cell_hashes, self.cell_bits, strict=True):
            found, only = self._partners(self.row_hashes - hashes, self.owner)
            rest = self.row_bits - left_out
            better = (found >= 0) & (rest > bits)
            partner[better], bits[better], alone[better] = found[better], rest[better], only[better]
        return Matches(partner, bits, alone)

    def close(self) -> Matches:
        """Rows whose numbers were jittered or rounded, with at most one code changed."""
        real = self.values[: self.real_count]
        levels = self.codes[:, : self.real_count].max(1) + 1
        fine = self.is_quantity & (levels >= FINE_VALUES)
        if not fine.any():
            nobody = np.full(len(self.person), -1)
            return Matches(nobody, np.zeros(len(nobody)), nobody >= 0)
        spread = pd.DataFrame(real).std().fillna(0).to_numpy()
        finest = np.argsort(-levels * fine, kind="stable")[: min(fine.sum(), SEARCH_COLUMNS)]
        centered = self.values[:, finest] - np.nanmean(real[:, finest], axis=0)
        partner, lead_bits = self._nearest(np.nan_to_num(centered / spread[finest]))

        rows = np.flatnonzero(partner >= 0)
        equal = self.codes[:, rows] == self.codes[:, partner[rows]]
        gaps = np.abs(self.values[rows] - self.values[partner[rows]]).T
        equal |= (self.is_quantity & ~fine)[:, None] & (gaps <= JITTER * spread[:, None])
        cell_bits = self.cell_bits[:, partner[rows]]
        for index in np.flatnonzero(fine):
            closeness = _closeness_bits(real[:, index], self.values[rows, index], gaps[index])
            moved = ~equal[index]
            cell_bits[index, moved] = np.minimum(cell_bits[index], closeness)[moved]
        # Cells overrate correlated numbers, and distances overrate a grid. Both must agree.
        bits = np.zeros(len(partner))
        bits[rows] = np.minimum(cell_bits[fine].sum(0), lead_bits[rows])
        bits[rows] += np.where(equal, cell_bits, 0)[~fine].sum(0)
        bits = np.maximum(bits - ROUGHNESS_BITS, 0)
        bits[rows[(~equal[~fine]).sum(0) > 1]] = 0
        return Matches(np.where(bits > 0, partner, -1), bits, bits > 0)

    def _partners(self, keys: Array, person: Array) -> tuple[Array, Array]:
        """For each row, another person's real row with its key, and whether no third has one."""
        group = pd.factorize(keys)[0]
        left = np.arange(self.real_count)
        holders = np.full((3, group.max() + 1), -1)
        # Three different people for each key are enough, since one may be the row's own.
        for holder in holders:
            holder[group[left]] = left
            left = left[person[left] != person[holder[group[left]]]]
        first, second, third = holders[:, group]
        own_is_first = (first >= 0) & (person[first] == person)
        own_is_second = (second >= 0) & (person[second] == person)
        partner = np.where(own_is_first, second, first)
        another = np.where(own_is_first | own_is_second, third, second)
        return partner, (partner >= 0) & (another < 0)

    def _nearest(self, points: Array) -> tuple[Array, Array]:
        """Each row's nearest other person, and the bits in how much farther the next one is."""
        distinct = np.unique(self.row_hashes[: self.real_count], return_index=True)[1]
        ranks = list(range(1, min(NEIGHBORS, len(distinct)) + 1))
        distance, found = KDTree(points[distinct]).query(points, ranks, eps=1)
        found, line = distinct[found], np.arange(len(points))
        usable = self.owner[found] != self.owner[:, None]
        first = usable.argmax(1)
        partner = np.where(usable.any(1), found[line, first], -1)
        usable &= self.owner[found] != self.owner[partner][:, None]
        # Where all neighbors are one person's, the next person is at least as far as the last.
        second = np.where(usable.any(1), usable.argmax(1), -1)
        tiny = np.finfo(np.float32).eps
        lead = np.log((distance[line, second] + tiny) / (distance[line, first] + tiny))
        # By chance, a lead of x has probability x**-dimension (Facco et al. 2017, "TwoNN").
        usual_lead = max(float(np.median(lead[: self.real_count])), tiny)
        dimension = np.clip(np.log(2) / usual_lead, 1, points.shape[1])
        bits = dimension * lead / np.log(2) + np.log2(len(distinct))
        return np.where(lead >= np.log(CLEAR_LEAD), partner, -1), bits


def _holders(codes: Array, sample: Array) -> Array:
    """For each row, how many rows of the sample have its code."""
    return np.asarray(np.bincount(codes[sample], minlength=codes.max() + 1)[codes])


def _frequency(codes: Array, sample: Array) -> Array:
    """The chance that one more person has each row's value."""
    counts = np.bincount(codes[sample])
    # Good and Turing's estimate for a value seen once, as if one more pair had been seen.
    seen_once = min(1.0, 2 * (np.sum(counts == 2) + 1) / max(np.sum(counts == 1), 1))
    return np.asarray(np.maximum(_holders(codes, sample) - 1, seen_once) / len(sample))


def _parents(codes: Array) -> Array:
    """For each column, the earlier one whose equality most often brings its own; else -1."""
    parent, best = np.full(len(codes), -1), np.zeros(len(codes))
    rows = np.ascontiguousarray(codes.T, dtype=np.int32)
    for index, column in enumerate(codes):
        order = np.argsort(column, kind="stable")
        pairs = np.flatnonzero(np.diff(column[order]) == 0)
        pairs = pairs[:: 1 + len(pairs) // PAIRS_FOR_PARENTS]
        later = rows[:, index + 1 :]
        agreement = (later[order[pairs]] == later[order[pairs + 1]]).sum(0) / (len(pairs) + 1)
        better = index + 1 + np.flatnonzero(agreement > best[index + 1 :])
        parent[better], best[better] = index, agreement[better - index - 1]
    return parent


def _closeness_bits(real: Array, values: Array, gaps: Array) -> Array:
    """How rare it is for a real number to lie within each gap of each value."""
    ordered = np.sort(real[~np.isnan(real)])
    reach = gaps * (1 + 1e-9)
    within = ordered.searchsorted(values + reach, "right") - ordered.searchsorted(values - reach)
    # A count can't go below one row. The spacing of the numbers around it can.
    place = ordered.searchsorted(values)
    low, high = ordered.take([place - NEIGHBORS, place + NEIGHBORS - 1], mode="clip")
    with np.errstate(divide="ignore", invalid="ignore"):
        expected = np.fmin(1, 4 * NEIGHBORS * gaps / (high - low))
        bits = np.log2(len(ordered) / np.where(within > 1, within, expected)) - HINDSIGHT_BITS
    return np.where(np.isnan(gaps), 0, np.maximum(bits, 0))
