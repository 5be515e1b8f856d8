"""Finds the few people, and the small groups, that a game suggests are exposed for certain.

For each, it fixes a rule that guesses membership from one signal. `retrial` then tests the rules
on fresh contexts, so being chosen here on noise costs fits and nothing else.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tabaudit.arrays import Array
from tabaudit.data.groups import small_groups
from tabaudit.game.evidence import Evidence
from tabaudit.game.lines import Lines
from tabaudit.game.signals import Signal

# Bhattacharyya distances. With equal spreads, these are four and two spreads between the means.
CLEAR_ALONE, CLEAR_IN_A_GROUP = 2.0, 0.5
MOST_RULES, MOST_GROUPS = 256, 16
# These many stand for a larger group.
MOST_OF_A_GROUP = 50
# A row's own spread counts from this many rounds on a side. No spread is taken to be below this
# share of the signal's spread over all rows.
FEWEST_ROUNDS, LEAST_SPREAD = 4, 1e-3


@dataclass(frozen=True)
class Side:
    """For each of some rows, how a signal is distributed when the row is on one side."""

    mean: Array
    spread: Array

    def of_rows(self, rows: Array) -> "Side":
        return Side(self.mean[rows], self.spread[rows])

    def log_likelihood(self, values: Array) -> Array:
        return np.asarray(-np.square((values - self.mean) / self.spread) / 2 - np.log(self.spread))


@dataclass(frozen=True)
class Suspect:
    """One row, or one row of each person in a small group."""

    rows: Array
    signal: Signal
    inside: Side
    outside: Side
    group_column: str | None = None

    def guesses_inside(self, values: Array) -> Array:
        return np.asarray(self.inside.log_likelihood(values) > self.outside.log_likelihood(values))


def find_suspects(evidence: Evidence) -> list[Suspect]:
    lines = evidence.lines
    sides = {
        signal: _sides(lines, values)
        for signal, values in evidence.signals.items()
        if not signal.is_detail
    }
    clarity = pd.DataFrame({n: _distance(*both) for n, both in enumerate(sides.values())}).fillna(0)
    return [*_people(lines, sides, clarity), *_groups(lines, sides, clarity)]


def _people(
    lines: Lines, sides: Mapping[Signal, tuple[Side, Side]], clarity: pd.DataFrame
) -> Iterator[Suspect]:
    """The signals take turns, so that a noisy one can't crowd out the finds of the others."""
    turns = []
    for number in clarity:
        clearest = clarity[number].sort_values(ascending=False, kind="stable")
        rows = _one_row_each(lines, clearest.index[clearest > CLEAR_ALONE].to_numpy())
        turns += [(turn, number, row) for turn, row in enumerate(rows[:MOST_RULES])]
    for _, number, row in sorted(turns)[:MOST_RULES]:
        yield _suspect(np.array([row]), sides, number, None)


def _groups(
    lines: Lines, sides: Mapping[Signal, tuple[Side, Side]], clarity: pd.DataFrame
) -> Iterator[Suspect]:
    candidates = [
        (column, _one_row_each(lines, rows)) for column, rows in small_groups(lines.table)
    ]
    clearest = [clarity.iloc[rows].median().max() for _, rows in candidates]
    for number in np.argsort(clearest)[::-1][:MOST_GROUPS]:
        column, rows = candidates[number]
        if clearest[number] > CLEAR_IN_A_GROUP:
            signal = int(clarity.iloc[rows].median().idxmax())
            yield _suspect(rows[:MOST_OF_A_GROUP], sides, signal, column)


def _suspect(
    rows: Array, sides: Mapping[Signal, tuple[Side, Side]], number: int, column: str | None
) -> Suspect:
    signal = list(sides)[number]
    inside, outside = sides[signal]
    return Suspect(rows, signal, inside.of_rows(rows), outside.of_rows(rows), column)


def _one_row_each(lines: Lines, rows: Array) -> Array:
    return np.asarray(rows[~pd.Series(lines.table.unit[rows]).duplicated().to_numpy()])


def _sides(lines: Lines, values: Array) -> tuple[Side, Side]:
    """Where a row was seldom or never on a side, the other rows stand in for it."""
    read = ~np.isnan(values)
    floor = LEAST_SPREAD * np.std(values[read], dtype=float) + 1e-12
    inside, outside = (
        pd.Series(values[read & side], dtype=float)
        .groupby(lines.row[read & side])
        .agg(["mean", "std", "size"])
        .reindex(range(len(lines.table)))
        for side in (lines.member, ~lines.member)
    )
    outsiders = values[read & ~lines.member]
    # Not the median: under a tree, most rows never move and the rest jump.
    usual_spread = np.sqrt(np.square(outside["std"][outside["size"] >= FEWEST_ROUNDS]).mean())
    stand_in = np.where(outside["size"].isna(), np.std(outsiders), usual_spread)
    outside["mean"] = outside["mean"].fillna(np.median(outsiders))

    def as_side(rows: pd.DataFrame) -> Side:
        spread = np.where(rows["size"] >= FEWEST_ROUNDS, rows["std"], stand_in)
        return Side(rows["mean"].to_numpy(), np.maximum(spread, floor))

    return as_side(inside), as_side(outside)


def _distance(one: Side, other: Side) -> Array:
    variance = one.spread**2 + other.spread**2
    of_means = np.square(one.mean - other.mean) / (4 * variance)
    return np.asarray(of_means + np.log(variance / (2 * one.spread * other.spread)) / 2)
