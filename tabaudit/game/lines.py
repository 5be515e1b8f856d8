"""The layout of a game's results: one line for each queried row in each round."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tabaudit.arrays import Array
from tabaudit.data.geometry import strata
from tabaudit.data.table import Table
from tabaudit.game.splits import Block

FOLDS = 5


@dataclass(frozen=True)
class Lines:
    """Lines run block by block, and within a block round by round."""

    table: Table
    blocks: Sequence[Block]
    seed: int
    score_references: bool
    """Whether each reference also serves as a target for the others."""

    def __len__(self) -> int:
        return sum(block.inside.size for block in self.blocks)

    @cached_property
    def one_target(self) -> bool:
        """The target is one given context or model, which references may imitate only roughly."""
        return bool(self.table.held_out.any())

    def by_block(self) -> Iterator[tuple[Block, slice]]:
        start = 0
        for block in self.blocks:
            yield block, slice(start, start + block.inside.size)
            start += block.inside.size

    def _per_line(self, values: Callable[[Block], Array]) -> Array:
        parts = [np.broadcast_to(values(block), block.inside.shape) for block in self.blocks]
        return np.concatenate([part.ravel() for part in parts])

    @cached_property
    def row(self) -> Array:
        return self._per_line(lambda block: block.pool)

    @cached_property
    def member(self) -> Array:
        return self._per_line(lambda block: block.inside)

    @cached_property
    def toss(self) -> Array:
        return self._per_line(lambda block: block.toss[:, None])

    @cached_property
    def round(self) -> Array:
        sizes = [len(block.pool) for block in self.blocks for _ in block.toss]
        return np.repeat(np.arange(len(sizes)), sizes)

    @cached_property
    def run(self) -> Array:
        """The two rounds of one toss in one block are one run; so is a single target."""
        return self.toss if self.one_target else self.round // 2

    @cached_property
    def with_references(self) -> "Lines":
        """The blocks that have references. They come first, so lines keep their numbers."""
        return replace(self, blocks=[block for block in self.blocks if block.has_references])

    @cached_property
    def scored(self) -> Array:
        """A mask of the lines that figures are taken from. The rest only teach."""
        return np.asarray((self.toss == 0) | self.score_references)

    @cached_property
    def scored_numbers(self) -> Array:
        return np.flatnonzero(self.scored)

    @cached_property
    def unit(self) -> Array:
        return np.asarray(self.table.unit[self.row])

    @cached_property
    def stratum(self) -> Array:
        return np.asarray(strata(self.table.y, self.table.task)[self.row])

    @cached_property
    def fold(self) -> Array:
        rank = np.random.default_rng([self.seed, 1]).permutation(self.table.unit.max() + 1)
        return np.asarray(rank[self.unit] % FOLDS)


def folds(fold: Array) -> Iterator[tuple[Array, Array]]:
    """Masks of the lines to learn on, and of the lines to score with what was learned.

    Each fold learns on the next two. No two folds learn on each other, which would correlate
    their errors and make the intervals too narrow.
    """
    for index in range(FOLDS):
        yield (fold == (index + 1) % FOLDS) | (fold == (index + 2) % FOLDS), fold == index
