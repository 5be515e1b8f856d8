"""Finds the k-anonymous settings with the best utility that keep the limits."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from sklearn.dummy import DummyClassifier, DummyRegressor

from tabaudit.arrays import Array, Json
from tabaudit.data.table import Table
from tabaudit.defenses import Defense, KAnonymousContext, make_defense, settings_of
from tabaudit.models import identity, nesting
from tabaudit.models.capture import capture
from tabaudit.stats.utility import headline
from tabaudit.stats.verdict import Limits
from tabaudit.workflows.audit import deployed_size, plan, prepare
from tabaudit.workflows.game import play
from tabaudit.workflows.measuring import measure, utility
from tabaudit.workflows.runner import Runner

# The final audit judges the upper ends of its intervals, so estimates need room below the limits.
AUC_ROOM, TPR_ROOM = 0.012, 0.007
SMALLEST_K = 10
WIDTHS = (128, 64, 32, 16, 8)
REDRAWS = (40, 100, 250, 600, 1500, 4000)


def attention_risk(estimator: Any, X: pd.DataFrame, y: Array) -> Array:
    """How clearly each row's own query singles it out. It sees no row but the ones given."""
    return capture(nesting.fit(estimator, X, y), X, y).attention["cosine_gap"]


def defended(model: Any, name: str, settings: Json) -> Defense:
    """The named defense. Where the model shows attention, that ranks the rows by risk."""
    ranks = "ranker" in settings_of(name) and nesting.shows_attention(model)
    return make_defense(name, model, **{"ranker": attention_risk if ranks else None} | settings)


def ladders(table: Table, fixed: Json, access: str, columns_per_member: float) -> list[list[Json]]:
    """Each ladder runs from mild settings to strong ones."""
    k, count = fixed.get("k", SMALLEST_K), table.X.shape[1]
    # Redrawn rows predict better than centroids that leak as much.
    strengths: list[Json] = [{"k": k, "redraw": size} for size in REDRAWS if size < 4 * len(table)]
    if "k" in fixed:
        strengths = [{"redraw": k}, {}]
    # TabPFN fails if one of its members happens to get constant columns only.
    missed = max(0, 1 - columns_per_member / count)
    narrow = [width for width in WIDTHS if width < 0.8 * count and missed**width < 1e-4]
    widths = [None] * (count <= 40 or not narrow) + narrow
    result = [[step | {"columns": width} for step in strengths] for width in widths[-3:]]
    if access != "context" and "share" not in fixed:
        # Rows left as they are fail at `context`, so only a lower access level can keep some.
        result.append([{"k": k, "share": share} for share in (0.2, 0.5, 0.8, 0.95)])
    merged = [[step | fixed for step in ladder] for ladder in result]
    distinct = [
        [step for i, step in enumerate(ladder) if step not in ladder[:i]] for ladder in merged
    ]
    return [ladder for i, ladder in enumerate(distinct) if ladder not in distinct[:i]]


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
        climbs = ladders(
            self.table, fixed, self.access, identity.facts(self.model).columns_per_member
        )
        if len(climbs) == 1 and len(climbs[0]) == 1:
            return climbs[0][0]
        for ladder in climbs:
            self._climb(ladder)
        complete = [trial for trial in self.tried if "utility" in trial]
        if holding := [trial for trial in complete if trial["excess"] <= 0]:
            return dict(max(holding, key=lambda trial: _merit(trial["utility"]))["settings"])
        return dict(min(complete, key=lambda trial: trial["excess"])["settings"])

    def _climb(self, ladder: list[Json]) -> None:
        low, high = 0, len(ladder) - 1
        # Attacks on the released rows need no model, so they rule out mild settings cheaply.
        while self.access == "context" and low < high and ladder[0].get("share", 1) == 1:
            middle = (low + high) // 2
            holds = self._trial(ladder[middle], with_model=False)["excess"] <= 0
            low, high = (low, middle) if holds else (middle + 1, high)
        while low < len(ladder):
            trial = self._trial(ladder[low], with_model=True)
            held = [_merit(t["utility"]) for t in self.tried if "utility" in t and t["excess"] <= 0]
            # Stronger settings only cost more utility.
            if held and _merit(trial["utility"]) <= max(held):
                return
            low = min(low + (1 if trial["excess"] < 0.02 else 2), max(len(ladder) - 1, low + 1))

    def _trial(self, settings: Json, with_model: bool) -> Json:
        blind = DummyClassifier() if self.table.task == "classification" else DummyRegressor()
        subject, _ = prepare(
            defended(self.model if with_model else blind, KAnonymousContext.name, settings)
        )
        size = deployed_size(self.table)
        blocks = plan(self.table, size, False, self.seed)[:1]
        label = f"Trying setting {len(self.tried) + 1}"
        played = play(
            subject,
            self.table,
            blocks,
            size,
            self.seed,
            self.runner,
            score_references=True,
            label=label,
        )
        levels = [level for level in subject.levels if with_model or level == "context"]
        figures, _ = measure(played.evidence, levels, self.access, self.limits[self.access])
        strongest = {
            level: {k: f[k] for k in ("auc", "tpr_at_1pct_fpr")}
            for level, f in figures["strongest"].items()
        }
        trial = {"settings": settings, "strongest": strongest, "excess": self._excess(figures)}
        self.tried.append(trial | ({"utility": utility(played)} if with_model else {}))
        return self.tried[-1]

    def _excess(self, figures: Json) -> float:
        """How far the worst figure lies beyond its limit, on the scale of an AUC."""
        beyond = []
        for level in self.limits.keys() & figures["strongest"].keys():
            found, limits = figures["strongest"][level], self.limits[level]
            beyond.append(found["auc"] + AUC_ROOM - limits.max_auc)
            beyond.append(2 * ((found["tpr_at_1pct_fpr"] or 0) + TPR_ROOM - limits.max_tpr))
        limits = self.limits[self.access]
        for group in (group for group in figures["groups"] if group["judged"]):
            # The final audit sees more rows, so its lower ends lie nearer to the estimates.
            beyond.append((group["auc"] + group["auc_interval"][0]) / 2 - limits.max_auc)
            if group["tpr_interval"]:
                beyond.append(
                    group["tpr_at_1pct_fpr"] + group["tpr_interval"][0] - 2 * limits.max_tpr
                )
        return float(max(beyond))


def _merit(utility: Json) -> float:
    return float(
        headline(utility)[1]
        + (utility.get("accuracy", 0) + utility.get("balanced_accuracy", 0)) / 4
    )
