"""Membership as a threat: from a played game to every figure on it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tabaudit.access import Access
from tabaudit.arrays import Array
from tabaudit.data.sameness import row_hashes
from tabaudit.defenses.base import strictest_guarantee
from tabaudit.game.evidence import Evidence
from tabaudit.game.play import Played
from tabaudit.game.signals import Sensor
from tabaudit.results.figures import Leak
from tabaudit.results.membership import Control, MembershipFinding
from tabaudit.stats.calibration import reliability
from tabaudit.threats.membership import controls, curves, learned
from tabaudit.threats.membership.attack import Attack
from tabaudit.threats.membership.epsilon import epsilon_bound
from tabaudit.threats.membership.groups import by_group
from tabaudit.threats.membership.registry import attacks_by_level
from tabaudit.threats.membership.scoring import Scores, leak_of
from tabaudit.threats.membership.standings import Standings
from tabaudit.threats.membership.verbatim import VERBATIM
from tabaudit.threats.threat import Scope, Threat


@dataclass(frozen=True)
class Attacked:
    """A game after every attack that applies has run."""

    evidence: Evidence
    standings: Standings
    not_run: dict[str, str]

    @classmethod
    def of(cls, played: Played, scope: Scope) -> "Attacked":
        reasons = {attack.name: _why_not(attack, played, scope) for attack in attacks_by_level()}
        attacks = [attack for attack in attacks_by_level() if reasons[attack.name] is None]
        evidence = played.evidence
        for attack in attacks:
            if attack.derive:
                evidence = evidence.adding(attack.derive(evidence.up_to(attack.access)))
        not_run = {name: reason for name, reason in reasons.items() if reason is not None}
        return cls(evidence, Standings.of(evidence, attacks, scope.levels), not_run)

    def scores_open_to(self, access: Access) -> dict[str, Array]:
        return {name: self.standings.raw[name] for name in self.standings.open_to(access)}


@dataclass(frozen=True)
class MembershipOutcome:
    finding: MembershipFinding
    rows: pd.DataFrame
    """`row`, `risk` and `amia` for each input row."""
    attacked: Attacked


@dataclass(frozen=True, kw_only=True)
class Membership(Threat[MembershipOutcome]):
    def sensors(self, scope: Scope) -> list[type[Sensor]]:
        attacks = [attack for attack in attacks_by_level() if attack.access in scope.levels]
        return list(dict.fromkeys(sensor for attack in attacks for sensor in attack.sensors))

    def find(self, played: Played, scope: Scope) -> MembershipOutcome:
        attacked = Attacked.of(played, scope)
        evidence, standings = attacked.evidence, attacked.standings
        scores, visible = standings.scores, evidence.up_to(scope.access)
        risk = scores.risk(standings.open_to(scope.access))
        amia = standings.raw.get("amia", np.full(len(risk), np.nan))
        rows = scores.member_rows(played.game.table, {"risk": risk, "amia": amia})
        guarantee = strictest_guarantee(played.game.subject.estimator)
        finding = MembershipFinding(
            attacks=standings.attacks,
            strongest=standings.strongest,
            not_run=attacked.not_run,
            unique_rows_verbatim=_unique_rows_verbatim(evidence),
            groups=by_group(evidence.lines, attacked.scores_open_to(scope.access), scope.limits),
            controls=_controls(played, visible),
            epsilon=epsilon_bound(visible, guarantee.delta if guarantee else 0.0),
            calibration=reliability(risk, scores.member),
            heads=curves.by_head(evidence),
            curves=curves.by_level(standings),
            histograms=curves.histograms(risk, scores.member, rows["risk"].dropna().to_numpy()),
        )
        return MembershipOutcome(finding, rows, attacked)


MEMBERSHIP = Membership(name="membership", question="Can someone tell whose records were used?")


def leak_of_fresh_fits(attacked: Attacked, access: Access) -> Leak:
    """The leak of the references, as if they were the targets."""
    with_references = attacked.evidence.with_references
    lines = replace(with_references.lines, score_references=True)
    evidence = Evidence(lines, with_references.signals).up_to(access)
    if f"calibrated_{access}" in attacked.not_run:
        score = evidence[VERBATIM]
    else:
        score = learned.calibrated(evidence)
    scores = Scores.of(lines, {"fresh": np.where(lines.toss > 0, score, np.nan)})
    return leak_of(scores.roc(scores.by_attack["fresh"]))


def _why_not(attack: Attack, played: Played, scope: Scope) -> str | None:
    if attack.access not in scope.levels:
        return f"the model shows no {attack.access}"
    return next(filter(None, map(played.excuse_of, attack.sensors)), None)


def _controls(played: Played, visible: Evidence) -> dict[str, Control]:
    held = {
        "no_members": controls.no_members(visible),
        "planted_leak": controls.planted_leak(played),
    }
    if visible.lines.one_target:
        held["same_population"] = controls.same_population(visible.lines)
    return held


def _unique_rows_verbatim(evidence: Evidence) -> int | None:
    """In the context that shows most. Copies of a row count as that one row."""
    if VERBATIM not in evidence.signals:
        return None
    lines, table = evidence.lines, evidence.lines.table
    same_values = row_hashes(table.X, np.zeros(len(table)))
    holders = pd.Series(table.unit).groupby(same_values).transform("nunique").to_numpy()
    shown = lines.scored & lines.member & (evidence[VERBATIM] > 0) & (holders[lines.row] == 1)
    return len(np.unique(lines.row[shown]))
