"""Runs the attacks, and finds the strongest at each access level."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from tabaudit.access import Access, includes
from tabaudit.arrays import Array
from tabaudit.errors import without_quoting_data
from tabaudit.game.evidence import Evidence, MissingSignal
from tabaudit.results.figures import AttackResult, Estimate
from tabaudit.stats.roc import Roc
from tabaudit.threats.membership.attack import Attack
from tabaudit.threats.membership.scoring import GOALS, Goal, Scores, counted_leak, leak_of

MOST_THREADS = 8
ALPHA = 0.05


@dataclass(frozen=True)
class _Choice:
    """The attack that was chosen for each fold, and how they do together."""

    attacks: Sequence[str]
    roc: Roc
    estimate: Estimate | None


@dataclass(frozen=True)
class Standings:
    raw: Mapping[str, Array]
    """Each attack's own score on the scored lines."""
    scores: Scores
    attacks: dict[str, AttackResult]
    failed: Mapping[str, str]
    """Why an attack that should have run did not."""
    alpha: float
    strongest: dict[Access, AttackResult] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        evidence: Evidence,
        attacks: Sequence[Attack],
        levels: Sequence[Access],
        alpha: float = ALPHA,
    ) -> "Standings":
        threads = min(os.cpu_count() or 1, MOST_THREADS)
        with without_quoting_data("An attack could not run"), ThreadPoolExecutor(threads) as pool:
            results = list(zip(attacks, pool.map(partial(_run, evidence), attacks), strict=True))
        ran = [(attack, score) for attack, score in results if not isinstance(score, str)]
        raw = {attack.name: score for attack, score in ran}
        scores = Scores.of(evidence.lines, raw)
        table = {attack.name: _result(attack, scores, score, alpha) for attack, score in ran}
        failed = {attack.name: reason for attack, reason in results if isinstance(reason, str)}
        standings = cls(raw, scores, table, failed, alpha)
        standings._find_strongest([level for level in levels if standings.open_to(level)])
        return standings

    def open_to(self, access: Access) -> list[str]:
        return [name for name in self.raw if includes(access, self.attacks[name].access)]

    def best_among(self, names: Sequence[str], level: Access) -> AttackResult:
        return self._mix(level, {goal: self._choice(names, goal) for goal in GOALS})

    def _find_strongest(self, levels: Sequence[Access]) -> None:
        """An attacker picks the best attack for each goal, those of lower levels included."""
        best: dict[Goal, _Choice] = {}
        for level in levels:
            for goal in GOALS:
                choice = self._choice(self.open_to(level), goal)
                if goal not in best or _no_worse(choice.estimate, best[goal].estimate):
                    best[goal] = choice
            name = self._entry_for(level, best)
            self.strongest[level] = self.attacks[name].changed(attack=name)

    def _choice(self, names: Sequence[str], goal: Goal) -> _Choice:
        chosen = self.scores.choose(names, goal)
        # A choice among learned attacks ties the folds together a little, so it is less sure.
        alpha = self.alpha if len(set(chosen)) == 1 else self.alpha / 2
        roc = self.scores.roc(self.scores.pooled(chosen))
        return _Choice(chosen, roc, roc.auc(alpha) if goal is None else roc.tpr(goal, alpha))

    def _entry_for(self, level: Access, best: Mapping[Goal, _Choice]) -> str:
        """The name of the one attack that was chosen, or of a new entry for the mix."""
        used = _attacks_used(best)
        if len(used) == 1:
            return used[0]
        self.attacks[f"best_of_{level}"] = self._mix(level, best)
        return f"best_of_{level}"

    @staticmethod
    def _mix(level: Access, best: Mapping[Goal, _Choice]) -> AttackResult:
        area, found, found_rarely = (best[goal].estimate for goal in GOALS)
        assert area is not None
        return AttackResult(
            **dict(counted_leak(best[None].roc, area, found, found_rarely)),
            access=level,
            description=f"Chosen on other rows among {', '.join(_attacks_used(best))}",
        )


def _attacks_used(best: Mapping[Goal, _Choice]) -> list[str]:
    return sorted({name for choice in best.values() if choice.estimate for name in choice.attacks})


def _run(evidence: Evidence, attack: Attack) -> Array | str:
    """The scores, or why there are none."""
    try:
        scores = np.asarray(attack.run(evidence)[evidence.lines.scored])
    except MissingSignal as missing:
        return str(missing)
    member = evidence.lines.member[evidence.lines.scored]
    if len(np.unique(member[~np.isnan(scores)])) < 2:
        return "it gave no scores"
    return scores


def _result(attack: Attack, scores: Scores, raw: Array, alpha: float) -> AttackResult:
    roc = scores.roc(scores.by_attack[attack.name])
    return AttackResult(
        **dict(leak_of(roc, alpha)),
        access=attack.access,
        description=attack.description,
        one_sided_auc=scores.roc(raw).area,
        tpr_at_no_false_alarm=float(roc.found_at(0.0)),
    )


def _no_worse(estimate: Estimate | None, other: Estimate | None) -> bool:
    return other is None or (estimate is not None and estimate.value >= other.value)
