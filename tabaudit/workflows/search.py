"""Finds the k-anonymous settings with the best utility that keep the limits."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from sklearn.dummy import DummyClassifier, DummyRegressor

from tabaudit.arrays import Json
from tabaudit.data.splits import Block
from tabaudit.data.table import Table
from tabaudit.defenses import Defense, KAnonymousContext, make_defense
from tabaudit.defenses.description import Situation
from tabaudit.models import identity, nesting
from tabaudit.stats.utility import headline
from tabaudit.stats.verdict import Limits
from tabaudit.workflows.audit import deployed_size, plan, prepare
from tabaudit.workflows.game import Played, play
from tabaudit.workflows.measuring import measure, utility
from tabaudit.workflows.runner import Runner

# The final audit judges the upper ends of its intervals, so estimates need room below the limits.
MOST_AUC_ROOM, TPR_ROOM = 0.025, 0.007
# An attack on a model rarely falls further than this behind the attack on its context.
MODEL_HIDES = 0.03
EXCESS_PER_RUNG = 0.012
UTILITY_BLOCKS = 3


def defended(model: Any, name: str, settings: Json) -> Defense:
    return make_defense(name, model, settings)


@dataclass
class Search:
    model: Any
    table: Table
    """Members only: the rows that are reserved for the gate have no say."""
    limits: dict[str, Limits]
    access: str
    seed: int
    runner: Runner
    tried: list[Json] = field(default_factory=list)

    def best(self, fixed: Json) -> Json:
        """The most useful settings that hold, or if none does, those that come closest."""
        situation = Situation(
            len(self.table),
            self.table.X.shape[1],
            self.table.task,
            self.access,
            nesting.shows_attention(self.model),
            identity.facts(self.model).columns_per_member,
        )
        climbs = KAnonymousContext.ladders(situation, fixed)
        if len(climbs) == 1 and len(climbs[0]) == 1:
            return climbs[0][0]

        def merit(settings: Json) -> float:
            return self._merit_of(settings) if len(climbs) > 1 else 0.0

        waiting, rung = [], 0
        for ladder in climbs:
            # More columns leak more, so each ladder starts where the one before did.
            rung = self._first_rung(ladder, rung)
            waiting.append((merit(ladder[rung]), rung, ladder))
        # Stronger settings only cost utility, so the first that holds, best first, is the best.
        while waiting:
            waiting.sort(key=lambda candidate: candidate[0])
            _, rung, ladder = waiting.pop()
            if (excess := self._excess(ladder[rung], self.model)) <= 0:
                return ladder[rung]
            if rung < len(ladder) - 1:
                rung = _higher(rung, excess, ladder)
                waiting.append((merit(ladder[rung]), rung, ladder))
        complete = [trial for trial in self.tried if "utility" in trial]
        return dict(min(complete, key=lambda trial: trial["excess"])["settings"])

    def _first_rung(self, ladder: list[Json], rung: int) -> int:
        """Attacks on the released rows need no model, so they rule out mild settings cheaply."""
        if self.access != "context" or ladder[0].get("share", 1) < 1:
            return 0
        while rung < len(ladder) - 1 and (excess := self._excess(ladder[rung], None)) > 0:
            rung = _higher(rung, excess, ladder)
        return rung

    def _play(self, settings: Json, model: Any, blocks: list[Block]) -> tuple[Played, list[str]]:
        subject, _ = prepare(defended(model, KAnonymousContext.name, settings))
        shown = ", ".join(f"{name} {value}" for name, value in settings.items() if value)
        size = deployed_size(self.table)
        played = play(
            subject,
            self.table,
            blocks,
            size,
            self.seed,
            self.runner,
            score_references=True,
            label=f"Trying {shown}",
        )
        return played, subject.levels

    @cached_property
    def _blocks(self) -> list[Block]:
        return plan(self.table, deployed_size(self.table), False, self.seed)

    def _merit_of(self, settings: Json) -> float:
        blocks = [block.target_only() for block in self._blocks[:UTILITY_BLOCKS]]
        return _merit(utility(self._play(settings, self.model, blocks)[0]))

    def _excess(self, settings: Json, model: Any) -> float:
        """Without a model, only the released rows are attacked."""
        limits = self.limits
        if model is None:
            blind = DummyClassifier() if self.table.task == "classification" else DummyRegressor()
            played, levels = self._play(settings, blind, self._blocks[:1])[0], ["context"]
            auc = min(limits["context"].max_auc, limits["probabilities"].max_auc + MODEL_HIDES)
            limits = {"context": replace(limits["context"], max_auc=auc)}
        else:
            played, levels = self._play(settings, model, self._blocks[:1])
        figures, _ = measure(played.evidence, levels, self.access, self.limits[self.access])
        excess = max(
            [
                *_excesses(figures["strongest"], limits),
                *_group_excesses(figures["groups"], self.limits[self.access]),
            ]
        )
        strongest = {
            level: {key: found[key] for key in ("auc", "tpr_at_1pct_fpr")}
            for level, found in figures["strongest"].items()
        }
        trial = {"settings": settings, "strongest": strongest, "excess": excess}
        self.tried.append(trial if model is None else trial | {"utility": utility(played)})
        return float(excess)


def _higher(rung: int, excess: float, ladder: list[Json]) -> int:
    return min(rung + min(1 + int(excess / EXCESS_PER_RUNG), 3), len(ladder) - 1)


def _excesses(strongest: Json, limits: dict[str, Limits]) -> Iterator[float]:
    """How far each figure lies beyond its limit, on the scale of an AUC."""
    for level in limits.keys() & strongest.keys():
        found, limit = strongest[level], limits[level]
        yield min(found["auc_interval"][1], found["auc"] + MOST_AUC_ROOM) - limit.max_auc
        yield 2 * ((found["tpr_at_1pct_fpr"] or 0) + TPR_ROOM - limit.max_tpr)


def _group_excesses(groups: list[Json], limits: Limits) -> Iterator[float]:
    """The final audit sees more rows, so its lower ends lie nearer to the estimates."""
    for group in (group for group in groups if group["judged"]):
        yield (group["auc"] + group["auc_interval"][0]) / 2 - limits.max_auc
        if group["tpr_interval"]:
            yield group["tpr_at_1pct_fpr"] + group["tpr_interval"][0] - 2 * limits.max_tpr


def _merit(utility: Json) -> float:
    return float(
        headline(utility)[1]
        + (utility.get("accuracy", 0) + utility.get("balanced_accuracy", 0)) / 4
    )
