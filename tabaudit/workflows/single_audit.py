"""One audit of one subject at one size: play the game, measure, and ask the judge."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from tabaudit.access import DEFAULT_TOP_K, includes
from tabaudit.arrays import ColumnName
from tabaudit.data.table import Table
from tabaudit.defenses.base import defenses_in
from tabaudit.execution.runner import Runner
from tabaudit.game.play import Game, Match, Played
from tabaudit.game.splits import Block
from tabaudit.game.subject import Subject
from tabaudit.gate.findings import Circumstances
from tabaudit.gate.judge import fails_for_certain, judge, needs_retrial
from tabaudit.gate.policy import Policy
from tabaudit.models.doctor import require_sound
from tabaudit.results.audit import AuditResult
from tabaudit.results.figures import DEFAULT_PRIOR
from tabaudit.results.harms import Harm, NoHarm
from tabaudit.threats.membership.finding import MEMBERSHIP, first_look
from tabaudit.threats.membership.retrial import retry
from tabaudit.threats.membership.suspects import find_suspects
from tabaudit.threats.registry import THREATS, sensitive_by_default
from tabaudit.threats.threat import Scope
from tabaudit.workflows.exposure import with_exposure
from tabaudit.workflows.gathering import Gathering, first_findings
from tabaudit.workflows.outcome import Outcome
from tabaudit.workflows.planning import is_large_model, plan_blocks, require_auditable
from tabaudit.workflows.write_up import Measured, write_up

# With so many, the headline is known long before the meter knows the pace.
BLOCKS_OF_A_LONG_RUN = 8


@dataclass(frozen=True, kw_only=True)
class Audit:
    subject: Subject
    table: Table
    size: int
    policy: Policy
    seed: int
    circumstances: Circumstances = field(default_factory=Circumstances)
    top_k: int = DEFAULT_TOP_K
    prior: float = DEFAULT_PRIOR
    sensitive: tuple[ColumnName, ...] = ()
    """Empty for the default columns."""
    membership_only: bool = False
    """For a comparison, which is no verdict."""
    trial_tosses: int = 1
    stops_early: bool = False
    """If the targets alone make a fail certain, no reference is fitted."""
    tries_remedies: bool = False
    """Whether to measure what is left without the most exposed people, which takes more fits."""

    def __post_init__(self) -> None:
        require_auditable(self.subject, self.table, self.size, self.policy.access)

    @cached_property
    def scope(self) -> Scope:
        widest = "context" if self.policy.covers_context else self.policy.access
        return Scope(
            self.subject.levels_for(widest),
            self.policy.access,
            self.policy.limits,
            widest,
            self.prior,
            self.policy.max_advantage,
        )

    @cached_property
    def game(self) -> Game:
        game = Game(
            self.subject,
            self.table,
            self.size,
            self.seed,
            access=self.policy.access,
            top_k=self.top_k,
            trial_tosses=self.trial_tosses,
            inspects=True,
            opens=self.policy.covers_context,
        )
        game = MEMBERSHIP.prepare(game, self.scope)
        if self.membership_only:
            return game
        for threat in THREATS:
            game = threat.prepare(game, self.scope)
        return replace(game, sensitive=self.sensitive or sensitive_by_default(self.table))

    def blocks(self) -> list[Block]:
        return plan_blocks(self.table, self.size, self.circumstances.full_strength, self.seed)

    def work(self, blocks: Sequence[Block] | None = None) -> float:
        """About how much this audit will take, in the meter's unit."""
        blocks = blocks or self.blocks()
        if not self.stops_early or not self._is_likely_to_fail:
            return self.game.total_work(blocks)
        if self._plain_game:
            return self._plain_game.total_work([block.target_only() for block in blocks])
        return self.game.total_work(blocks, targets_only=True)

    def run(
        self, runner: Runner, label: str = "Auditing", blocks: Sequence[Block] | None = None
    ) -> Outcome[AuditResult]:
        return self.conclude(self.measure(runner, label, blocks))

    def measure(
        self, runner: Runner, label: str = "Auditing", blocks: Sequence[Block] | None = None
    ) -> Measured:
        require_sound(self.subject.estimator)
        match = Match(
            self.game, blocks or self.blocks(), runner, label, self.circumstances.full_strength
        )
        measured, looked = None, self._cheap_look(match)
        if self.stops_early and looked:
            measured = self._if_certain_fail(looked)
        if measured is None:
            measured = self._measure_match(match, looked)
            measured = replace(measured, further_fits=len(looked.remarks) if looked else 0)
        return self._with_exposure(measured, runner)

    def conclude(self, measured: Measured) -> Outcome[AuditResult]:
        return write_up(measured, self.policy)

    @property
    def _is_likely_to_fail(self) -> bool:
        """A model that shows its attention undefended nearly always fails on that alone."""
        is_bare = self.subject.shows_attention and not defenses_in(self.subject.estimator)
        return is_bare and includes(self.policy.access, "attention")

    @property
    def _tells_headline(self) -> bool:
        return not (self.stops_early or self.circumstances.full_strength or self.membership_only)

    @cached_property
    def _plain_game(self) -> Game | None:
        """Without the other threats, where a large model is likely to fail on membership alone."""
        if self._is_likely_to_fail and is_large_model(self.subject):
            return replace(self.game, attempts={})
        return None

    def _cheap_look(self, match: Match) -> Played | None:
        """The targets' answers to plain queries, where the whole targets would take far longer."""
        # With several blocks, the last one gives the headline without a further fit.
        for_headline = self._tells_headline and len(match.blocks) == 1
        if not (self.stops_early or for_headline) or self._plain_game is None:
            return None
        blocks = [block.target_only() for block in match.blocks]
        return Match(self._plain_game, blocks, match.runner, match.label, match.may_pass).targets()

    def _measure_match(self, match: Match, looked: Played | None) -> Measured:
        if self.stops_early and (early := self._if_certain_fail(match.targets())):
            return early
        if self._tells_headline:
            # The last block is the least likely to carry references or the other threats.
            first = looked or match.targets(only=match.blocks[-1])
            if match.runner.meter.is_long or len(match.blocks) >= BLOCKS_OF_A_LONG_RUN:
                match.runner.meter.say(self._headline(first))
        every_round_counts = not self.table.held_out.any() and all(
            block.has_references for block in match.blocks
        )
        measured = self._measured(match.whole(every_round_counts), cut_short=False)
        return self._with_retrial(measured, match.runner)

    def _if_certain_fail(self, targets: Played) -> Measured | None:
        if not fails_for_certain(first_findings(targets, self.scope), self.policy):
            return None
        early = self._measured(targets, cut_short=True)
        return early if judge(early.findings, self.policy).verdict == "fail" else None

    def _headline(self, one_block: Played) -> str:
        """The rest of a long run is for each row's risk, and for the weaker kinds of access."""
        leak = first_look(one_block, self.scope).strongest[self.policy.access]
        return (
            f"So far, on {leak.members:,} members: with {self.policy.access} access, an attack "
            f"reaches an AUC of at least {leak.area.rounded_outwards().low:.3f}. The limit is "
            f"{self.policy.limits.max_auc:.3f}."
        )

    def _measured(self, played: Played, cut_short: bool) -> Measured:
        membership = MEMBERSHIP.find(played, self.scope)
        harms: dict[str, Harm | NoHarm] = {}
        if not self.membership_only:
            harms = {threat.name: threat.find(played, self.scope) for threat in THREATS}
        gathering = Gathering(played, self.policy, self.circumstances, cut_short)
        findings = gathering.findings(membership, harms)
        return Measured(played, membership, harms, findings, cut_short)

    def _with_exposure(self, measured: Measured, runner: Runner) -> Measured:
        if self.membership_only:
            return measured
        return with_exposure(measured, runner, self.tries_remedies)

    def _with_retrial(self, measured: Measured, runner: Runner) -> Measured:
        findings = measured.findings
        if self.membership_only or not needs_retrial(findings, self.policy):
            return measured
        suspects = find_suspects(measured.played.evidence.up_to(self.scope.widest_access))
        retrial = retry(self.game, suspects, self.policy.limits.max_auc, runner)
        return replace(measured, findings=replace(findings, retrial=retrial))
