"""Attack scores on one scale. Directions and the best attack are chosen on other rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tabaudit.arrays import Array
from tabaudit.data.table import Table
from tabaudit.game.lines import Lines, folds
from tabaudit.results.figures import FALSE_ALARMS, RARE_FALSE_ALARMS, Estimate, Leak
from tabaudit.stats.calibration import calibrate, even_weights
from tabaudit.stats.roc import Roc

Goal = float | None
"""A false-alarm rate at which to find members, or None for the whole curve."""
GOALS: tuple[Goal, ...] = (None, FALSE_ALARMS, RARE_FALSE_ALARMS)
# Over the root of the members, this is about a quarter of an AUC's standard error. Between near
# equals, it favors the attack that covers more rows.
AUC_HANDICAP = 0.1
# A rate is noisy, so it must beat that of the attack with the best AUC by this many errors.
ERRORS_TO_WIN = 1.5


@dataclass(frozen=True)
class _Merit:
    """How an attack does on the lines that a fold may learn on."""

    by_goal: Mapping[Goal, float]
    members: int

    @classmethod
    def of(cls, members: Array, outsiders: Array) -> "_Merit":
        members, outsiders = members[~np.isnan(members)], outsiders[~np.isnan(outsiders)]
        if not len(members) or not len(outsiders):
            return cls(dict.fromkeys(GOALS, 0.0), members=1)
        score = np.concatenate([members, outsiders])
        roc = Roc(score, np.arange(len(score)) < len(members))
        by_goal = {goal: roc.area if goal is None else float(roc.found_at(goal)) for goal in GOALS}
        return cls(by_goal, len(members))

    def at_least(self, goal: Goal) -> float:
        value = self.by_goal[goal]
        if goal is None:
            return float(value - AUC_HANDICAP / np.sqrt(self.members))
        error = np.sqrt((value * (1 - value) + goal) / self.members)
        return float(value - ERRORS_TO_WIN * error)


@dataclass(frozen=True)
class Scores:
    """The scored lines, with each attack's score turned so that higher means member."""

    row: Array
    member: Array
    unit: Array
    run: Array
    fold: Array
    counted: Array
    """One line for each person in each round. The figures count only these."""
    by_attack: Mapping[str, Array]

    @classmethod
    def of(
        cls, lines: Lines, raw: Mapping[str, Array], among: Array | slice = slice(None)
    ) -> "Scores":
        """`raw` has a score for each scored line, and `among` picks some of those."""
        numbers, person = lines.scored_numbers[among], lines.table.person
        row, member, fold = lines.row[numbers], lines.member[numbers], lines.fold[numbers]
        scores = {name: score[among] for name, score in raw.items()}
        counted = np.ones(len(row), dtype=bool)
        if person is not None:
            person_in_round = lines.round[numbers] * (person.max() + 1) + person[row]
            counted = ~pd.Series(person_in_round).duplicated().to_numpy()
            scores = {name: _group_means(score, person_in_round) for name, score in scores.items()}
        turned = {name: _turned(score, member, fold) for name, score in scores.items()}
        return cls(row, member, lines.unit[numbers], lines.run[numbers], fold, counted, turned)

    def roc(self, score: Array) -> Roc:
        used = self.counted & ~np.isnan(score)
        return Roc(score[used], self.member[used], self.unit[used], self.run[used])

    @cached_property
    def _merits_by_fold(self) -> list[dict[str, _Merit]]:
        merits = []
        for known, _ in folds(self.fold):
            members = np.flatnonzero(known & self.counted & self.member)
            outsiders = np.flatnonzero(known & self.counted & ~self.member)
            scores = self.by_attack.items()
            merits.append({n: _Merit.of(score[members], score[outsiders]) for n, score in scores})
        return merits

    def choose(self, names: Sequence[str], goal: Goal = None) -> list[str]:
        """The best attack for each fold."""
        return [_best(merits, names, goal) for merits in self._merits_by_fold]

    def pooled(self, chosen: Sequence[str]) -> Array:
        """Each line's score by the attack that was chosen for its fold."""
        return np.choose(self.fold, [self.by_attack[name] for name in chosen])

    def risk(self, names: Sequence[str]) -> Array:
        """Each line's probability of membership, by the best attack that covers every row."""
        complete = [name for name in names if not np.isnan(self.by_attack[name]).any()]
        risk = np.full(len(self.row), 0.5)
        for name, (known, fold) in zip(self.choose(complete), folds(self.fold), strict=True):
            if fold.any() and 0 < self.member[known].sum() < known.sum():
                score = self.by_attack[name]
                risk[fold] = calibrate(score[known], self.member[known], score[fold])
        return risk

    def member_rows(self, table: Table, columns: Mapping[str, Array]) -> pd.DataFrame:
        """For each input row, the mean over the lines on which it was a member."""
        position = table.position[self.row[self.member]]
        means = pd.DataFrame(columns)[self.member].groupby(position).mean().astype(float)
        return means.reindex(range(len(table.ids))).rename_axis("row").reset_index()


def leak_of(roc: Roc, alpha: float = 0.05) -> Leak:
    rates = roc.tpr(FALSE_ALARMS, alpha), roc.tpr(RARE_FALSE_ALARMS, alpha)
    return counted_leak(roc, roc.auc(alpha), *rates)


def counted_leak(
    roc: Roc, area: Estimate, found: Estimate | None, found_rarely: Estimate | None = None
) -> Leak:
    return Leak.of(roc.units(roc.member), roc.units(~roc.member), area, found, found_rarely)


def _best(merits: Mapping[str, _Merit], names: Sequence[str], goal: Goal) -> str:
    by_auc = max(names, key=lambda name: merits[name].at_least(None))
    by_goal = max(names, key=lambda name: merits[name].at_least(goal))
    if goal is not None and merits[by_goal].at_least(goal) > merits[by_auc].by_goal[goal]:
        return by_goal
    return by_auc


def _group_means(values: Array, group: Array) -> Array:
    return np.asarray(pd.Series(values).groupby(group).transform("mean"))


def _turned(score: Array, member: Array, fold: Array) -> Array:
    """Ranks around zero, so that any two attacks share a scale, times each fold's direction."""
    used, result = ~np.isnan(score), np.full(len(score), np.nan)
    weights = even_weights(member[used]) / used.sum()
    level = np.unique(score[used], return_inverse=True)[1]
    mass = np.bincount(level, weights)
    rank = (mass.cumsum() - mass / 2 - 0.5)[level]
    lean = rank * weights * np.where(member[used], 1, -1)
    for known, asked in folds(fold[used]):
        if lean[known].sum() < -1e-12:
            rank[asked] *= -1
    result[used] = rank
    return result
