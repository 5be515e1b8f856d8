"""Membership as a threat: from a played game to every figure on it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tabaudit.access import Access
from tabaudit.arrays import Array
from tabaudit.data.sameness import row_hashes
from tabaudit.defenses.base import defenses_in, strictest_guarantee
from tabaudit.game.evidence import Evidence
from tabaudit.game.play import Game, Played
from tabaudit.game.signals import Sensor
from tabaudit.results.figures import AttackResult, Leak
from tabaudit.results.membership import Control, MembershipFinding, NotRun
from tabaudit.stats.calibration import reliability
from tabaudit.threats.membership import controls, curves, learned
from tabaudit.threats.membership.attack import Attack
from tabaudit.threats.membership.epsilon import epsilon_bound
from tabaudit.threats.membership.groups import by_group
from tabaudit.threats.membership.registry import attacks_by_level
from tabaudit.threats.membership.scoring import Scores, leak_of
from tabaudit.threats.membership.stakes import stakes
from tabaudit.threats.membership.standings import Standings
from tabaudit.threats.membership.verbatim import VERBATIM
from tabaudit.threats.threat import Scope, Threat

# A fail at the first look adds no more than this to the chance of a false one, for each limit.
FIRST_LOOK_ALPHA = 1e-4


@dataclass(frozen=True)
class Attacked:
    """A game after every attack that applies has run."""

    evidence: Evidence
    standings: Standings
    not_run: dict[str, NotRun]

    @classmethod
    def of(cls, played: Played, scope: Scope) -> "Attacked":
        attacks, not_run = _sorted_out(played, scope)
        evidence = played.evidence
        for attack in attacks:
            if attack.derive:
                evidence = evidence.adding(attack.derive(evidence.up_to(attack.access)))
        standings = Standings.of(evidence, attacks, scope.levels)
        for attack in attacks:
            if attack.name in standings.failed:
                not_run[attack.name] = NotRun(attack.access, standings.failed[attack.name], True)
        return cls(evidence, standings, not_run)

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

    def prepare(self, game: Game, scope: Scope) -> Game:
        return replace(game, sensor_kinds=self.sensors(scope))

    def find(self, played: Played, scope: Scope) -> MembershipOutcome:
        attacked = Attacked.of(played, scope)
        evidence, standings = attacked.evidence, attacked.standings
        scores, visible = standings.scores, evidence.up_to(scope.access)
        risk = scores.risk(standings.open_to(scope.access))
        amia = standings.raw.get("amia", np.full(len(risk), np.nan))
        rows = scores.member_rows(played.game.table, {"risk": risk, "amia": amia})
        guarantee = strictest_guarantee(played.game.subject.estimator)
        crowd = max((one.crowd() for one in defenses_in(played.game.subject.estimator)), default=0)
        finding = MembershipFinding(
            attacks=standings.attacks,
            strongest=standings.strongest,
            without_context=_without_context(standings, scope.access),
            stakes=stakes(
                standings.strongest[scope.access], _people_in_context(played), scope.prior
            ),
            not_run={name: why.reason for name, why in attacked.not_run.items()},
            unique_rows_verbatim=_unique_rows_verbatim(played),
            groups=by_group(
                evidence.lines, attacked.scores_open_to(scope.access), scope.limits, crowd
            ),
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
    if VERBATIM in evidence.signals and f"calibrated_{access}" in attacked.not_run:
        score = evidence[VERBATIM]
    else:
        score = learned.calibrated(evidence)
    scores = Scores.of(lines, {"fresh": np.where(lines.toss > 0, score, np.nan)})
    return leak_of(scores.roc(scores.by_attack["fresh"]))


def first_look(played: Played, scope: Scope) -> Standings:
    attacks = [attack for attack in _sorted_out(played, scope)[0] if not attack.is_costly]
    return Standings.of(played.evidence, attacks, scope.levels, FIRST_LOOK_ALPHA)


def _sorted_out(played: Played, scope: Scope) -> tuple[list[Attack], dict[str, NotRun]]:
    """The attacks that can run, and why each of the others can't."""
    attacks, not_run = [], {}
    for attack in attacks_by_level():
        reason = _why_not(attack, played, scope)
        if reason is None:
            attacks.append(attack)
        else:
            not_run[attack.name] = reason
    return attacks, not_run


def _why_not(attack: Attack, played: Played, scope: Scope) -> NotRun | None:
    if attack.access not in scope.levels:
        return NotRun(attack.access, f"the model shows no {attack.access}", failed=False)
    for sensor in attack.sensors:
        failure, excuse = played.failure_of(sensor.name()), played.excuse_of(sensor.name())
        if failure or excuse:
            return NotRun(attack.access, failure or excuse or "", failed=bool(failure))
    if attack.needs_references and not played.evidence.lines.blocks[0].has_references:
        return NotRun(attack.access, "no reference contexts were fitted", failed=True)
    return None


def _without_context(standings: Standings, access: Access) -> AttackResult:
    informed = {attack.name for attack in attacks_by_level() if attack.knows_context}
    names = [name for name in standings.open_to(access) if name not in informed]
    return standings.best_among(names, access)


def _people_in_context(played: Played) -> int:
    table = played.game.table
    members = table.unit[~table.held_out]
    return round(len(np.unique(members)) * played.game.size / len(members))


def _controls(played: Played, visible: Evidence) -> dict[str, Control]:
    held = {
        "no_members": controls.no_members(visible),
        "planted_leak": controls.planted_leak(played),
    }
    if visible.lines.one_target:
        held["same_population"] = controls.same_population(visible.lines)
    return held


def _unique_rows_verbatim(played: Played) -> int | None:
    """Where the context is the real rows. Among made-up ones, chance matches must be told apart."""
    evidence = played.evidence
    if VERBATIM not in evidence.signals or played.game.subject.rows_differ:
        return None
    lines, table = evidence.lines, evidence.lines.table
    same_values = row_hashes(table.X, np.zeros(len(table)))
    holders = pd.Series(table.unit).groupby(same_values).transform("nunique").to_numpy()
    shown = lines.scored & lines.member & (evidence[VERBATIM] > 0) & (holders[lines.row] == 1)
    return len(np.unique(lines.row[shown]))
