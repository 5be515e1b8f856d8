"""From what an audit measured to its result."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tabaudit.defenses.base import defenses_in, strictest_guarantee
from tabaudit.game.play import Played
from tabaudit.gate.findings import Findings
from tabaudit.gate.judge import judge
from tabaudit.gate.levels import highest_safe_level
from tabaudit.gate.policy import Policy
from tabaudit.results.audit import AuditResult, Plan
from tabaudit.results.envelope import DefenseInfo, ModelInfo
from tabaudit.results.harms import Harm, NoHarm
from tabaudit.threats.exposure.finding import Exposure, exposure_columns
from tabaudit.threats.membership.finding import MembershipOutcome
from tabaudit.workflows.answers import threat_results
from tabaudit.workflows.outcome import Outcome, envelope


@dataclass(frozen=True)
class Measured:
    played: Played
    membership: MembershipOutcome
    harms: Mapping[str, Harm | NoHarm]
    findings: Findings
    cut_short: bool
    exposure: Exposure | None = None
    further_fits: int = 0
    """Beside the game and the retrial: for a first look, and for remedies."""


def write_up(measured: Measured, policy: Policy) -> Outcome[AuditResult]:
    findings, game = measured.findings, measured.played.game
    ruling, found = judge(findings, policy), measured.membership.finding
    if policy.covers_context:
        found = found.changed(unique_rows_verbatim=findings.holdings.rows_verbatim)
    result = AuditResult(
        kind="audit",
        **envelope(_model(game.subject.info, findings), game.table, game.seed),
        **dict(found),
        context_size=game.size,
        defense=_defense(measured.played),
        access=policy.access,
        limits=policy.limits,
        plan=_plan(measured),
        utility=findings.utility,
        notes=_notes(measured),
        verdict=ruling.verdict,
        reasons=ruling.reasons,
        rows_needed=ruling.rows_needed,
        threats=threat_results(findings, measured.harms, policy),
        highest_safe_access=highest_safe_level(findings, policy),
        retrial=findings.retrial,
        holdings=findings.holdings if policy.covers_context else None,
        exposure=measured.exposure.result if measured.exposure else None,
        cut_short=measured.cut_short,
    )
    if game.subject.shows_attention:
        result = result.changed(top_k=game.top_k)
    return Outcome(result, _rows(measured))


def _rows(measured: Measured) -> pd.DataFrame:
    """The --id column keeps its place, right after `amia`."""
    table = measured.played.game.table
    last = exposure_columns(table, measured.exposure)
    rows = table.labelled(pd.concat([measured.membership.rows, last], axis=1))
    return rows[[*rows.columns.drop(last.columns), *last.columns]]


def _model(info: ModelInfo, findings: Findings) -> ModelInfo:
    """A wrapper has no weights of its own, so those of the model inside it are named."""
    hidden = sorted(set(filter(None, findings.hidden_models.values())))
    if info.weights_sha256 or not hidden:
        return info
    return info.changed(weights_sha256=" ".join(hidden))


def _defense(played: Played) -> DefenseInfo | None:
    defenses = defenses_in(played.game.subject.estimator)
    if not defenses:
        return None
    explanation = {"explanation": " ".join(defense.explain() for defense in defenses)}
    outermost = defenses[0]
    return DefenseInfo.of(
        outermost.name, explanation, outermost.settings(), played.remarks[0].achieved
    )


def _plan(measured: Measured) -> Plan:
    lines, retrial = measured.played.evidence.lines, measured.findings.retrial
    sizes = [remarks.context_rows for remarks in measured.played.remarks]
    referenced = [block.pool for block in lines.with_references.blocks]
    return Plan(
        fits=len(sizes) + (retrial.fits if retrial else 0) + measured.further_fits,
        context_rows=(min(sizes), max(sizes)),
        rows_with_references=len(np.unique(np.concatenate(referenced))) if referenced else 0,
        references_for_each_row=int((lines.blocks[0].toss > 0).sum()),
        counts="rows" if lines.table.person is None else "people",
    )


def _notes(measured: Measured) -> tuple[str, ...]:
    game, kept = measured.played.game, measured.findings.classes_in_context
    notes, classes = list(game.table.notes), game.table.classes
    if strictest_guarantee(game.subject.estimator):
        notes.append("Only the context is private. This report's own figures are not.")
    if game.subject.rows_differ and kept and classes is not None and kept < len(classes):
        notes.append(
            f"The context keeps {kept} of the {len(classes)} classes; the others have too few "
            "rows for these settings, and can never be predicted."
        )
    return tuple(notes)
