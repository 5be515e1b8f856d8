"""From attack scores to figures. Directions and the best attack are chosen on other rows."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tabaudit.arrays import Array, Json
from tabaudit.attacks.evidence import Attack, Evidence, NotApplicable, folds
from tabaudit.data.table import Table
from tabaudit.stats.calibration import calibrate, even_weights
from tabaudit.stats.roc import Estimate, Roc
from tabaudit.stats.verdict import levels_up_to

# Each goal is a false-alarm rate, or None for the whole curve; then its two keys in a report.
GOALS = {
    None: ("auc", "auc_interval"),
    0.01: ("tpr_at_1pct_fpr", "tpr_interval"),
    0.001: ("tpr_at_0.1pct_fpr", "rare_tpr_interval"),
}
# A choice among learned attacks ties the folds together a little, so its intervals are wider.
ALPHA_WHEN_CHOICES_DIFFER = 0.025


@dataclass(frozen=True)
class Lines:
    """Scored lines, with each attack's score turned so that higher means member."""

    row: Array
    member: Array
    unit: Array
    run: Array
    fold: Array
    counted: Array
    """One line for each person in each round; under --group the figures count only these."""
    scores: dict[str, Array]

    def roc(self, score: Array) -> Roc:
        used = self.counted & ~np.isnan(score)
        return Roc(score[used], self.member[used], self.unit[used], self.run[used])

    @cached_property
    def _merits(self) -> list[pd.DataFrame]:
        """For each fold, how every attack does on the folds that it may learn on."""
        tables = []
        for known, _ in folds(self.fold):
            sides = [
                np.flatnonzero(known & self.counted & side) for side in (self.member, ~self.member)
            ]
            merits = {
                name: _merit(*(score[side] for side in sides))
                for name, score in self.scores.items()
            }
            tables.append(pd.DataFrame(merits, index=[*range(len(GOALS)), "members"]).T)
        return tables

    def choose(self, names: Sequence[str], goal: float | None = None) -> list[str]:
        """The best attack for each fold. A rate is noisy, so it must clearly beat the best AUC."""
        chosen = []
        for merits in self._merits:
            merits = merits.loc[list(names)]
            # Between near equals, the attack that covers more rows.
            best = (merits[0] - 0.1 / np.sqrt(merits["members"])).idxmax()
            rates = merits[list(GOALS).index(goal)]
            noise = np.sqrt((rates * (1 - rates) + (goal or 0)) / merits["members"])
            clear = rates - 1.5 * noise
            chosen.append(clear.idxmax() if goal and clear.max() > rates[best] else best)
        return chosen

    def pooled(self, chosen: list[str]) -> Array:
        return np.choose(self.fold, [self.scores[name] for name in chosen])

    def member_rows(self, table: Table, columns: dict[str, Array]) -> pd.DataFrame:
        """For each input row, the mean over the lines on which it was a member."""
        means = (
            pd.DataFrame(columns)[self.member].groupby(table.position[self.row[self.member]]).mean()
        )
        return table.labelled(
            means.astype(float).reindex(range(len(table.ids))).rename_axis("row").reset_index()
        )

    def risk(self, names: Sequence[str]) -> Array:
        """Each line's probability of membership, by the best attack that covers every row."""
        chosen = self.choose([name for name in names if not np.isnan(self.scores[name]).any()])
        risk = np.full(len(self.row), 0.5)
        for name, (known, fold) in zip(chosen, folds(self.fold), strict=True):
            if fold.any() and 0 < self.member[known].sum() < known.sum():
                risk[fold] = calibrate(
                    self.scores[name][known], self.member[known], self.scores[name][fold]
                )
        return risk


def _merit(members: Array, outsiders: Array) -> list[float]:
    members, outsiders = members[~np.isnan(members)], outsiders[~np.isnan(outsiders)]
    if not len(members) or not len(outsiders):
        return [0.0] * len(GOALS) + [1]
    roc = Roc(
        np.concatenate([members, outsiders]),
        np.arange(len(members) + len(outsiders)) < len(members),
    )
    return [roc.area if goal is None else float(roc.found_at(goal)) for goal in GOALS] + [
        len(members)
    ]


def run_attacks(
    evidence: Evidence, attacks: Sequence[Attack]
) -> tuple[dict[str, Array], dict[str, str]]:
    """Raw scores on the scored lines, and the reason for each attack that does not apply."""

    def run(attack: Attack) -> Array | str:
        try:
            return np.asarray(attack.run(evidence)[evidence.scored])
        except NotApplicable as reason:
            return str(reason)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as threads:
        results = dict(zip((a.name for a in attacks), threads.map(run, attacks), strict=True))
    reasons = {name: result for name, result in results.items() if isinstance(result, str)}
    return {
        name: result for name, result in results.items() if not isinstance(result, str)
    }, reasons


def oriented(
    evidence: Evidence, raw: dict[str, Array], among: Array | slice = slice(None)
) -> Lines:
    """`among` picks some of the scored lines."""
    scored, person = evidence.scored_lines[among], evidence.table.person
    raw = {name: score[among] for name, score in raw.items()}
    row, member, fold = evidence.row[scored], evidence.member[scored], evidence.fold[scored]
    counted = np.ones(len(row), dtype=bool)
    if person is not None:
        visit = evidence.round[scored] * (person.max() + 1) + person[row]
        counted = ~pd.Series(visit).duplicated().to_numpy()
        raw = {
            name: pd.Series(score).groupby(visit).transform("mean").to_numpy()
            for name, score in raw.items()
        }
    scores = {name: _turned(score, member, fold) for name, score in raw.items()}
    return Lines(row, member, evidence.unit[scored], evidence.run[scored], fold, counted, scores)


def _turned(score: Array, member: Array, fold: Array) -> Array:
    """Ranks around zero, so that any two attacks share a scale, times each fold's direction."""
    used, result = ~np.isnan(score), np.full(len(score), np.nan)
    weights = even_weights(member[used]) / used.sum()
    level = np.unique(score[used], return_inverse=True)[1]
    mass = np.bincount(level, weights)
    rank = (mass.cumsum() - mass / 2 - 0.5)[level]
    lean = rank * weights * np.where(member[used], 1, -1)
    for known, lines in folds(fold[used]):
        rank[lines] *= -1 if lean[known].sum() < -1e-12 else 1
    result[used] = rank
    return result


def estimate(roc: Roc, goal: float | None, alpha: float = 0.05) -> Estimate | None:
    return roc.auc(alpha) if goal is None else roc.tpr(goal, alpha)


def figures(estimates: dict[float | None, Estimate | None], roc: Roc) -> Json:
    result: Json = {"members": roc.units(roc.member), "non_members": roc.units(~roc.member)}
    for goal, found in estimates.items():
        result |= dict(
            zip(GOALS[goal], (found.value, found.interval) if found else (None, None), strict=True)
        )
    return result


def attack_table(lines: Lines, raw: dict[str, Array], attacks: Sequence[Attack]) -> Json:
    table: Json = {}
    for attack in (attack for attack in attacks if attack.name in raw):
        roc = lines.roc(lines.scores[attack.name])
        table[attack.name] = {"access": attack.access, "description": attack.description}
        table[attack.name] |= figures({goal: estimate(roc, goal) for goal in GOALS}, roc)
        table[attack.name]["one_sided_auc"] = lines.roc(raw[attack.name]).area
        table[attack.name]["tpr_at_no_false_alarm"] = float(roc.found_at(0.0))
    return table


def open_to(table: Json, lines: Lines, access: str) -> list[str]:
    return [name for name in lines.scores if table[name]["access"] in levels_up_to(access)]


def strongest(lines: Lines, table: Json, levels: Sequence[str]) -> Json:
    """For each level, the figures of an attacker who picks the best attack for each goal.

    Where that is not one attack throughout, it is added to `table` as `best_of_<level>`.
    """
    best: dict[float | None, tuple[Estimate | None, list[str], Roc]] = {}
    result = {}
    for level in levels:
        for goal in GOALS:
            chosen = lines.choose(open_to(table, lines, level), goal)
            alpha = 0.05 if len(set(chosen)) == 1 else ALPHA_WHEN_CHOICES_DIFFER
            found = estimate(roc := lines.roc(lines.pooled(chosen)), goal, alpha)
            below = best[goal][0] if goal in best else None
            # An attacker with more access can still do whatever one with less can.
            if below is None or (found is not None and found.value >= below.value):
                best[goal] = found, chosen, roc
        used = sorted({name for found, chosen, _ in best.values() if found for name in chosen})
        name = used[0] if len(used) == 1 else f"best_of_{level}"
        entry = {"access": level, "description": f"Chosen on other rows among {', '.join(used)}"}
        table.setdefault(
            name, entry | figures({goal: best[goal][0] for goal in GOALS}, best[None][2])
        )
        result[level] = table[name] | {"attack": name}
    return result
