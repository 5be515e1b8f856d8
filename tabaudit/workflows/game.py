"""The membership game: a round for each context, gathered into the attacks' evidence."""

import json
from dataclasses import dataclass, replace
from functools import partial

import joblib
import numpy as np

from tabaudit import __version__
from tabaudit.arrays import Array, Json
from tabaudit.attacks.evidence import Evidence, Signals
from tabaudit.attacks.neighborhood import contrast_signals
from tabaudit.attacks.released_rows import Population
from tabaudit.data.splits import Block
from tabaudit.data.table import Table
from tabaudit.workflows.rounds import Round, Rows, Subject, play_round
from tabaudit.workflows.runner import Arrays, Runner

POPULATION_ROWS = 10_000


@dataclass(frozen=True)
class Played:
    evidence: Evidence
    outputs: Array
    """The predictions on the scored lines of non-members."""
    achieved: Json
    context_rows: list[int]


def play(
    subject: Subject,
    table: Table,
    blocks: list[Block],
    size: int,
    seed: int,
    runner: Runner,
    *,
    score_references: bool,
    label: str,
) -> Played:
    one_target = bool(table.held_out.any())
    sample = np.random.default_rng(seed).permutation(len(table))[:POPULATION_ROWS]
    population = Population(*_rows(table, sample), table.task) if subject.rows_differ else None
    reference = replace(subject, fitted=None, release=None)
    target = subject if one_target else reference

    def make(number: int, block: Block | None, index: int) -> Round:
        context = np.flatnonzero(~table.held_out) if block is None else block.context(index, size)
        return Round(
            target if block is None else reference,
            _rows(table, context),
            None if table.person is None else table.person[context],
            _rows(table, np.arange(len(table)) if block is None else block.pool),
            table.classes,
            population,
            nudge=blocks[0].has_references if block is None else block.has_references,
            seed=int(np.random.SeedSequence([seed, number]).generate_state(1)[0] >> 1),
        )

    # With one target, its single fit answers for round 0 of every block.
    rounds: list[tuple[Block | None, int]] = [(None, 0)] * one_target
    rounds += [(block, index) for block in blocks for index in range(one_target, len(block.toss))]
    plan = [(block.pool, block.inside) for block in blocks]
    key = joblib.hash((__version__, subject.key, table.digest, plan, size, seed))
    results = runner.run(
        label, key, play_round, [partial(make, n, *where) for n, where in enumerate(rounds)]
    )
    achieved = json.loads(str(results[0]["achieved"]))
    context_rows = [int(result["context_rows"]) for result in results]
    in_order = _in_block_order(results, blocks) if one_target else results
    signals = _signals(in_order)
    signals["probabilities"] |= contrast_signals(
        table, blocks, signals["probabilities"]["confidence"]
    )
    evidence = Evidence(table, blocks, signals, seed, one_target, score_references)
    outputs = np.concatenate([result["outputs"] for result in in_order])
    return Played(evidence, outputs[evidence.scored & ~evidence.member], achieved, context_rows)


def _rows(table: Table, rows: Array) -> Rows:
    return table.X.iloc[rows].reset_index(drop=True), table.y[rows]


def _in_block_order(results: list[Arrays], blocks: list[Block]) -> list[Arrays]:
    target, references, ordered = results[0], iter(results[1:]), []
    for block in blocks:
        ordered.append({name: values[block.pool] for name, values in target.items() if values.ndim})
        ordered += [next(references) for _ in block.toss[1:]]
    return ordered


def _signals(results: list[Arrays]) -> Signals:
    signals: Signals = {}
    for key in dict.fromkeys(key for result in results for key in result if ":" in key):
        level, name = key.split(":")
        parts = [
            r.pop(key) if key in r else np.full(len(r["outputs"]), np.nan, np.float32)
            for r in results
        ]
        signals.setdefault(level, {})[name] = np.concatenate(parts)
    return signals
