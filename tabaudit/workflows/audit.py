"""One audit: plan the contexts, play the game, measure, judge."""

from dataclasses import asdict, dataclass, field
from typing import Any

import joblib
import numpy as np
from sklearn.base import is_regressor

from tabaudit.arrays import Json
from tabaudit.attacks.evidence import Evidence
from tabaudit.data.sameness import row_hashes
from tabaudit.data.splits import REFERENCE_TOSSES, Block, holdout_blocks, rotating_blocks
from tabaudit.data.table import Table
from tabaudit.errors import AuditError, without_quoting_data
from tabaudit.models import identity, nesting
from tabaudit.models.capture import no_adapter
from tabaudit.stats.verdict import Limits, levels_up_to
from tabaudit.workflows import controls
from tabaudit.workflows.game import Played, play
from tabaudit.workflows.judging import judge, unlike_references
from tabaudit.workflows.measuring import epsilon_bound, measure, utility
from tabaudit.workflows.report import Report, describe_data, envelope
from tabaudit.workflows.rounds import Rows, Subject
from tabaudit.workflows.runner import Runner

QUICK_CONTEXT, SMALLEST_CONTEXT = 1000, 10
GATE_REFERENCE_UNITS = 3000
MOST_GROUPS_SHOWN = 60


@dataclass(frozen=True, kw_only=True)
class Settings:
    gate: bool = False
    """Audit at the deployed size and at full strength. A holdout implies it."""
    context_size: int | None = None
    size_is_deployed: bool = False
    """`context_size` is that of a context that this run writes."""
    access: str | None = None
    limits: Limits = field(default_factory=Limits)
    lower_limits: dict[str, Limits] = field(default_factory=dict)
    """Stricter limits for levels below `access`."""
    fails_at_context: bool = False
    """A file that can be passed around fails on a clear leak at `context`, whatever `access` is."""
    seed: int = 0
    doubts: tuple[str, ...] = ()
    """Reasons, known beforehand, why this run can't pass."""
    label: str = "Auditing"


def prepare(
    estimator: Any, fitted: Any = None, release: Rows | None = None
) -> tuple[Subject, Json]:
    """The subject of an audit, and its description for the report."""
    with without_quoting_data("The model can't be loaded or copied"):
        model = identity.describe(estimator if fitted is None else fitted)
        key = (
            identity.fingerprint(estimator),
            model["weights_sha256"],
            release and joblib.hash(row_hashes(*release)),
        )
    return Subject(estimator, str(key), fitted, release), model


def deployed_size(table: Table) -> int:
    return int((~table.held_out).sum()) if table.held_out.any() else len(table) - len(table) // 5


def context_size(table: Table, settings: Settings) -> int:
    size = settings.context_size
    if table.held_out.any():
        if size not in (None, deployed_size(table)):
            raise AuditError(
                "With a holdout, the context is the whole of the data. Leave out --context-size."
            )
        return deployed_size(table)
    if size is None:
        return deployed_size(table) if settings.gate else min(QUICK_CONTEXT, len(table) // 2)
    most = len(table) if settings.size_is_deployed else len(table) - len(table) // 10
    if not SMALLEST_CONTEXT <= size <= most:
        raise AuditError(
            f"--context-size must be from {SMALLEST_CONTEXT} to {most:,} for this table, since "
            "some "
            "rows must stay outside. To put all of them in, give a --holdout."
        )
    return size


def validate(subject: Subject, table: Table, settings: Settings) -> tuple[int, str]:
    """The context size and access level, or an error before any long work."""
    size, inner = context_size(table, settings), nesting.core(subject.estimator)
    access = settings.access or ("attention" if subject.shows_attention else "probabilities")
    if levels_up_to(access)[-1] not in subject.levels:
        raise AuditError(no_adapter(inner))
    if is_regressor(inner) != (table.task == "regression"):
        raise AuditError(
            f"The task is {table.task}, which a {type(inner).__name__} does not do. Check --task."
        )
    if nesting.is_frozen(subject.estimator):
        raise AuditError(
            "A FrozenEstimator ignores the rows that it is given, so no audit can tell members "
            "from "
            "others. Pass the fitted model itself, with its rows and a holdout."
        )
    classes = 0 if table.classes is None else len(table.classes)
    rows = 0 if subject.rows_differ else size
    identity.require_capacity(subject.estimator, rows, table.X.shape[1], classes)
    return size, access


def plan(table: Table, size: int, full: bool, seed: int) -> list[Block]:
    rng, units = np.random.default_rng([seed, 0]), GATE_REFERENCE_UNITS if full else 1
    return (
        holdout_blocks(table, units, rng)
        if table.held_out.any()
        else rotating_blocks(table, size, units, rng)
    )


def run_audit(
    subject: Subject,
    model: Json,
    table: Table,
    settings: Settings,
    runner: Runner,
    blocks: list[Block] | None = None,
) -> Report:
    size, access = validate(subject, table, settings)
    one_target = bool(table.held_out.any())
    full = settings.gate or one_target
    blocks = blocks or plan(table, size, full, settings.seed)
    every_round = not one_target and all(block.has_references for block in blocks)
    played = play(
        subject,
        table,
        blocks,
        size,
        settings.seed,
        runner,
        score_references=every_round,
        label=settings.label,
    )
    evidence, defense = played.evidence, identity.defense_of(subject.estimator)
    measured, rows = measure(evidence, subject.levels, access, settings.limits)
    summary: Json = envelope("audit", model, describe_data(table), settings.seed) | {
        "context_size": size,
        "defense": defense and defense | played.achieved,
        "access": access,
        "limits": asdict(settings.limits),
        "plan": _describe_plan(played),
        "utility": utility(played),
        "controls": _controls(evidence, access, size),
        "epsilon": epsilon_bound(evidence, access, defense),
        "notes": list(table.notes),
        **measured,
    }
    if "epsilon" in (defense or {}):
        summary["notes"].append("Only the context is private. This report's own figures are not.")
    doubts = [*settings.doubts, *_unearned(subject, table, settings, size, full)]
    limits = {**settings.lower_limits, access: settings.limits}
    summary |= judge(summary, limits, doubts, settings.fails_at_context)
    if summary["verdict"] == "pass" and subject.fitted is not None:
        summary |= judge(summary, limits, unlike_references(evidence, access, settings.limits))
    summary["groups"] = summary["groups"][:MOST_GROUPS_SHOWN]
    return Report(summary, rows)


def _unearned(
    subject: Subject, table: Table, settings: Settings, size: int, full: bool
) -> list[str]:
    doubts = []
    if not full:
        doubts.append(
            "This is a quick audit, which can fail a model but not pass it. Run the gate, `check`."
        )
    elif size != deployed_size(table) and not settings.size_is_deployed:
        doubts.append(
            f"The audited context of {size:,} rows is not the file's. To gate a context of that "
            "size, give its rows as --data and the others as --holdout."
        )
    if "not_sampled" in table.left_out:
        doubts.append("Only a sample of the rows was audited. Leave out --rows.")
    if settings.access is None and nesting.hides_attention(subject.estimator):
        doubts.append("The model holds an in-context model whose attention could not be read.")
    return doubts


def _describe_plan(played: Played) -> Json:
    evidence = played.evidence
    sample = np.unique(evidence.with_references.row)
    return {
        "fits": len(played.context_rows),
        "context_rows": [min(played.context_rows), max(played.context_rows)],
        "rows_with_references": len(sample),
        "references_for_each_row": 2 * REFERENCE_TOSSES,
        "counts": "rows" if evidence.table.person is None else "people",
    }


def _controls(evidence: Evidence, access: str, size: int) -> Json:
    checks = {
        "no_members": controls.no_members(evidence, access),
        "planted_leak": controls.planted_leak(evidence, size),
    }
    return checks | (
        {"same_population": controls.same_population(evidence)} if evidence.one_target else {}
    )
