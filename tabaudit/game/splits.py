"""Which rows go into which context.

The table is cut into blocks. In a block, units are paired, and a coin for each pair decides which
one enters the context; the next round swaps them. Further tosses give the reference contexts.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from tabaudit.arrays import Array
from tabaudit.data.table import Table

REFERENCE_TOSSES = 8
MAX_REFERENCE_BLOCKS = 5


@dataclass(frozen=True)
class Block:
    pool: Array
    """The rows that are sent as queries in every round."""
    pair: Array
    """For each pool row, the pair that its unit belongs to."""
    inside: Array
    """(rounds, pool): whether the row is in that round's context."""
    toss: Array
    """For each round, the toss that decided it. Toss 0 is the target; the rest are references."""
    filler: Array
    """Rows from outside the pool that bring each context to its size."""

    @property
    def has_references(self) -> bool:
        return bool(self.toss.any())

    def target_only(self) -> "Block":
        return replace(self, inside=self.inside[self.toss == 0], toss=self.toss[self.toss == 0])

    def context(self, round_index: int, size: int) -> Array:
        members = self.pool[self.inside[round_index]]
        return np.sort(np.concatenate([members, self.filler[: max(0, size - len(members))]]))


def rotating_blocks(
    table: Table, size: int, reference_units: int, rng: Generator, tosses: int = REFERENCE_TOSSES
) -> list[Block]:
    """Each row is in exactly one block, so it is a member once and a non-member once."""
    rank = rng.permutation(table.unit.max() + 1)[table.unit]
    order = np.argsort(rank, kind="stable")
    count = math.ceil((len(table) - 1) / (2 * min(size, len(table) - size)))
    starts = np.searchsorted(rank[order], rank[order][np.arange(count) * len(table) // count])
    edges = np.unique(np.append(starts, len(table)))
    blocks: list[Block] = []
    for start, stop in pairwise(edges):
        pool = order[start:stop]
        filler = order[(stop + np.arange(min(size, len(table) - len(pool)))) % len(table)]
        _, unit, rows = np.unique(rank[pool], return_inverse=True, return_counts=True)
        # Pairing units of like size keeps the contexts the same size.
        place = np.argsort(np.argsort(-rows, kind="stable"))[unit]
        own = 1 + tosses if _gets_references(reference_units, blocks) else 1
        inside = _toss(place // 2, place % 2 == 0, own, rng)
        blocks.append(Block(pool, place // 2, inside, np.arange(2 * own) // 2, filler))
        reference_units -= len(rows)
    return blocks


def holdout_blocks(table: Table, reference_units: int, rng: Generator) -> list[Block]:
    """Round 0 of each block is the one real context. The smaller side recurs to keep them even."""
    members = np.flatnonzero(~table.held_out)
    by_unit = np.argsort(table.unit, kind="stable")
    rows_of = np.split(by_unit, np.flatnonzero(np.diff(table.unit[by_unit])) + 1)
    sides = [rng.permutation(np.unique(table.unit[side])) for side in (members, table.held_out)]
    fewer, more = sorted(sides, key=len)
    blocks: list[Block] = []
    for places in np.array_split(np.arange(len(more)), math.ceil(len(more) / len(fewer))):
        units = np.concatenate([more[places], fewer[places % len(fewer)]])
        pool = np.concatenate([rows_of[unit] for unit in units])
        pair = np.repeat(np.tile(np.arange(len(places)), 2), [len(rows_of[u]) for u in units])
        member = ~table.held_out[pool]
        tosses = REFERENCE_TOSSES if _gets_references(reference_units, blocks) else 0
        inside = np.vstack([member, _toss(pair, member, tosses, rng)])
        filler = rng.permutation(np.setdiff1d(members, pool)) if tosses else members[:0]
        blocks.append(Block(pool, pair, inside, np.arange(1, 2 * tosses + 2) // 2, filler))
        reference_units -= len(places)
    return blocks


def block_around(table: Table, rows: Array, size: int, rounds: int, rng: Generator) -> Block:
    """A block that holds these rows. Each round gives every unit a coin of its own.

    Other units join them, so that contexts differ from each other as much as in the main game.
    """
    rank = rng.permutation(table.unit.max() + 1)[table.unit]
    rank[np.isin(table.unit, table.unit[rows])] = -1
    wanted = min(2 * min(size, len(table) - size), len(table) - 1)
    pool = np.flatnonzero(rank <= max(-1, np.sort(rank)[wanted] - 1))
    unit = np.unique(table.unit[pool], return_inverse=True)[1]
    inside = (rng.random((rounds, unit.max() + 1)) < 0.5)[:, unit]
    filler = rng.permutation(np.setdiff1d(np.arange(len(table)), pool))
    return Block(pool, unit, inside, np.arange(1, rounds + 1), filler)


def _gets_references(units_still_wanted: int, earlier: list[Block]) -> bool:
    return units_still_wanted > 0 and len(earlier) < MAX_REFERENCE_BLOCKS


def _toss(pair: Array, side: Array, tosses: int, rng: Generator) -> Array:
    inside = (rng.random((tosses, pair.max() + 1)) < 0.5)[:, pair] == side
    return np.stack([inside, ~inside], axis=1).reshape(2 * tosses, len(pair))


def reserve(table: Table, share: float, rng: Generator) -> Array:
    """A mask of whole units that hold about `share` of the rows."""
    rank = rng.permutation(table.unit.max() + 1)[table.unit]
    return np.asarray(rank < np.sort(rank)[int(share * len(table))])
