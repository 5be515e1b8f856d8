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
from tabaudit.game.evidence import Evidence
from tabaudit.results.figures import AttackResult, Estimate
from tabaudit.stats.roc import Roc
from tabaudit.threats.membership.attack import Attack
from tabaudit.threats.membership.scoring import GOALS, Goal, Scores, counted_leak, leak_of

MOST_THREADS = 8
# A choice among learned attacks ties the folds together a little, so its intervals are wider.
ALPHA, ALPHA_WHEN_CHOICES_DIFFER = 0.05, 0.025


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
    strongest: dict[Access, AttackResult] = field(default_factory=dict)

    @classmethod
    def of(
        cls, evidence: Evidence, attacks: Sequence[Attack], levels: Sequence[Access]
    ) -> "Standings":
        threads = min(os.cpu_count() or 1, MOST_THREADS)
        with without_quoting_data("An attack could not run"), ThreadPoolExecutor(threads) as pool:
            results = pool.map(partial(_run, evidence), attacks)
            raw = {attack.name: score for attack, score in zip(attacks, results, strict=True)}
        scores = Scores.of(evidence.lines, raw)
        table = {attack.name: _result(attack, scores, raw[attack.name]) for attack in attacks}
        standings = cls(raw, scores, table)
        standings._find_strongest(levels)
        return standings

    def open_to(self, access: Access) -> list[str]:
        return [name for name in self.raw if includes(access, self.attacks[name].access)]

    def _find_strongest(self, levels: Sequence[Access]) -> None:
        """An attacker picks the best attack for each goal, those of lower levels included."""
        best: dict[Goal, _Choice] = {}
        for level in levels:
            for goal in GOALS:
                choice = self._choice(level, goal)
                if goal not in best or _no_worse(choice.estimate, best[goal].estimate):
                    best[goal] = choice
            name = self._entry_for(level, best)
            self.strongest[level] = self.attacks[name].changed(attack=name)

    def _choice(self, level: Access, goal: Goal) -> _Choice:
        chosen = self.scores.choose(self.open_to(level), goal)
        alpha = ALPHA if len(set(chosen)) == 1 else ALPHA_WHEN_CHOICES_DIFFER
        roc = self.scores.roc(self.scores.pooled(chosen))
        return _Choice(chosen, roc, roc.auc(alpha) if goal is None else roc.tpr(goal, alpha))

    def _entry_for(self, level: Access, best: Mapping[Goal, _Choice]) -> str:
        """The name of the one attack that was chosen, or of a new entry for the mix."""
        used = {name for choice in best.values() if choice.estimate for name in choice.attacks}
        if len(used) == 1:
            return used.pop()
        area, found, found_rarely = (best[goal].estimate for goal in GOALS)
        assert area is not None
        self.attacks[f"best_of_{level}"] = AttackResult(
            **dict(counted_leak(best[None].roc, area, found, found_rarely)),
            access=level,
            description=f"Chosen on other rows among {', '.join(sorted(used))}",
        )
        return f"best_of_{level}"


def _run(evidence: Evidence, attack: Attack) -> Array:
    return np.asarray(attack.run(evidence)[evidence.lines.scored])


def _result(attack: Attack, scores: Scores, raw: Array) -> AttackResult:
    roc = scores.roc(scores.by_attack[attack.name])
    return AttackResult(
        **dict(leak_of(roc)),
        access=attack.access,
        description=attack.description,
        one_sided_auc=scores.roc(raw).area,
        tpr_at_no_false_alarm=float(roc.found_at(0.0)),
    )


def _no_worse(estimate: Estimate | None, other: Estimate | None) -> bool:
    return other is None or (estimate is not None and estimate.value >= other.value)
