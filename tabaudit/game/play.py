"""The whole game: a round for each context, gathered into evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from statistics import median_low
from typing import TypeVar

import numpy as np

from tabaudit.arrays import Array
from tabaudit.execution.runner import Job, Runner
from tabaudit.game.attempts import Successes
from tabaudit.game.evidence import Evidence, by_level
from tabaudit.game.inspection import Copied
from tabaudit.game.lines import Lines
from tabaudit.game.records import Record, Remarks
from tabaudit.game.rounds import play_round
from tabaudit.game.setup import Place, Setup
from tabaudit.game.splits import Block
from tabaudit.results.figures import Utility
from tabaudit.stats.utility import classification_utility, regression_utility

Key = TypeVar("Key")


@dataclass(frozen=True)
class Played:
    game: "Game"
    evidence: Evidence
    outputs: Array
    """The predictions on the scored lines of non-members."""
    successes: Successes
    """One value for each line; NaN where nothing was tried."""
    remarks: Sequence[Remarks]
    """One for each fit. The first is a target's."""

    def failure_of(self, sensor: str) -> str | None:
        return next((one.failures[sensor] for one in self.remarks if sensor in one.failures), None)

    def excuse_of(self, name: str) -> str | None:
        """Why a sensor had nothing to read, if that was so in every round."""
        excuses = [remarks.excuses.get(name) for remarks in self.remarks]
        return excuses[0] if all(excuses) else None

    @property
    def copied(self) -> Copied | None:
        """In the context that shows most."""
        found = [remarks.copied for remarks in self.remarks if remarks.copied]
        return max(found, key=lambda c: c.exactly + c.nearly + c.identifying_values, default=None)

    @property
    def classes_in_context(self) -> int | None:
        """In the one real context, or else in a typical one. None for a regressor."""
        counted = self.remarks[:1] if self.evidence.lines.one_target else self.remarks
        counts = [remarks.classes_in_context for remarks in counted if remarks.classes_in_context]
        return median_low(counts) if counts else None

    @cached_property
    def utility(self) -> Utility:
        lines, table = self.evidence.lines, self.game.table
        unseen = lines.row[lines.scored & ~lines.member]
        outputs = self.outputs
        if lines.one_target:
            # A small holdout recurs in several blocks, and must count once.
            unseen, first = np.unique(unseen, return_index=True)
            outputs = outputs[first]
        if table.classes is None:
            return regression_utility(outputs, table.y[unseen])
        return classification_utility(outputs, np.searchsorted(table.classes, table.y[unseen]))


@dataclass(frozen=True)
class Game(Setup):
    def play(self, blocks: Sequence[Block], runner: Runner, label: str) -> Played:
        return Match(self, blocks, runner, label).whole(score_references=False)


@dataclass
class Match:
    """A game under way. Its targets can be played first, and are then not played again."""

    game: Game
    blocks: Sequence[Block]
    runner: Runner
    label: str
    may_pass: bool = False
    """If so, no target is taken from an earlier run: they are the proof of the references."""
    is_cheap: bool = False
    """If so, no model is fitted, and estimates of time leave these rounds out."""
    _records: dict[int, Record] = field(default_factory=dict)

    def targets(self, only: Block | None = None) -> Played:
        """Those of all blocks, or of one."""
        places = [place for place in self.game.places(self.blocks) if place.is_target]
        if only is not None:
            places = [place for place in places if place.block is only]
        chosen = self.blocks if only is None else [only]
        return self._played(places, [block.target_only() for block in chosen], False)

    def whole(self, score_references: bool) -> Played:
        played = self._played(self.game.places(self.blocks), self.blocks, score_references)
        self._records.clear()
        return played

    def _played(
        self, places: Sequence[Place], blocks: Sequence[Block], score_references: bool
    ) -> Played:
        self._play([place for place in places if place.number not in self._records])
        records = [self._records[place.number] for place in places]
        lines = Lines(self.game.table, blocks, self.game.seed, score_references)
        in_order = _in_block_order(records, blocks) if lines.one_target else records
        sizes = [len(record.outputs) for record in in_order]
        signals = _joined([record.signals for record in in_order], sizes)
        outputs = np.concatenate([record.outputs for record in in_order])
        return Played(
            self.game,
            Evidence(lines, by_level(signals)),
            outputs[lines.scored & ~lines.member],
            _joined([record.successes for record in in_order], sizes),
            [record.remarks for record in records],
        )

    def _play(self, places: Sequence[Place]) -> None:
        jobs = {
            place.number: Job(
                partial(self.game.round, place, self.blocks),
                0 if self.is_cheap else self.game.work(place, self.blocks),
            )
            for place in places
        }
        proofs = [place.number for place in places if place.is_target and self.may_pass]
        done = self.runner.run(self.label, self.game.key(self.blocks), play_round, jobs, proofs)
        self._records |= {number: Record.unpacked(arrays) for number, arrays in done.items()}


def _in_block_order(records: Sequence[Record], blocks: Sequence[Block]) -> list[Record]:
    target, references, ordered = records[0], iter(records[1:]), []
    for block in blocks:
        ordered.append(target.of_queries(block.pool))
        ordered += [next(references) for _ in block.toss[1:]]
    return ordered


def _joined(by_round: Sequence[dict[Key, Array]], sizes: Sequence[int]) -> dict[Key, Array]:
    """NaN in the rounds that lack a key. The rounds then hold views, so nothing is held twice."""
    ends, joined = np.cumsum(sizes), {}
    for key in dict.fromkeys(key for values in by_round for key in values):
        joined[key] = np.full(ends[-1], np.nan, np.float32)
        for values, size, end in zip(by_round, sizes, ends, strict=True):
            if key in values:
                joined[key][end - size : end] = values[key]
                values[key] = joined[key][end - size : end]
    return joined
