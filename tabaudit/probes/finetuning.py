"""What tuned weights leak about their tuning rows when the context holds none of them."""

from collections.abc import Sequence
from operator import itemgetter

import numpy as np
import pandas as pd
from scipy.special import expit

from tabaudit.arrays import Array
from tabaudit.data.table import Table
from tabaudit.errors import AuditError, without_quoting_data
from tabaudit.estimators import Estimator
from tabaudit.game.evidence import Evidence
from tabaudit.game.lines import Lines
from tabaudit.game.signals import Signal
from tabaudit.game.splits import holdout_blocks, reserve
from tabaudit.gate.judge import judge_tuning
from tabaudit.models import identity, nesting
from tabaudit.models.capture import attention_by_layer, observe
from tabaudit.models.observation import Request
from tabaudit.probes.common import probe_fields, require_family
from tabaudit.reporting.wording import auc
from tabaudit.results.base import Verdict
from tabaudit.results.probes import FinetuningResult, Line, Tuning
from tabaudit.threats.membership import controls, loss
from tabaudit.threats.membership.attack import Attack
from tabaudit.threats.membership.learned import learned_attack
from tabaudit.threats.membership.standings import Standings
from tabaudit.workflows.outcome import Outcome
from tabaudit.workflows.requests import FinetuningRequest, Inputs

CONTEXTS, CONTEXT_ROWS, MAPPED_QUERIES = 4, 500, 100
SHIFT = Signal("shift", "probabilities")
LIKELIHOOD_SHIFT = Signal("likelihood_shift", "probabilities")
ATTACKS = [
    *loss.ATTACKS,
    Attack("confidence_shift", "probabilities", itemgetter(SHIFT), "Tuned less base confidence"),
    Attack(
        "likelihood_shift",
        "probabilities",
        itemgetter(LIKELIHOOD_SHIFT),
        "The same, as a probability",
    ),
    learned_attack("probabilities"),
]
HEADLINES: dict[Verdict, str] = {
    "fail": "The tuned weights give away their tuning rows.",
    "inconclusive": "There are too few rows to tell whether the tuned weights leak.",
    "pass": "No leak of tuning rows was found.",
}


def run_finetuning(inputs: Inputs, request: FinetuningRequest) -> Outcome[FinetuningResult]:
    """The table's rows are the tuning rows. Contexts and non-members come from its holdout."""
    base, table = inputs.model, inputs.table.sample(request.rows, request.seed)
    family, rng = require_family(base), np.random.default_rng(request.seed)
    classes = 0 if table.classes is None else len(table.classes)
    identity.require_capacity(base, 0, table.X.shape[1], classes)
    game, background = _split(table, request, rng)
    with without_quoting_data("Tuning or querying the model failed"):
        tuned = request.tuned
        if tuned is None:
            tuning = Tuning(epochs=request.epochs, learning_rate=request.learning_rate)
            members = game.members()
            X = nesting.model_input(base, members.X)
            tuned = family.finetune(
                base, X, members.y, request.epochs, request.learning_rate, request.seed
            )
        else:
            tuning = Tuning(tuned=identity.describe(tuned))
        contexts = [
            background.take(rng.permutation(len(background))[:CONTEXT_ROWS])
            for _ in range(CONTEXTS)
        ]
        base_fits = [nesting.fit(base, context.X, context.y) for context in contexts]
        tuned_fits = [nesting.fit(tuned, context.X, context.y) for context in contexts]
        before = _mean_confidence(base_fits, game, table.classes)
        after = _mean_confidence(tuned_fits, game, table.classes)
        moved = _attention_change(base_fits[0], tuned_fits[0], game, len(contexts[0]), rng)
    evidence = _evidence(
        Lines(game, holdout_blocks(game, 0, rng), request.seed, False), before, after
    )
    standings = Standings.of(evidence, ATTACKS, ["probabilities"])
    best, alike = standings.strongest["probabilities"], controls.same_population(evidence.lines)
    verdict = judge_tuning(best)
    findings = [
        HEADLINES[verdict],
        f"With neither side in the context, the strongest attack has an AUC of {auc(best.area)}.",
    ]
    if not alike.held:
        findings.append("The holdout differs from the tuning rows, which may explain this figure.")
    result = FinetuningResult(
        kind="finetuning",
        **probe_fields(base, game, request.seed),
        alarm=verdict == "fail",
        inconclusive=verdict == "inconclusive",
        findings=tuple(findings),
        tables={"Attacks": _attack_table(standings), "Share of attention that moved": moved},
        tuning=tuning,
        access="probabilities",
        attacks=standings.attacks,
        strongest=standings.strongest,
        controls={"same_population": alike},
    )
    risk, shift = standings.scores.risk(list(standings.raw)), standings.raw["confidence_shift"]
    rows = standings.scores.member_rows(game, {"risk": risk, "confidence_shift": shift})
    return Outcome(result, game.labelled(rows))


def _split(
    table: Table, request: FinetuningRequest, rng: np.random.Generator
) -> tuple[Table, Table]:
    """The tuning rows with half of the holdout, and the other half, which gives the contexts."""
    if not table.held_out.any():
        if request.tuned is not None:
            raise AuditError(
                "--tuned needs --holdout: rows of the same kind that it was not tuned on."
            )
        table = table.holding_out(reserve(table, 2 / 3, rng))
    spare = table.held_out & reserve(table, 0.5, rng)
    game = table.take(np.flatnonzero(~spare))
    return game.holding_out(game.held_out), table.take(np.flatnonzero(spare))


def _mean_confidence(fits: Sequence[Estimator], game: Table, classes: Array | None) -> Array:
    answers = (observe(fitted, game.X, Request(game.y)) for fitted in fits)
    return np.asarray(np.mean([loss.confidence(seen, game.y, classes) for seen in answers], 0))


def _evidence(lines: Lines, before: Array, after: Array) -> Evidence:
    by_row = {
        loss.CONFIDENCE: after,
        Signal("base", "probabilities"): before,
        SHIFT: after - before,
        LIKELIHOOD_SHIFT: expit(after) - expit(before),
    }
    return Evidence(lines, {signal: values[lines.row] for signal, values in by_row.items()})


def _attack_table(standings: Standings) -> tuple[Line, ...]:
    return tuple(
        {"Attack": name, "AUC": leak.auc, "Share found at 1% false alarms": leak.tpr_at_1pct_fpr}
        for name, leak in standings.attacks.items()
    )


def _attention_change(
    base: Estimator, tuned: Estimator, game: Table, context_rows: int, rng: np.random.Generator
) -> tuple[Line, ...]:
    """The total variation between the two models' weights, averaged over heads and queries."""
    members, others = (
        rng.permutation(np.flatnonzero(side))[:MAPPED_QUERIES]
        for side in (~game.held_out, game.held_out)
    )
    queries = game.X.iloc[np.concatenate([members, others])]
    before, after = (attention_by_layer(fit, queries, context_rows) for fit in (base, tuned))
    if {k: v.shape for k, v in before.items()} != {k: v.shape for k, v in after.items()}:
        raise AuditError(
            "The two checkpoints have different layers. Give the base that --tuned came from."
        )
    moved = pd.DataFrame(
        {layer: np.abs(after[layer] - before[layer]).sum(2).mean(0) / 2 for layer in before},
        dtype=float,
    )
    return tuple(
        {
            "Layer": layer,
            "Tuning rows": share[: len(members)].mean(),
            "Other rows": share[len(members) :].mean(),
        }
        for layer, share in moved.items()
    )
