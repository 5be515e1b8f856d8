"""The whole game: a round for each context, gathered into evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import median_low

import joblib
import numpy as np

from tabaudit.arrays import Array, Rows
from tabaudit.data.table import Table
from tabaudit.execution.runner import Runner
from tabaudit.game.evidence import Evidence, by_level
from tabaudit.game.lines import Lines
from tabaudit.game.records import Record, Remarks
from tabaudit.game.rounds import Round, play_round
from tabaudit.game.signals import Briefing, Sensor, Signals
from tabaudit.game.splits import Block
from tabaudit.game.subject import Subject
from tabaudit.results.figures import Utility
from tabaudit.stats.utility import classification_utility, regression_utility
from tabaudit.version import __version__

POPULATION_ROWS = 10_000


@dataclass(frozen=True)
class Played:
    game: "Game"
    evidence: Evidence
    outputs: Array
    """The predictions on the scored lines of non-members."""
    remarks: Sequence[Remarks]
    """One for each fit. The first is a target's."""

    def excuse_of(self, sensor: type[Sensor]) -> str | None:
        """Why the sensor had nothing to read, if that was so in every round."""
        excuses = [remarks.excuses.get(sensor.name()) for remarks in self.remarks]
        return excuses[0] if all(excuses) else None

    @property
    def classes_in_context(self) -> int | None:
        """In the one real context, or else in a typical one. None for a regressor."""
        counted = self.remarks[:1] if self.evidence.lines.one_target else self.remarks
        counts = [remarks.classes_in_context for remarks in counted if remarks.classes_in_context]
        return median_low(counts) if counts else None

    @cached_property
    def utility(self) -> Utility:
        lines, table = self.evidence.lines, self.evidence.lines.table
        y = table.y[lines.row[lines.scored & ~lines.member]]
        if table.classes is None:
            return regression_utility(self.outputs.astype(float), y)
        return classification_utility(self.outputs.astype(float), np.searchsorted(table.classes, y))


@dataclass(frozen=True)
class Game:
    subject: Subject
    table: Table
    size: int
    """The rows in each context."""
    seed: int
    sensor_kinds: Sequence[type[Sensor]]

    def play(
        self, blocks: Sequence[Block], runner: Runner, label: str, score_references: bool = False
    ) -> Played:
        lines = Lines(self.table, blocks, self.seed, score_references)
        rounds = []
        if lines.one_target:
            # Its single fit answers for round 0 of every block.
            rounds.append(partial(self._given_round, blocks[0].has_references))
        for block in blocks:
            for index in range(1 if lines.one_target else 0, len(block.toss)):
                rounds.append(partial(self._drawn_round, block, index, len(rounds)))
        packed = runner.run(label, self._key(blocks), play_round, rounds)
        records = [Record.unpacked(arrays) for arrays in packed]
        in_order = _in_block_order(records, blocks) if lines.one_target else records
        outputs = np.concatenate([record.outputs for record in in_order])
        return Played(
            self,
            Evidence(lines, _joined_signals(in_order)),
            outputs[lines.scored & ~lines.member],
            [record.remarks for record in records],
        )

    @cached_property
    def _rows(self) -> Rows:
        return Rows(self.table.X, self.table.y)

    @cached_property
    def _sensors(self) -> list[Sensor]:
        sample = np.random.default_rng(self.seed).permutation(len(self.table))[:POPULATION_ROWS]
        briefing = Briefing(self._rows.take(sample), self.table.task, self.subject.rows_differ)
        return [kind(briefing) for kind in self.sensor_kinds]

    def _key(self, blocks: Sequence[Block]) -> str:
        """Names the rounds, so that finished ones can be kept."""
        plan = [(block.pool, block.inside) for block in blocks]
        sensors = [kind.name() for kind in self.sensor_kinds]
        setup = (self.subject.key, self.table.digest, plan, sensors, self.size, self.seed)
        return str(joblib.hash((__version__, setup)))

    def _given_round(self, with_variations: bool) -> Round:
        members, everyone = np.flatnonzero(~self.table.held_out), np.arange(len(self.table))
        return self._round(self.subject, members, everyone, with_variations, number=0)

    def _drawn_round(self, block: Block, index: int, number: int) -> Round:
        context = block.context(index, self.size)
        return self._round(self.subject.refitted, context, block.pool, block.has_references, number)

    def _round(
        self, subject: Subject, context: Array, queries: Array, with_variations: bool, number: int
    ) -> Round:
        state = np.random.SeedSequence([self.seed, number]).generate_state(1)[0]
        return Round(
            subject,
            self._rows.take(context),
            None if self.table.person is None else self.table.person[context],
            self._rows.take(queries),
            self.table.classes,
            self._sensors,
            with_variations,
            # Some libraries take only signed 32-bit seeds.
            seed=int(state >> 1),
        )


def _in_block_order(records: Sequence[Record], blocks: Sequence[Block]) -> list[Record]:
    target, references, ordered = records[0], iter(records[1:]), []
    for block in blocks:
        ordered.append(target.of_queries(block.pool))
        ordered += [next(references) for _ in block.toss[1:]]
    return ordered


def _joined_signals(records: Sequence[Record]) -> Signals:
    """Lower access levels first. The records are emptied on the way, to save memory."""
    every = dict.fromkeys(signal for record in records for signal in record.signals)
    joined = {}
    for signal in every:
        parts = [
            record.signals.pop(signal, np.full(len(record.outputs), np.nan, np.float32))
            for record in records
        ]
        joined[signal] = np.concatenate(parts)
    return by_level(joined)
