"""From a game that was played to the findings that the judge rules on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from sklearn.base import clone

from tabaudit.data.table import Table
from tabaudit.defenses.base import strictest_guarantee
from tabaudit.game.play import Played
from tabaudit.game.subject import Subject
from tabaudit.gate.findings import Circumstances, Findings
from tabaudit.gate.policy import Policy
from tabaudit.results.harms import Harm, NoHarm
from tabaudit.results.membership import Holdings
from tabaudit.threats.membership import controls, refitting
from tabaudit.threats.membership.finding import MembershipOutcome, first_look, leak_of_fresh_fits
from tabaudit.threats.threat import Scope


def first_findings(targets: Played, scope: Scope) -> Findings:
    """From the attacks that cost nothing, with intervals that leave room for a second look."""
    look, lines = first_look(targets, scope), targets.evidence.lines
    population = {"same_population": controls.same_population(lines)} if lines.one_target else {}
    return Findings(
        rows=len(targets.game.table.ids),
        strongest=look.strongest,
        attacks=look.attacks,
        utility=targets.utility,
        controls=population,
        holdings=_holdings(targets, verbatim=0),
    )


@dataclass(frozen=True)
class Gathering:
    played: Played
    policy: Policy
    circumstances: Circumstances
    cut_short: bool

    def findings(
        self, membership: MembershipOutcome, harms: Mapping[str, Harm | NoHarm]
    ) -> Findings:
        played = self.played
        found, guarantee = membership.finding, strictest_guarantee(self._subject.estimator)
        fresh_fits, unlike_any_fit = None, 0
        if self._subject.fitted is not None and not self.cut_short:
            fresh_fits = leak_of_fresh_fits(membership.attacked, self.policy.access)
            if not self._subject.rows_differ:
                unlike_any_fit = refitting.members_unlike_any_fit(played.evidence)
        may_pass = self.circumstances.full_strength and not self.cut_short
        return Findings(
            rows=len(self._table.ids),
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
        model = self._subject.estimator
        if self.policy.covers_context:
            # An object that was fitted before may travel as it is. Made-up rows are judged apart.
            travels = model if not self._subject.rows_differ else clone(model)
            return refitting.rows_it_came_with(travels, self._table)
        if self._table.held_out.any():
            return None
        return refitting.rows_it_came_with(clone(model), self._table)

    def _circumstances(self) -> Circumstances:
        known, info = self.circumstances, self._subject.info
        return replace(
            known,
            sampled="not_sampled" in self._table.left_out,
            weights_unknown=self._subject.shows_attention and info.weights_sha256 is None,
            doubts_about_input=(*known.doubts_about_input, *self._table.doubts),
        )

    @property
    def _subject(self) -> Subject:
        return self.played.game.subject

    @property
    def _table(self) -> Table:
        return self.played.game.table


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
