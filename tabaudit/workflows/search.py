"""Finds the settings of a defense with the best utility that keep the limits."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from sklearn.dummy import DummyClassifier, DummyRegressor

from tabaudit.data.table import Table
from tabaudit.defenses.description import Ladder, Settings
from tabaudit.defenses.registry import defense_named, make_defense
from tabaudit.estimators import Estimator
from tabaudit.execution.runner import Runner
from tabaudit.game.play import Game, Played
from tabaudit.game.splits import Block
from tabaudit.game.subject import Subject
from tabaudit.gate import outlook
from tabaudit.gate.policy import Policy
from tabaudit.results.defend import Candidate, RoughLeak
from tabaudit.threats.membership.finding import MEMBERSHIP, Attacked
from tabaudit.threats.membership.groups import by_group
from tabaudit.threats.threat import Scope
from tabaudit.workflows.planning import deployed_size, plan_blocks, situation

# An attack on a model rarely falls further than this behind the attack on its context.
MODEL_HIDES = 0.03
# About what one stronger setting takes off the AUC, so a large excess skips a few.
EXCESS_PER_RUNG, MOST_RUNGS_AT_ONCE = 0.012, 3
UTILITY_BLOCKS = 3


@dataclass(frozen=True)
class _Climb:
    ladder: Ladder
    rung: int
    merit: float


@dataclass
class Search:
    undefended: Subject
    defense: str
    table: Table
    """Members only: the rows that are reserved for the gate have no say."""
    policy: Policy
    seed: int
    runner: Runner
    tried: list[Candidate] = field(default_factory=list)

    def best(self, fixed: Settings) -> Settings:
        """The most useful settings that hold, or if none does, those that come closest."""
        known = situation(self.undefended, self.table, self.policy.access)
        ladders = defense_named(self.defense).ladders(known, fixed)
        if len(ladders) == 1 and len(ladders[0]) == 1:
            return ladders[0][0]

        def climb(ladder: Ladder, rung: int) -> _Climb:
            return _Climb(ladder, rung, self._merit(ladder[rung]) if len(ladders) > 1 else 0.0)

        waiting, rung = [], 0
        for ladder in ladders:
            # Later ladders leak more, so each starts where the one before did.
            rung = self._first_rung(ladder, rung)
            waiting.append(climb(ladder, rung))
        # Stronger settings only cost utility, so the first that holds, best first, is the best.
        while waiting:
            waiting.sort(key=lambda candidate: candidate.merit)
            top = waiting.pop()
            excess = self._excess_with_model(top.ladder[top.rung])
            if excess <= 0:
                return top.ladder[top.rung]
            if top.rung < len(top.ladder) - 1:
                waiting.append(climb(top.ladder, _higher(top.rung, excess, top.ladder)))
        with_model = [candidate for candidate in self.tried if candidate.utility]
        return min(with_model, key=lambda candidate: candidate.excess).settings

    def _first_rung(self, ladder: Ladder, rung: int) -> int:
        """Attacks on the released rows need no model, so they rule out mild settings cheaply."""
        first = make_defense(self.defense, self.undefended.estimator, ladder[0])
        if self.policy.access != "context" or not first.replaces_every_row():
            return 0
        while rung < len(ladder) - 1:
            excess = self._excess_of_rows(ladder[rung])
            if excess <= 0:
                break
            rung = _higher(rung, excess, ladder)
        return rung

    @cached_property
    def _blocks(self) -> list[Block]:
        return plan_blocks(self.table, deployed_size(self.table), False, self.seed)

    def _play(self, settings: Settings, model: Estimator, blocks: Sequence[Block]) -> Played:
        subject = Subject.of(make_defense(self.defense, model, settings))
        sensors = MEMBERSHIP.sensors(self._scope(subject))
        game = Game(subject, self.table, deployed_size(self.table), self.seed, sensors)
        shown = ", ".join(f"{name} {value}" for name, value in settings.items() if value)
        return game.play(blocks, self.runner, f"Trying {shown}", score_references=True)

    def _scope(self, subject: Subject) -> Scope:
        return Scope(subject.levels, self.policy.access, self.policy.limits)

    def _merit(self, settings: Settings) -> float:
        """The headline figure, plus half the mean of the two accuracies."""
        blocks = [block.target_only() for block in self._blocks[:UTILITY_BLOCKS]]
        utility = self._play(settings, self.undefended.estimator, blocks).utility
        accuracies = (utility.accuracy or 0) + (utility.balanced_accuracy or 0)
        return utility.headline[1] + accuracies / 4

    def _excess_with_model(self, settings: Settings) -> float:
        played = self._play(settings, self.undefended.estimator, self._blocks[:1])
        candidate = self._candidate(settings, played, self._scope(played.game.subject), self.policy)
        self.tried.append(candidate.changed(utility=played.utility))
        return candidate.excess

    def _excess_of_rows(self, settings: Settings) -> float:
        blind = DummyClassifier() if self.table.task == "classification" else DummyRegressor()
        played = self._play(settings, blind, self._blocks[:1])
        of_model = self.policy.limits_by_level["probabilities"]
        max_auc = min(self.policy.limits.max_auc, of_model.max_auc + MODEL_HIDES)
        policy = Policy("context", {"context": replace(self.policy.limits, max_auc=max_auc)})
        scope = Scope(["context"], "context", policy.limits)
        self.tried.append(self._candidate(settings, played, scope, policy))
        return self.tried[-1].excess

    def _candidate(
        self, settings: Settings, played: Played, scope: Scope, policy: Policy
    ) -> Candidate:
        attacked = Attacked.of(played, scope)
        strongest = attacked.standings.strongest
        groups = by_group(
            played.evidence.lines, attacked.scores_open_to(scope.access), scope.limits
        )
        rough = {
            level: RoughLeak(auc=leak.auc, tpr_at_1pct_fpr=leak.tpr_at_1pct_fpr)
            for level, leak in strongest.items()
        }
        excess = outlook.excess(strongest, groups, policy)
        return Candidate(settings=settings, strongest=rough, excess=excess)


def _higher(rung: int, excess: float, ladder: Ladder) -> int:
    steps = min(1 + int(excess / EXCESS_PER_RUNG), MOST_RUNGS_AT_ONCE)
    return min(rung + steps, len(ladder) - 1)
