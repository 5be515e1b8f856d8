"""What tuned weights leak about their tuning rows when the context holds none of them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from tabaudit.arrays import Array, Json
from tabaudit.attacks import confidence, learned
from tabaudit.attacks.evidence import Attack, Evidence
from tabaudit.attacks.outputs import output_signals
from tabaudit.data.splits import holdout_blocks, reserve
from tabaudit.data.table import Table
from tabaudit.errors import AuditError, without_quoting_data
from tabaudit.models import identity, nesting
from tabaudit.models.capture import Request, attention_maps, observe
from tabaudit.probes import probe_summary, require_family
from tabaudit.stats.verdict import Limits
from tabaudit.workflows import controls, scoring
from tabaudit.workflows.report import Report

CONTEXTS, CONTEXT_ROWS, MAPPED_QUERIES = 4, 500, 100
ATTACKS = [
    *confidence.ATTACKS,
    Attack(
        "confidence_shift",
        "probabilities",
        lambda e: e.signal("shift"),
        "Tuned less base confidence",
    ),
    Attack(
        "likelihood_shift",
        "probabilities",
        lambda e: e.signal("likelihood_shift"),
        "The same, as a probability",
    ),
    learned.ATTACKS[0],
]


def probe_finetuning(
    base: Any, table: Table, tuned: Any = None, epochs: int = 30, rate: float = 1e-4, seed: int = 0
) -> Report:
    """The table's rows are the tuning rows. Contexts and non-members come from its holdout."""
    family, rng = require_family(base), np.random.default_rng(seed)
    identity.require_capacity(
        base, 0, table.X.shape[1], 0 if table.classes is None else len(table.classes)
    )
    if not table.held_out.any():
        if tuned is not None:
            raise AuditError(
                "--tuned needs --holdout: rows of the same kind that it was not tuned on."
            )
        table = table.holding_out(reserve(table, 2 / 3, rng))
    spare = table.held_out & reserve(table, 0.5, rng)
    game, background = table.take(np.flatnonzero(~spare)), table.take(np.flatnonzero(spare))
    game, members = game.holding_out(game.held_out), game.take(np.flatnonzero(~game.held_out))
    settings = (
        {"epochs": epochs, "learning_rate": rate}
        if tuned is None
        else {"tuned": identity.describe(tuned)}
    )
    with without_quoting_data("Tuning or querying the model failed"):
        if tuned is None:
            tuned = family.finetune(
                base, nesting.model_input(base, members.X), members.y, epochs, rate, seed
            )
        contexts = [
            background.take(rng.permutation(len(background))[:CONTEXT_ROWS])
            for _ in range(CONTEXTS)
        ]
        fits = [[nesting.fit(model, c.X, c.y) for c in contexts] for model in (base, tuned)]
        before, after = (
            np.mean([_confidence(fit, game, table.classes) for fit in side], 0) for side in fits
        )
        change = _attention_change(fits[0][0], fits[1][0], game, len(contexts[0]), rng)
    signals = {
        "confidence": after,
        "base": before,
        "shift": after - before,
        "likelihood_shift": expit(after) - expit(before),
    }
    blocks = holdout_blocks(game, 0, rng)
    lines_of = np.concatenate([block.pool for block in blocks])
    evidence = Evidence(
        game,
        blocks,
        {"probabilities": {k: v[lines_of] for k, v in signals.items()}},
        seed,
        True,
        False,
    )
    raw, _ = scoring.run_attacks(evidence, ATTACKS)
    lines = scoring.oriented(evidence, raw)
    attacks = scoring.attack_table(lines, raw, ATTACKS)
    strongest = scoring.strongest(lines, attacks, ["probabilities"])
    best, alike = strongest["probabilities"], controls.same_population(evidence)
    low, high = best["auc_interval"]
    leaks = low > 0.5
    inconclusive = not leaks and high > Limits.max_auc
    findings = [
        _headline(leaks, inconclusive),
        f"With neither side in the context, the strongest attack has an AUC of {best['auc']:.3f} "
        f"({low:.3f} to {high:.3f}).",
        *["The holdout differs from the tuning rows, which may explain this figure."]
        * (not alike["held"]),
    ]
    tables = {
        "Attacks": [
            {
                "Attack": name,
                "AUC": a["auc"],
                "Share found at 1% false alarms": a["tpr_at_1pct_fpr"],
            }
            for name, a in attacks.items()
        ],
        "Share of attention that moved": change,
    }
    summary = probe_summary("finetuning", base, game, seed, leaks, findings, tables) | {
        "inconclusive": inconclusive,
        "tuning": settings,
        "access": "probabilities",
        "attacks": attacks,
        "strongest": strongest,
        "controls": {"same_population": alike},
    }
    per_row = {"risk": lines.risk(list(raw)), "confidence_shift": raw["confidence_shift"]}
    return Report(summary, lines.member_rows(game, per_row))


def _headline(leaks: bool, inconclusive: bool) -> str:
    if leaks:
        return "The tuned weights give away their tuning rows."
    if inconclusive:
        return "There are too few rows to tell whether the tuned weights leak."
    return "No leak of tuning rows was found."


def _confidence(fitted: Any, game: Table, classes: Array | None) -> Array:
    seen = observe(fitted, game.X, Request(game.y))
    return output_signals(seen, game.y, classes)["confidence"]


def _attention_change(
    base: Any, tuned: Any, game: Table, context_rows: int, rng: np.random.Generator
) -> list[Json]:
    """The total variation between the two models' weights, averaged over heads and queries."""
    sides = [
        rng.permutation(np.flatnonzero(side))[:MAPPED_QUERIES]
        for side in (~game.held_out, game.held_out)
    ]
    before, after = (
        attention_maps(fit, game.X.iloc[np.concatenate(sides)], context_rows)
        for fit in (base, tuned)
    )
    if {k: v.shape for k, v in before.items()} != {k: v.shape for k, v in after.items()}:
        raise AuditError(
            "The two checkpoints have different layers. Give the base that --tuned came from."
        )
    moved = pd.DataFrame(
        {layer: np.abs(after[layer] - before[layer]).sum(2).mean(0) / 2 for layer in before},
        dtype=float,
    )
    split = len(sides[0])
    return [
        {"Layer": layer, "Tuning rows": m[:split].mean(), "Other rows": m[split:].mean()}
        for layer, m in moved.items()
    ]
