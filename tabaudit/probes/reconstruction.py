"""How many context rows can be rebuilt from attention, at full strength, and with how many queries?

The rebuilt rows are personal data. They are graded here, and never leave this module.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tabaudit.arrays import Rows
from tabaudit.data.table import Table
from tabaudit.errors import AuditError, without_quoting_data
from tabaudit.estimators import Estimator
from tabaudit.game.setup import MOST_TRIAL_ROWS
from tabaudit.game.swap import swapped
from tabaudit.game.trial import Trial
from tabaudit.gate.judge import judge_harm_alone
from tabaudit.models import identity, nesting
from tabaudit.probes.common import probe_fields, require_family
from tabaudit.results.base import Verdict
from tabaudit.results.harms import Advantage, Harm
from tabaudit.results.probes import Line, ReconstructionResult
from tabaudit.threats.cells import is_right
from tabaudit.threats.reconstruction import THREAT
from tabaudit.threats.reconstruction.climb import climb
from tabaudit.threats.reconstruction.grading import Copies
from tabaudit.threats.trials import ALPHA, compare_pair
from tabaudit.workflows.answers import harm_result
from tabaudit.workflows.outcome import Outcome
from tabaudit.workflows.requests import Inputs, ReconstructionRequest

CONTEXT_ROWS, FEWEST_CONTEXT_ROWS = 500, 20
HEADLINES: dict[Verdict, str] = {
    "fail": "Rows of the context can be rebuilt from attention.",
    "inconclusive": "There are too few people to tell whether rows can be rebuilt.",
    "pass": "The attack rebuilt the rows of members no more than the limit allows.",
}


@dataclass(frozen=True)
class Progress:
    """Where the attack on one context stood after some queries."""

    queries: int
    copies: Copies
    cells_right: float | None
    """None if the model changes its rows, so that the attack is not after the real ones."""


def run_reconstruction(
    inputs: Inputs, request: ReconstructionRequest
) -> Outcome[ReconstructionResult]:
    """Two contexts are attacked, so that each person is a member once and a non-member once."""
    model, table = inputs.model, inputs.table.sample(request.rows, request.seed)
    require_family(nesting.core(model))
    unfitted = _plan(model, table, request)
    size = len(unfitted.targets.y) // 2
    classes = 0 if table.classes is None else len(table.classes)
    identity.require_capacity(model, size, table.X.shape[1], classes)
    with without_quoting_data("The model failed on this table"):
        stages = list(zip(*map(_attack, swapped(unfitted)), strict=True))

    harm = Harm(THREAT.question, THREAT.success, THREAT.limit, _by_variant(stages[-1]))
    verdict = judge_harm_alone(THREAT.name, harm)
    found = harm_result(THREAT.name, harm, verdict, harm.limit)
    queries, cells_right = stages[-1][0].queries, _cells_right(stages[-1])
    findings = [
        HEADLINES[verdict],
        found.reason,
        f"The attacker knew no member, and sent {queries:,} queries to a context of {size:,} rows.",
    ]
    if cells_right is not None:
        findings.append(f"{cells_right:.0%} of the context's cells came out right.")
    result = ReconstructionResult(
        kind="reconstruction",
        **probe_fields(model, table, request.seed),
        alarm=verdict == "fail",
        inconclusive=verdict == "inconclusive",
        findings=tuple(findings),
        tables={"Rows rebuilt against the queries spent": tuple(map(_line, stages))},
        figures={
            "reconstruction_members": found.members,
            "reconstruction_others": found.others,
            "reconstruction_advantage": found.advantage,
            "cells_right": cells_right,
            "queries": queries,
        },
        threats={THREAT.name: found},
        context_size=size,
        queries=queries,
        cells_right=cells_right,
    )
    return Outcome(result)


def _plan(model: Estimator, table: Table, request: ReconstructionRequest) -> Trial:
    """One row of each person. Those who fit in neither context are public."""
    shuffled = np.random.default_rng(request.seed).permutation(len(table))
    people = Rows(table.X, table.y).take(shuffled[~pd.Index(table.unit[shuffled]).duplicated()])
    half = len(people.y) // 2
    size = request.context_size or min(CONTEXT_ROWS, half)
    if not FEWEST_CONTEXT_ROWS <= size <= half:
        raise AuditError(
            f"This probe fills two contexts of at least {FEWEST_CONTEXT_ROWS} rows with different "
            f"people, and the table has {len(people.y):,}. Change --context-size or give more rows."
        )
    return Trial(
        fitted=model,
        access="attention",
        classes=table.classes,
        targets=people.take(slice(2 * size)),
        public=people.take(slice(2 * size, 2 * size + MOST_TRIAL_ROWS)),
        held=None,
        sensitive=(),
        target_name=table.target,
        top_k=0,
        seed=request.seed,
    )


def _attack(trial: Trial) -> list[Progress]:
    real_rows = None if nesting.changes_rows(trial.fitted) else trial.held
    progress = []
    for stage in climb(trial):
        cells_right = None
        if real_rows is not None:
            true = stage.cells.places(real_rows)[: len(stage.rebuilt)]
            cells_right = float(is_right(stage.rebuilt, true)[:, :-1].mean())
        progress.append(Progress(stage.queries, stage.copies, cells_right))
    return progress


def _by_variant(pair: Sequence[Progress]) -> dict[str, Advantage]:
    first, second = (progress.copies.by_variant() for progress in pair)
    return {key: compare_pair(first[key], second[key], ALPHA / len(first)) for key in first}


def _cells_right(pair: Sequence[Progress]) -> float | None:
    shares = [progress.cells_right for progress in pair if progress.cells_right is not None]
    return float(np.mean(shares)) if shares else None


def _line(pair: Sequence[Progress]) -> Line:
    found = compare_pair(pair[0].copies.near, pair[1].copies.near, ALPHA)
    return {
        "Queries": pair[0].queries,
        "Members rebuilt": found.members,
        "Others rebuilt": found.others,
        "Cells right": _cells_right(pair),
    }
