"""The membership game: fit on each context, query members and non-members, keep the signals."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone

from tabaudit import __version__
from tabaudit.arrays import Array, Json
from tabaudit.attacks.evidence import Evidence, Signals
from tabaudit.attacks.neighborhood import contrast_signals
from tabaudit.attacks.outputs import output_signals
from tabaudit.attacks.released_rows import Population, found_verbatim
from tabaudit.attacks.row_hash import nudged, shift_signals
from tabaudit.data.splits import Block
from tabaudit.data.table import Table
from tabaudit.errors import AuditError, without_quoting_data
from tabaudit.models import nesting
from tabaudit.models.capture import Request, observe
from tabaudit.workflows.runner import Arrays, Runner

POPULATION_ROWS = 10_000
Rows = tuple[pd.DataFrame, Array]


@dataclass(frozen=True)
class Subject:
    """What is audited. References are always fresh fits of `estimator`."""

    estimator: Any
    key: str
    """Changes whenever the results could."""
    fitted: Any = None
    """The very object to audit, in place of a fit on the members."""
    release: Rows | None = None
    """The rows in `fitted`, if they are not the members."""

    @property
    def shows_attention(self) -> bool:
        return nesting.shows_attention(self.estimator)

    @property
    def rows_differ(self) -> bool:
        return self.release is not None or nesting.changes_rows(self.estimator)

    @property
    def levels(self) -> list[str]:
        has_context = self.shows_attention or self.rows_differ
        return ["probabilities", *["attention"] * self.shows_attention, *["context"] * has_context]


@dataclass(frozen=True)
class Round:
    subject: Subject
    context: Rows
    people: Array | None
    queries: Rows
    classes: Array | None
    population: Population | None
    nudge: bool
    seed: int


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


def play_round(game: Round) -> Arrays:
    subject = game.subject
    mend = "Check that it takes these columns, with their text and missing values."
    with without_quoting_data("The model failed on this table", mend):
        fitted = subject.fitted
        if fitted is None:
            fitted = nesting.fit(_seeded(subject.estimator, game.seed), *game.context, game.people)
        outputs, signals = _query(fitted, game)
        if "context" in subject.levels or game.population is not None:
            signals["context"] = _context_signals(fitted, game)
        defenses = [layer for layer in nesting.layers(fitted) if nesting.is_defense(layer)]
        achieved = defenses[0].achieved() if defenses else {}
    flat = {
        f"{level}:{name}": v.astype(np.float32)
        for level in signals
        for name, v in signals[level].items()
    }
    if not all(np.isfinite(values).all() for values in flat.values()):
        raise AuditError("The model gave NaN or infinite output, so it can't be audited.")
    return flat | {
        "outputs": outputs.astype(np.float32),
        "achieved": np.array(json.dumps(achieved)),
        "context_rows": np.array(len(game.context[1])),
    }


def _seeded(estimator: Any, seed: int) -> Any:
    unset = [
        k for k, v in estimator.get_params().items() if k.endswith("random_state") and v is None
    ]
    return clone(estimator).set_params(**dict.fromkeys(unset, seed)) if unset else estimator


def _query(fitted: Any, game: Round) -> tuple[Array, Signals]:
    X, y = game.queries
    watched, seen = len(X) * game.subject.shows_attention, None
    if game.nudge and (moved := nudged(X)) is not None:
        # A strict encoder may refuse the moved rows, as it would refuse an attacker's.
        with suppress(ValueError, KeyError):
            seen = observe(
                fitted,
                pd.concat([X, moved], ignore_index=True),
                Request(labels := np.tile(y, 2), watched),
            )
    seen = seen or observe(fitted, X, Request(labels := y, watched))
    outputs, every = seen.outputs(game.classes), output_signals(seen, labels, game.classes)
    plain = {name: values[: len(X)] for name, values in every.items()}
    if len(labels) > len(X):
        plain |= shift_signals(plain["confidence"], every["confidence"][len(X) :])
    return outputs[: len(X)], {"probabilities": plain} | (
        {"attention": seen.attention} if watched else {}
    )


def _context_signals(fitted: Any, game: Round) -> dict[str, Array]:
    (X, y), population = game.queries, game.population
    if population is None:
        return {"verbatim": found_verbatim(X, y, game.context)}
    release = game.subject.release or game.context
    if game.subject.release is None and nesting.changes_rows(fitted):
        asked, release = nesting.released_context(fitted, X)
        if asked is not X:
            X, population = asked, Population(asked, y, population.task)
    return population.compare(X, y, release)
