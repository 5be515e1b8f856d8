"""Columns whose repeated values mark one person's rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pandas as pd

from tabaudit.arrays import Array, ColumnName
from tabaudit.data import vocabulary
from tabaudit.data.encoding import is_quantity, is_time
from tabaudit.data.identifiers import Kind, is_named_as_category, value_codes
from tabaudit.data.people.coded import FINE, Coded, Pairs, combined, pairs_within
from tabaudit.data.people.linking import group_count, sizes, usual_size

# A column with fewer values, or more rows to each, is a category unless its name says otherwise.
FEWEST_VALUES = 40
MOST_ROWS_EACH = 50
# A code that nothing else bears out raises a doubt only if its values are as rare as people's.
FEW_ROWS_EACH = 6
# On the scale where 0 is chance and 1 is always equal. FIXED leaves room for typing errors.
ALIKE, FIXED = 0.5, 0.9
# More than sex and race hold: a survey weight that a few people share nearly fixes those two.
MUCH_INFORMATION = 1.2
# A place may account for two or three measurements, such as its coordinates.
FEWEST_MEASUREMENTS = 4
# Two visits each give about 0.5, and fewer repeats give less.
IN_RUNS = 0.25
# A column that varies in fewer of the groups than this varies only where a group is two people.
SHARED_BY_TWO = 0.03
# Small, since every column is tried against every other.
SIGNIFICANCE = 1e-5
# A value that this many times more rows hold than the next stands for "none", as 0 or 99999 do.
STAND_IN_FACTOR = 10
STAND_IN = re.compile(
    r"^(?:[^1-9]*0[^1-9]*|[9 -]+|-1)(?:\.0)?$|^(?:none|no.?e?mail|noreply|unknown)"
)
KEY_MARK = re.compile(r"[\d@]")
# Under chance, the counts of values vary at least as much as their mean.
EVEN_COUNTS = 0.25


class Certainty(IntEnum):
    DOUBTFUL = 0
    LIKELY = 1
    BORNE_OUT = 2
    NAMED = 3


@dataclass(frozen=True)
class PersonColumn:
    name: ColumnName
    groups: Array
    certainty: Certainty


def person_values(column: pd.Series) -> Array:
    """A code for each value; -1 for a gap, or a value that stands for one."""
    codes, values = value_codes(column)
    if len(values) < 2:
        return codes
    counts = np.bincount(codes[codes >= 0])
    second, first = np.argsort(counts)[-2:]
    if counts[first] >= STAND_IN_FACTOR * counts[second] and _looks_empty(values, first):
        return np.where(codes == first, -1, codes)
    return codes


def _looks_empty(values: pd.Index, index: int) -> bool:
    text = str(values[index]).lower()
    if STAND_IN.search(text):
        return True
    # Words such as "walk-in" among numbers or emails.
    return not KEY_MARK.search(text) and values.astype(str).str.contains(KEY_MARK).mean() > 1 / 2


def _marks_no_person(name: ColumnName, holds_times: bool) -> bool:
    is_day = holds_times and not vocabulary.words_in(name) & vocabulary.BIRTH
    return is_day or is_named_as_category(name)


def is_place_or_day(groups: Array, fixed: list[Coded]) -> bool:
    """Whether the groups are just the towns, products or days of one of the columns they fix."""
    if _has_trait(fixed):
        return False
    return any(
        _marks_no_person(column.name, column.is_time)
        and np.count_nonzero(column.shares) >= FIXED * group_count(groups)
        for column in fixed
    )


def _has_trait(columns: list[Coded]) -> bool:
    return any(vocabulary.words_in(column.name) & vocabulary.TRAIT for column in columns)


def runs_of_one_age(features: list[Coded]) -> PersonColumn | None:
    """Neighboring lines with the same age, in a table that is not sorted by age.

    Exports list each person's visits together. That shows who is who when the age is too coarse
    to, but only the order of the lines says so, and it is never more than a doubt.
    """
    for column in features:
        if not vocabulary.words_in(column.name) & vocabulary.AGE or column.place is None:
            continue
        steps = np.diff(column.codes)
        lines = np.flatnonzero(~column.blank[1:])
        if min(np.sum(steps > 0), np.sum(steps < 0)) < max(FEWEST_VALUES, np.sum(steps != 0)) / 4:
            continue
        if _alike([column], Pairs(lines, lines + 1), IN_RUNS):
            runs = np.append(0, np.cumsum(steps != 0))
            return PersonColumn(column.name, runs, Certainty.DOUBTFUL)
    return None


def person_column(
    column: pd.Series, kind: Kind | None, features: Sequence[Coded], target: Coded
) -> PersonColumn | None:
    """What `column` says of people, judged by its `kind` and by what its values fix elsewhere."""
    if _marks_no_person(column.name, is_time(column)):
        return None
    groups = person_values(column)
    pairs = pairs_within(groups)
    if len(pairs) == 0:
        return None
    if kind is Kind.PERSONAL_KEY:
        return PersonColumn(column.name, groups, Certainty.NAMED)
    is_coarse = groups.max() < FEWEST_VALUES or usual_size(groups) > MOST_ROWS_EACH
    if is_coarse and kind is not Kind.KEY:
        return None
    others = [other for other in [*features, target] if other.name != column.name]
    alike = _alike(others, pairs, ALIKE)
    if is_quantity(column):
        neighbors = _next_in_value(column, groups)
        alike = [other for other in alike if other.nearness(neighbors) < ALIKE]
    fixed = _alike(alike, pairs, FIXED)
    same_target = any(other is target for other in fixed)
    if kind is None and not same_target and is_place_or_day(groups, fixed):
        return None
    if kind is Kind.OTHER:
        # An address fixes the town for everyone who lives there.
        fixed = [other for other in fixed if not is_named_as_category(other.name)]
    certainty = _certainty(column, kind, groups, fixed, any(other is target for other in alike))
    if certainty in (None, Certainty.DOUBTFUL) and _measures_alike(column, others, pairs):
        certainty = Certainty.BORNE_OUT
    if certainty is None:
        return None
    if kind is not Kind.KEY:
        # Two people may share an age or a name, but then they seldom share the rest.
        for other in fixed:
            finer = np.where(groups < 0, -1, combined(groups, other.codes))
            split = group_count(finer) - group_count(groups)
            if split <= SHARED_BY_TWO * group_count(groups[pairs.first]):
                groups = finer
    return PersonColumn(column.name, groups, certainty)


def _certainty(
    column: pd.Series, kind: Kind | None, groups: Array, fixed: list[Coded], target_alike: bool
) -> Certainty | None:
    mostly_repeats = np.mean(sizes(groups) > 1) > 1 / 2
    fixes_much = sum(other.information for other in fixed) >= MUCH_INFORMATION
    if (len(fixed) >= 2 and (mostly_repeats or fixes_much)) or (fixed and kind is Kind.KEY):
        return Certainty.BORNE_OUT
    if kind is Kind.KEY:
        return Certainty.LIKELY
    # A first name fixes the sex, and so do some measurements; a code does so only for a person.
    if _has_trait(fixed) and kind is not Kind.NAME and _is_label(column):
        return Certainty.BORNE_OUT
    if not _is_label(column):
        return None
    counts = np.bincount(groups[groups >= 0])
    if mostly_repeats and counts.var() < EVEN_COUNTS * (counts.mean() - 1):
        # As in a panel, where everyone is measured equally often.
        return Certainty.LIKELY if fixed or counts.mean() <= FEW_ROWS_EACH else None
    if target_alike and (fixed or not is_quantity(column)):
        return Certainty.DOUBTFUL
    if is_quantity(column) or not mostly_repeats or counts.mean() > FEW_ROWS_EACH:
        return None
    text = column.dropna().astype(str)
    is_full_name = kind is Kind.NAME and text.str.contains(" ").mean() > 1 / 2
    is_code = text.str.fullmatch(r"\S*[^\d\s.]\S*\d\w*").mean() > 1 / 2
    is_diagnosis = text.str.fullmatch(r"[A-Z]\d\d(?:\.\w+)?").mean() > 1 / 2
    return Certainty.DOUBTFUL if is_full_name or (is_code and not is_diagnosis) else None


def _measures_alike(column: pd.Series, others: list[Coded], pairs: Pairs) -> bool:
    """Whether rows with the same text are near each other in most measurements."""
    if is_quantity(column) or len(pairs) < FEWEST_VALUES:
        return False
    # By rank, since ratios and amounts have outliers.
    near = [
        other.correlation(pairs) >= ALIKE
        for other in others
        if other.information >= FINE and other.place is not None
    ]
    return sum(near) >= max(FEWEST_MEASUREMENTS, len(near) / 2)


def _is_label(column: pd.Series) -> bool:
    """Text, or whole numbers that leave out next to none in their range."""
    if not is_quantity(column):
        return True
    if is_time(column) or vocabulary.words_in(column.name) & vocabulary.MEASURE:
        return False
    values = column.dropna().unique().astype(float)
    return bool(np.ptp(values) < 1.1 * len(values) and (values % 1 == 0).all())


def _alike(columns: list[Coded], pairs: Pairs, level: float) -> list[Coded]:
    return [
        column
        for column in columns
        if column.agreement(pairs) >= level
        and max(column.chance, column.chance_among(pairs)) ** (level * len(pairs)) < SIGNIFICANCE
    ]


def _next_in_value(column: pd.Series, groups: Array) -> Pairs:
    """Rows of neighboring values. They are alike in any column that is computed from this one."""
    codes, first = np.unique(groups, return_index=True)
    first = first[codes >= 0]
    ordered = first[np.argsort(column.iloc[first].to_numpy())]
    return Pairs(ordered[:-1], ordered[1:])
