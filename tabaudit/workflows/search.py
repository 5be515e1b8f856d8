"""Finds the settings of a defense with the best utility that should keep the limits.

The model is the costly part. Where a defense replaces every row, the leak is estimated from attacks
on those rows alone, and `mini` compares their utility in place of a large model.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from sklearn.dummy import DummyClassifier, DummyRegressor

from tabaudit.access import Access, includes
from tabaudit.data.table import Table
from tabaudit.defenses.description import Ladder, Settings, Situation
from tabaudit.defenses.registry import defense_named, make_defense
from tabaudit.errors import AuditError
from tabaudit.estimators import Estimator
from tabaudit.execution.runner import Runner
from tabaudit.execution.workers import Workers
from tabaudit.game.play import Game, Match
from tabaudit.game.splits import Block
from tabaudit.game.subject import Subject
from tabaudit.gate import outlook
from tabaudit.gate.policy import Policy
from tabaudit.models import nesting
from tabaudit.models.registry import load_model
from tabaudit.results.defend import Candidate, RoughLeak
from tabaudit.results.figures import Leak, Utility
from tabaudit.threats.membership import training
from tabaudit.threats.membership.finding import MEMBERSHIP, Attacked
from tabaudit.threats.membership.groups import by_group
from tabaudit.threats.threat import Scope
from tabaudit.workflows.planning import (
    deployed_size,
    is_large_model,
    plan_blocks,
    require_auditable,
    situation,
)

# A short audit has half the references of a full one, and blocks for about this many people.
TOSSES, PEOPLE = 4, 450
# With fewer people, chance would send the search far. Where no model is fitted, it tosses more.
MOST_TOSSES = 10
# What one rung takes off the attacker's advantage, and the advantage that the limits leave.
FALL_PER_RUNG, ALLOWED_ADVANTAGE = 1.25, 0.04
# One estimate that is too high by chance must not send the search far.
MOST_RUNGS_AT_ONCE = 3
# Of the advantage that the attacker's own models of the rows give, a model on those rows gives
# about this part. A small one's errors hide more, unless a person's several rows average them out.
SHOWN_BY_A_MODEL, SHOWN_BY_A_SMALL_MODEL = 0.9, 0.65
# Attention shows about this part of the advantage that holding the rows gives.
SHOWN_BY_ATTENTION = 0.45
# Utility is measured with about this error, so a later ladder must be better by as much to win.
MERIT_ERROR = 0.01
# A ladder that leads by more than its further rungs could cost need not be scored again.
MOST_COST_OF_A_RUNG = 0.008


@dataclass(frozen=True)
class _Climb:
    ladder: Ladder
    """From the rung that is to be tried next."""
    handicap: float
    merit: float
    holds: bool = False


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
    _utilities: list[tuple[Settings, Utility]] = field(default_factory=list)

    def best(self, fixed: Settings) -> Ladder:
        """The most useful settings that hold, then the stronger ones of their ladder.

        If none holds, the strongest of the ladder that comes closest.
        """
        ladders = defense_named(self.defense).ladders(self._situation, fixed)
        if len(ladders) == 1:
            return self._from_first_that_holds(ladders[0]) or ladders[0][-1:]
        waiting = [self._climb(ladder, MERIT_ERROR * place) for place, ladder in enumerate(ladders)]
        # Stronger settings only cost utility, so a ladder that holds and still leads is the best.
        while waiting:
            waiting.sort(key=lambda climb: climb.merit - climb.handicap)
            top = waiting.pop()
            if top.holds:
                return top.ladder
            ladder = self._from_first_that_holds(top.ladder)
            if not ladder:
                continue
            least = top.merit - top.handicap - MOST_COST_OF_A_RUNG * (len(top.ladder) - len(ladder))
            if all(least > climb.merit - climb.handicap for climb in waiting):
                return ladder
            waiting.append(replace(self._climb(ladder, top.handicap), holds=True))
        return [min(self.tried, key=lambda candidate: candidate.excess).settings]

    def likeliest(self, fixed: Settings) -> Settings:
        """Before any search, the settings to plan the time by."""
        return defense_named(self.defense).ladders(self._situation, fixed)[0][0]

    @property
    def candidates(self) -> list[Candidate]:
        """Those whose leak was estimated, with their utility where that was measured."""
        return [
            candidate.changed(utility=self._known_utility(candidate.settings))
            for candidate in self.tried
        ]

    @cached_property
    def scorer(self) -> Subject:
        """The model that compares the settings' utility. The audit is always of the real one."""
        model = self.undefended
        is_bare = nesting.core(model.estimator) is model.estimator
        if not (is_large_model(model) and is_bare and defense_named(self.defense).changes_rows):
            return model
        mini = Subject.of(load_model("mini", self.table.task, estimators=1, device="cpu"))
        try:
            require_auditable(mini, self.table, len(self.table), "context")
        except AuditError:
            return model
        return mini

    def _from_first_that_holds(self, ladder: Ladder) -> Ladder:
        """Empty if no rung holds. A lone choice is left to the full audit."""
        if len(ladder) == 1 and not self._utilities:
            return ladder
        while True:
            self.tried.append(self._estimate(ladder[0]))
            excess = self.tried[-1].excess
            if excess <= 0:
                return ladder
            if len(ladder) == 1:
                return []
            ladder = stronger(ladder, excess)

    def _climb(self, ladder: Ladder, handicap: float) -> _Climb:
        """The merit is the mean of the headline figure and, for classes, the accuracy."""
        utility = self._known_utility(ladder[0])
        if utility is None:
            utility = self._score(ladder[0])
            self._utilities.append((ladder[0], utility))
        _, headline = utility.headline
        return _Climb(ladder, handicap, (headline + (utility.accuracy or headline)) / 2)

    def _score(self, settings: Settings) -> Utility:
        label, runner = _label("Scoring", settings), self.runner
        stands_in = self.scorer is not self.undefended
        if stands_in:
            settings = defense_named(self.defense).for_stand_in(settings)
            # On another machine, `mini` may lie at another path.
            runner = replace(runner, workers=Workers())
        game = self._game(settings, self.scorer.estimator)
        blocks = [block.target_only() for block in self._blocks()]
        match = Match(game, blocks, runner, label, is_cheap=stands_in)
        return match.whole(score_references=False).utility

    def _known_utility(self, settings: Settings) -> Utility | None:
        return next((utility for known, utility in self._utilities if known == settings), None)

    @cached_property
    def _situation(self) -> Situation:
        return situation(self.undefended, self.table, self.policy.access)

    @cached_property
    def _people(self) -> int:
        return int(self.table.unit.max()) + 1

    def _blocks(self, fits_a_model: bool = True) -> Sequence[Block]:
        tosses = TOSSES
        if not fits_a_model and self._people < PEOPLE:
            tosses = min(round(TOSSES * PEOPLE / self._people), MOST_TOSSES)
        blocks = plan_blocks(self.table, deployed_size(self.table), True, self.seed, tosses)
        return blocks[: math.ceil(PEOPLE * len(blocks) / self._people)]

    def _game(self, settings: Settings, model: Estimator) -> Game:
        subject = Subject.of(make_defense(self.defense, model, settings))
        size = deployed_size(self.table)
        return Game(subject, self.table, size, self.seed, access=self.policy.access)

    def _estimate(self, settings: Settings) -> Candidate:
        model, access = self.undefended.estimator, self.policy.access
        rows_alone = make_defense(self.defense, model, settings).replaces_every_row()
        if rows_alone:
            blind = DummyClassifier() if self.table.task == "classification" else DummyRegressor()
            game = replace(self._game(settings, blind), access="context")
            scope = Scope(["context"], "context", self.policy.limits, "context")
        else:
            game = self._game(settings, model)
            levels = [level for level in game.subject.levels_for(access) if includes(access, level)]
            scope = Scope(levels, access, self.policy.limits, access)
        game, label = MEMBERSHIP.prepare(game, scope), _label("Attacking", settings)
        blocks = self._blocks(fits_a_model=not rows_alone)
        match = Match(game, blocks, self.runner, label, is_cheap=rows_alone)
        played = match.whole(score_references=True)
        attacked = Attacked.of(played, scope)
        leaks: dict[Access, Leak] = {**attacked.standings.strongest}
        scores = attacked.scores_open_to(scope.access)
        if rows_alone:
            leaks |= self._leaks_of_a_model(attacked)
        if not includes(access, scope.access):
            scores = {name: scores[name] for name in training.SIGNALS}
        groups = by_group(played.evidence.lines, scores, scope.limits)
        return Candidate(
            settings=settings,
            strongest={
                level: RoughLeak(auc=leak.auc, tpr_at_1pct_fpr=leak.tpr_at_1pct_fpr)
                for level, leak in leaks.items()
            },
            excess=outlook.excess(leaks, groups, self.policy, self._people),
        )

    def _leaks_of_a_model(self, attacked: Attacked) -> dict[Access, Leak]:
        """What a model on these rows would give away, judging by the attacks on the rows."""
        standings = attacked.standings
        trained = max((standings.attacks[name] for name in training.SIGNALS), key=lambda a: a.auc)
        errs_much = self._situation.cheap_to_fit and self.table.person is None
        part = SHOWN_BY_A_SMALL_MODEL if errs_much else SHOWN_BY_A_MODEL
        advantage = part * (trained.auc - 0.5)
        lowest: Access = "labels" if self.policy.access == "labels" else "probabilities"
        leaks: dict[Access, Leak] = {lowest: trained.changed(auc=0.5 + advantage)}
        if self.undefended.shows_attention:
            by_attention = SHOWN_BY_ATTENTION * (standings.strongest["context"].auc - 0.5)
            leaks["attention"] = trained.changed(auc=0.5 + max(advantage, by_attention))
        return leaks


def stronger(ladder: Ladder, excess: float) -> Ladder:
    """The ladder from the rung that should take `excess` off the AUC, and at least one further."""
    rungs = math.ceil(math.log(1 + max(excess, 0) / ALLOWED_ADVANTAGE, FALL_PER_RUNG))
    return ladder[min(max(rungs, 1), MOST_RUNGS_AT_ONCE, len(ladder) - 1) :]


def _label(verb: str, settings: Settings) -> str:
    shown = (f"{name} {value}" for name, value in settings.items() if value and name != "keep")
    return f"{verb} {', '.join(shown)}"
