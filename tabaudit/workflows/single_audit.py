"""One audit of one subject at one size: play the game, measure, and ask the judge."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from sklearn.base import clone

from tabaudit.access import DEFAULT_TOP_K, includes
from tabaudit.arrays import ColumnName
from tabaudit.data.table import Table
from tabaudit.defenses.base import defenses_in, strictest_guarantee
from tabaudit.execution.runner import Runner
from tabaudit.game.play import Game, Match, Played
from tabaudit.game.splits import Block
from tabaudit.game.subject import Subject
from tabaudit.gate.findings import Circumstances, Findings
from tabaudit.gate.judge import fails_for_certain, judge, needs_retrial
from tabaudit.gate.policy import Policy
from tabaudit.models.doctor import require_sound
from tabaudit.results.audit import AuditResult
from tabaudit.results.figures import DEFAULT_PRIOR
from tabaudit.results.harms import Harm, NoHarm
from tabaudit.results.membership import Holdings
from tabaudit.threats.membership import controls, refitting
from tabaudit.threats.membership.finding import (
    MEMBERSHIP,
    MembershipOutcome,
    first_look,
    leak_of_fresh_fits,
)
from tabaudit.threats.membership.retrial import retry
from tabaudit.threats.membership.suspects import find_suspects
from tabaudit.threats.registry import THREATS, sensitive_by_default
from tabaudit.threats.threat import Scope
from tabaudit.workflows.exposure import with_exposure
from tabaudit.workflows.outcome import Outcome
from tabaudit.workflows.planning import is_small_model, plan_blocks, require_auditable
from tabaudit.workflows.write_up import Measured, write_up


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
        match = Match(self.game, blocks or self.blocks(), Runner(), "")
        if self.stops_early and self._is_likely_to_fail:
            return next(self._first_looks(match)).work(targets_only=True)
        return match.work()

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
        if self.stops_early:
            for look in self._first_looks(match):
                early = self._if_certain_fail(look.targets())
                if early:
                    return self._with_exposure(early, runner)
        elif not self.circumstances.full_strength and not self.membership_only:
            self._tell_headline(match.targets(blocks=1), runner)
        every_round_counts = not self.table.held_out.any() and all(
            block.has_references for block in match.blocks
        )
        measured = self._measured(match.whole(every_round_counts), cut_short=False)
        return self._with_exposure(self._with_retrial(measured, runner), runner)

    def conclude(self, measured: Measured) -> Outcome[AuditResult]:
        return write_up(measured, self.policy)

    @property
    def _is_likely_to_fail(self) -> bool:
        """A model that shows its attention undefended nearly always fails on that alone."""
        is_bare = self.subject.shows_attention and not defenses_in(self.subject.estimator)
        return is_bare and includes(self.policy.access, "attention")

    def _first_looks(self, match: Match) -> Iterator[Match]:
        if self._is_likely_to_fail and not is_small_model(self.subject):
            plain_queries_only = [block.target_only() for block in match.blocks]
            yield Match(
                replace(self.game, attempts={}),
                plain_queries_only,
                match.runner,
                match.label,
                match.may_pass,
            )
        yield match

    def _if_certain_fail(self, targets: Played) -> Measured | None:
        if not fails_for_certain(self._first_findings(targets), self.policy):
            return None
        early = self._measured(targets, cut_short=True)
        return early if judge(early.findings, self.policy).verdict == "fail" else None

    def _tell_headline(self, first_block: Played, runner: Runner) -> None:
        """The rest of a long run is for each row's risk, and for the weaker kinds of access."""
        if runner.meter.is_long:
            leak = first_look(first_block, self.scope).strongest[self.policy.access]
            runner.meter.say(
                f"So far, on {leak.members:,} members: with {self.policy.access} access, an attack "
                f"reaches an AUC of at least {leak.area.rounded_outwards().low:.3f}. The limit is "
                f"{self.policy.limits.max_auc:.3f}."
            )

    def _first_findings(self, targets: Played) -> Findings:
        """From the attacks that cost nothing, with intervals that leave room for a second look."""
        look, lines = first_look(targets, self.scope), targets.evidence.lines
        population = (
            {"same_population": controls.same_population(lines)} if lines.one_target else {}
        )
        return Findings(
            rows=len(self.table.ids),
            strongest=look.strongest,
            attacks=look.attacks,
            utility=targets.utility,
            controls=population,
            holdings=_holdings(targets, verbatim=0),
        )

    def _measured(self, played: Played, cut_short: bool) -> Measured:
        membership = MEMBERSHIP.find(played, self.scope)
        harms: dict[str, Harm | NoHarm] = {}
        if not self.membership_only:
            harms = {threat.name: threat.find(played, self.scope) for threat in THREATS}
        findings = self._findings(played, membership, harms, cut_short)
        return Measured(played, membership, harms, findings, cut_short)

    def _findings(
        self,
        played: Played,
        membership: MembershipOutcome,
        harms: Mapping[str, Harm | NoHarm],
        cut_short: bool,
    ) -> Findings:
        found, guarantee = membership.finding, strictest_guarantee(self.subject.estimator)
        fresh_fits, unlike_any_fit = None, 0
        if self.subject.fitted is not None and not cut_short:
            fresh_fits = leak_of_fresh_fits(membership.attacked, self.policy.access)
            if not self.subject.rows_differ:
                unlike_any_fit = refitting.members_unlike_any_fit(played.evidence)
        may_pass = self.circumstances.full_strength and not cut_short
        return Findings(
            rows=len(self.table.ids),
            strongest=found.strongest,
            attacks=found.attacks,
            not_run=membership.attacked.not_run,
            utility=played.utility,
            groups=found.groups,
            controls=found.controls,
            epsilon_bound=found.epsilon.lower_bound,
            claimed_epsilon=guarantee.epsilon if guarantee else None,
            holdings=_holdings(played, found.unique_rows_verbatim or 0),
            classes_in_context=played.classes_in_context,
            fresh_fits=fresh_fits,
            members_unlike_any_fit=unlike_any_fit,
            came_with_rows=self._came_with_rows() if may_pass else None,
            trained_elsewhere=refitting.trained_elsewhere(played) if may_pass else None,
            harms={name: harm for name, harm in harms.items() if isinstance(harm, Harm)},
            hidden_models={one.place: one.weights_sha256 for one in played.remarks[0].hidden},
            circumstances=self._circumstances(),
        )

    def _came_with_rows(self) -> str | None:
        """With a holdout, the game does test what such rows do to the answers."""
        model = self.subject.estimator
        if self.policy.covers_context:
            # An object that was fitted before may travel as it is. Made-up rows are judged apart.
            travels = model if not self.subject.rows_differ else clone(model)
            return refitting.rows_it_came_with(travels, self.table)
        if self.table.held_out.any():
            return None
        return refitting.rows_it_came_with(clone(model), self.table)

    def _circumstances(self) -> Circumstances:
        known, info = self.circumstances, self.subject.info
        return replace(
            known,
            sampled="not_sampled" in self.table.left_out,
            weights_unknown=self.subject.shows_attention and info.weights_sha256 is None,
            doubts_about_input=(*known.doubts_about_input, *self.table.doubts),
        )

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


def _holdings(played: Played, verbatim: int) -> Holdings:
    """`verbatim` counts where the context is the real rows, and nothing is there by chance."""
    copied, stored = played.copied, played.remarks[0].stored
    holdings = Holdings(rows_verbatim=verbatim)
    if copied:
        holdings = Holdings(
            rows_verbatim=copied.exactly,
            rows_nearly=copied.nearly,
            identifying_values=copied.identifying_values,
        )
    if stored:
        holdings = replace(
            holdings,
            rows_stored=stored.rows,
            stored_in=stored.places,
            unexplained=stored.unexplained,
        )
    return holdings
