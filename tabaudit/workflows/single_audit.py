"""One audit of one subject at one size: play the game, measure, and ask the judge."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tabaudit.data.table import Table
from tabaudit.defenses.base import defenses_in, strictest_guarantee
from tabaudit.execution.runner import Runner
from tabaudit.game.play import Game, Played
from tabaudit.game.splits import REFERENCE_TOSSES, Block
from tabaudit.game.subject import Subject
from tabaudit.gate.findings import Circumstances, Findings
from tabaudit.gate.judge import judge
from tabaudit.gate.policy import Policy
from tabaudit.results.audit import AuditResult, Plan
from tabaudit.results.envelope import DefenseInfo
from tabaudit.threats.membership.finding import MEMBERSHIP, MembershipOutcome, leak_of_fresh_fits
from tabaudit.threats.threat import Scope
from tabaudit.workflows.outcome import Outcome, envelope
from tabaudit.workflows.planning import plan_blocks, require_auditable


@dataclass(frozen=True, kw_only=True)
class Audit:
    subject: Subject
    table: Table
    size: int
    policy: Policy
    seed: int
    circumstances: Circumstances = field(default_factory=Circumstances)

    def __post_init__(self) -> None:
        require_auditable(self.subject, self.table, self.size, self.policy.access)

    @property
    def scope(self) -> Scope:
        return Scope(self.subject.levels, self.policy.access, self.policy.limits)

    @property
    def game(self) -> Game:
        return Game(self.subject, self.table, self.size, self.seed, MEMBERSHIP.sensors(self.scope))

    def blocks(self) -> list[Block]:
        return plan_blocks(self.table, self.size, self.circumstances.full_strength, self.seed)

    def run(
        self, runner: Runner, label: str = "Auditing", blocks: Sequence[Block] | None = None
    ) -> Outcome[AuditResult]:
        blocks = blocks or self.blocks()
        every_round_counts = not self.table.held_out.any() and all(
            block.has_references for block in blocks
        )
        played = self.game.play(blocks, runner, label, every_round_counts)
        membership = MEMBERSHIP.find(played, self.scope)
        ruling = judge(self._findings(played, membership), self.policy)
        result = AuditResult(
            kind="audit",
            **envelope(self.subject.info, self.table, self.seed),
            **dict(membership.finding),
            context_size=self.size,
            defense=self._defense(played),
            access=self.policy.access,
            limits=self.policy.limits,
            plan=_plan(played),
            utility=played.utility,
            notes=self._notes(played),
            verdict=ruling.verdict,
            reasons=ruling.reasons,
            rows_needed=ruling.rows_needed,
        )
        return Outcome(result, self.table.labelled(membership.rows))

    def _findings(self, played: Played, membership: MembershipOutcome) -> Findings:
        found, guarantee = membership.finding, strictest_guarantee(self.subject.estimator)
        fresh_fits = None
        if self.subject.fitted is not None:
            fresh_fits = leak_of_fresh_fits(membership.attacked, self.policy.access)
        return Findings(
            rows=len(self.table.ids),
            strongest=found.strongest,
            attacks=found.attacks,
            utility=played.utility,
            groups=found.groups,
            controls=found.controls,
            epsilon_bound=found.epsilon.lower_bound,
            claimed_epsilon=guarantee.epsilon if guarantee else None,
            rows_verbatim=found.unique_rows_verbatim or 0,
            classes_in_context=played.classes_in_context,
            fresh_fits=fresh_fits,
            circumstances=self.circumstances,
        )

    def _defense(self, played: Played) -> DefenseInfo | None:
        defenses = defenses_in(self.subject.estimator)
        if not defenses:
            return None
        return DefenseInfo.of(defenses[0].name, defenses[0].settings(), played.remarks[0].achieved)

    def _notes(self, played: Played) -> tuple[str, ...]:
        notes = list(self.table.notes)
        if strictest_guarantee(self.subject.estimator):
            notes.append("Only the context is private. This report's own figures are not.")
        kept, classes = played.classes_in_context, self.table.classes
        if self.subject.rows_differ and kept and classes is not None and kept < len(classes):
            notes.append(
                f"The context keeps {kept} of the {len(classes)} classes; the others have too few "
                "rows for these settings, and can never be predicted."
            )
        return tuple(notes)


def _plan(played: Played) -> Plan:
    lines = played.evidence.lines
    sizes = [remarks.context_rows for remarks in played.remarks]
    return Plan(
        fits=len(sizes),
        context_rows=(min(sizes), max(sizes)),
        rows_with_references=len(np.unique(lines.with_references.row)),
        references_for_each_row=2 * REFERENCE_TOSSES,
        counts="rows" if lines.table.person is None else "people",
    )
