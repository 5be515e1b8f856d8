"""Everything that the attacks may look at: one line for each row in each round."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tabaudit.arrays import Array
from tabaudit.data.geometry import strata
from tabaudit.data.splits import Block
from tabaudit.data.table import Table
from tabaudit.stats.verdict import levels_up_to

FOLDS = 5
ROWS_VERBATIM = "not needed: the context holds the rows verbatim"
Signals = dict[str, dict[str, Array]]
"""By access level, then by name."""


class NotApplicable(Exception):
    """The attack has nothing to work on here. The text says why."""


@dataclass(frozen=True)
class Attack:
    name: str
    access: str
    score: Callable[["Evidence"], Array]
    """One score for each line."""
    description: str
    needs_references: bool = False

    def run(self, evidence: "Evidence") -> Array:
        """NaN on the lines that lack the references it needs."""
        scores = self.score(evidence.with_references if self.needs_references else evidence)
        return np.pad(scores, (0, len(evidence.row) - len(scores)), constant_values=np.nan)


@dataclass(frozen=True)
class Reference:
    """For each line, how the same row scored in the other tosses, inside and outside."""

    inside: Array
    outside: Array
    inside_spread: Array
    outside_spread: Array


@dataclass(frozen=True)
class Evidence:
    """Lines run block by block, and within a block round by round."""

    table: Table
    blocks: list[Block]
    signals: Signals
    seed: int
    one_target: bool
    """The target is one given context or model, which references may imitate only roughly."""
    score_references: bool
    _references: dict[str, Reference] = field(default_factory=dict, init=False)

    def _per_line(self, values: Callable[[Block], Array]) -> Array:
        parts = [
            np.broadcast_to(values(block), block.inside.shape).ravel() for block in self.blocks
        ]
        return np.concatenate(parts)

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
    def with_references(self) -> "Evidence":
        """The blocks that have references. They come first, so lines keep their numbers."""
        if not (blocks := [block for block in self.blocks if block.has_references]):
            raise NotApplicable("no reference models were fitted")
        count = sum(block.inside.size for block in blocks)
        signals = {
            level: {name: values[:count] for name, values in named.items()}
            for level, named in self.signals.items()
        }
        return replace(self, blocks=blocks, signals=signals)

    @cached_property
    def scored(self) -> Array:
        """The lines that figures are taken from. The rest only teach."""
        return np.asarray((self.toss == 0) | self.score_references)

    @cached_property
    def scored_lines(self) -> Array:
        return np.flatnonzero(self.scored)

    @cached_property
    def unit(self) -> Array:
        return np.asarray(self.table.unit[self.row])

    @cached_property
    def stratum(self) -> Array:
        return np.asarray(strata(self.table.y, self.table.task)[self.row])

    @cached_property
    def fold(self) -> Array:
        units = self.table.unit.max() + 1
        return np.asarray(
            np.random.default_rng([self.seed, 1]).permutation(units)[self.unit] % FOLDS
        )

    def visible(self, access: str) -> dict[str, Array]:
        levels = [self.signals.get(level, {}) for level in levels_up_to(access)]
        return {name: values for level in levels for name, values in level.items()}

    def signal(self, name: str, missing: str = "the model gives no such signal") -> Array:
        if name not in (signals := self.visible("context")):
            raise NotApplicable(missing)
        return signals[name]

    def reference(self, name: str) -> Reference:
        if name not in self._references:
            self._references[name] = self.reference_of(self.signal(name))
        return self._references[name]

    def reference_of(self, values: Array) -> Reference:
        """Only for evidence in which every block has references."""
        result, start = np.empty((4, len(values)), dtype=np.float32), 0
        for block in self.blocks:
            lines = slice(start, start := start + block.inside.size)
            # Leaving out the whole toss keeps the counts of insides and outsides equal.
            usable = (block.toss[:, None] != block.toss) & (
                (block.toss > 0) | (not self.one_target)
            )
            by_round = values[lines].reshape(block.inside.shape).astype(float)
            result[0::2, lines] = _mean_and_spread(by_round, usable, block.inside)
            result[1::2, lines] = _mean_and_spread(by_round, usable, ~block.inside)
        return Reference(*result)


def folds(fold: Array) -> Iterator[tuple[Array, Array]]:
    """Masks of the lines to learn on, and of the lines to score with what was learned.

    Each fold learns on the next two. No two folds learn on each other, which would correlate
    their errors and make the intervals too narrow.
    """
    for index in range(FOLDS):
        yield (fold == (index + 1) % FOLDS) | (fold == (index + 2) % FOLDS), fold == index


def _mean_and_spread(by_round: Array, usable: Array, side: Array) -> Array:
    count = usable @ side.astype(float)
    mean = usable @ (by_round * side) / count
    variance = np.maximum(usable @ (by_round**2 * side) / count - mean**2, 0)
    # Eight runs give a rough variance, so it leans on the typical row's.
    floor = 0.25 * np.median(variance) + 1e-6 * by_round.var() + 1e-18
    return np.stack([mean, np.sqrt(variance + floor)]).reshape(2, -1)


def share_of_outsiders_below(evidence: Evidence, values: Array, among: Array) -> Array:
    """Each value's rank among known non-members with the same `among` code."""
    ranks = np.full(len(values), np.nan)
    for known, lines in folds(evidence.fold):
        known &= ~evidence.member
        for code in np.unique(among[lines]):
            peers = np.sort(values[known & (among == code)])
            peers = peers if len(peers) >= 20 else np.sort(values[known])
            here = lines & (among == code)
            below = peers.searchsorted(values[here]) + peers.searchsorted(values[here], "right")
            ranks[here] = below / max(2 * len(peers), 1)
    # The value itself orders those beyond every peer.
    return np.asarray(ranks + 1e-6 * np.tanh(values / 20))
