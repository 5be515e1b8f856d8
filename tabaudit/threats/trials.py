"""Threats that try something on each person, and compare how often it works on either side."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabaudit.access import Access, includes
from tabaudit.arrays import Array
from tabaudit.errors import AuditError
from tabaudit.game.attempts import ENDED_EARLY, Attempt
from tabaudit.game.lines import Lines
from tabaudit.game.play import Game, Played
from tabaudit.game.swap import inside_and_outside
from tabaudit.results.harms import Advantage, Harm, NoHarm
from tabaudit.stats.advantage import advantage
from tabaudit.threats.threat import Scope, Threat

ALPHA = 0.05


@dataclass(frozen=True, kw_only=True)
class TrialThreat(Threat[Harm | NoHarm]):
    success: str
    """What counts as a success, as a phrase."""
    lowest_access: Access
    limit: float
    """The default limit on the advantage."""
    attempt: Attempt
    people_for_one_toss: float = math.inf
    """With this many, one toss gives an interval that is narrow beside the default limit."""

    def prepare(self, game: Game, scope: Scope) -> Game:
        if not includes(scope.widest_access, self.lowest_access):
            return game
        game = replace(game, attempts={**game.attempts, self.name: self.attempt})
        has_room = scope.max_advantage is None or scope.max_advantage >= self.limit
        if has_room and game.table.unit.max() + 1 >= self.people_for_one_toss:
            return replace(game, in_first_toss_only=(*game.in_first_toss_only, self.name))
        return game

    def find(self, played: Played, scope: Scope) -> Harm | NoHarm:
        if not includes(scope.widest_access, self.lowest_access):
            return NoHarm(
                self.question, f"it needs {self.lowest_access} access, and the audit is for less"
            )
        if self.name not in played.game.attempts:
            return NoHarm(self.question, "the fail was certain before", applies=True)
        tried = {one.key: won for one, won in played.successes.items() if one.threat == self.name}
        if not tried:
            return NoHarm(self.question, self._excuse(played))
        ended_early = (tried.pop(ENDED_EARLY, np.zeros(1)) == 1).any()
        # The intervals hold for all keys at once, since the worst one is reported.
        lines, alpha = played.evidence.lines, ALPHA / len(tried)
        by_key = {key: _advantage(lines, won, alpha) for key, won in tried.items()}
        if ended_early:
            by_key = {key: _open_upwards(found) for key, found in by_key.items()}
        return Harm(self.question, self.success, self.limit, by_key, bool(ended_early))

    def _excuse(self, played: Played) -> str:
        excuses: Sequence[str] = [
            remarks.excuses[self.name] for remarks in played.remarks if self.name in remarks.excuses
        ]
        if not excuses:
            raise AuditError(f"The test of {self.name} gave no result, so there is no verdict.")
        return excuses[0]


def _open_upwards(found: Advantage) -> Advantage:
    """An attack that stopped early might have achieved anything, so it can earn no pass."""
    return found.changed(advantage_interval=(found.estimate.low, 1.0))


def _advantage(lines: Lines, success: Array, alpha: float) -> Advantage:
    tried = np.flatnonzero(~np.isnan(success))
    if lines.one_target:
        # A small holdout recurs in several blocks, and must count once.
        tried = tried[np.unique(lines.row[tried], return_index=True)[1]]
    won, member, person = success[tried].astype(float), lines.member[tried], lines.unit[tried]
    if member.all() or not member.any():
        raise AuditError("A threat was tried on one side only, so there is no verdict.")
    return _compare_sides(won, member, person, alpha)


def compare_pair(first: Array, second: Array, alpha: float) -> Advantage:
    """From the successes in two swapped trials that were played on their own."""
    inside, outside = inside_and_outside(first.astype(float), second.astype(float))
    member = np.repeat([True, False], len(inside))
    person = np.tile(np.arange(len(inside)), 2)
    return _compare_sides(np.concatenate([inside, outside]), member, person, alpha)


def _compare_sides(won: Array, member: Array, person: Array, alpha: float) -> Advantage:
    gap = advantage(won, member, person, alpha)
    return Advantage(
        members=won[member].mean(),
        others=won[~member].mean(),
        advantage=gap.value,
        advantage_interval=gap.interval,
        people=len(np.unique(person)),
    )
