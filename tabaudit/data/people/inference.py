"""Which rows belong to one person, when nobody has said so."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tabaudit.arrays import Array, ColumnName
from tabaudit.data.identifiers import Kind, identifier_kinds
from tabaudit.data.people.coded import FINE, Coded, joint_codes, pairs_within, telling_columns
from tabaudit.data.people.equal_rows import EqualRows, judge_equal_rows
from tabaudit.data.people.keys import (
    FEWEST_VALUES,
    FIXED,
    MOST_ROWS_EACH,
    Certainty,
    is_place_or_day,
    person_column,
    runs_of_one_age,
)
from tabaudit.data.people.linking import (
    completed,
    group_count,
    joined,
    joined_without_giants,
    sizes,
    usual_size,
)
from tabaudit.data.people.twins import Twins, find_twins
from tabaudit.data.sameness import row_hashes

TARGET = "the target"
# A smaller table shows nothing about chance.
FEWEST_ROWS = 10
# A few equal rows are found in most tables, and are not worth a note.
COPIES_WORTH_A_NOTE = 0.01
# A second person column that would leave fewer of the people than this marks something else.
PEOPLE_LEFT = 0.5
# Up to this share of different people have the same age, sex and so on by chance.
FEW_LOOK_ALIKE = 0.01
# Twins that agree in this share of the columns need no other evidence.
MOST_OF_A_ROW = 0.6
NAMES_SHOWN = 8


@dataclass(frozen=True)
class People:
    person: Array | None
    """Who each row belongs to; None if there is no sign that anyone has several rows."""
    unit: Array
    """Rows that must stay together: one person's, and copies of one record."""
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()


def person_codes(X: pd.DataFrame, y: Array) -> Array:
    """Who each row belongs to, as far as the table itself shows.

    Parameters
    ----------
    X, y : the features and the target.

    Returns
    -------
    A code from 0 for each row. One person's rows, near twins and copies share a code.

    >>> X = pd.DataFrame({"patient_id": np.arange(12) // 2, "pulse": np.arange(60, 72)})
    >>> person_codes(X, np.zeros(12)).tolist()
    [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]
    """
    return infer_people(X, y).unit


def named_people(X: pd.DataFrame, y: Array, person: Array) -> People:
    """People as the user named them. Only rows that are copies beyond doubt join two of them."""
    copies = _Comparison.of(X, y).copies()
    return People(person, joined_without_giants(person, copies.certain_groups))


def independent_people(X: pd.DataFrame, y: Array) -> People:
    """Each row is a different person, but copies of a record still stay together."""
    return _with_copies(People(None, np.arange(len(X))), _Comparison.of(X, y).copies())


def infer_people(X: pd.DataFrame, y: Array) -> People:
    """People from identifier-like columns that repeat, from near twins and from copies."""
    if len(X) < FEWEST_ROWS:
        return People(None, pd.factorize(row_hashes(X, y))[0])
    # Every later choice is made in this order, so the order of the input does not matter.
    names = telling_columns(X)
    order = np.argsort(row_hashes(X[names], y), kind="stable")
    table = _Comparison.of(X, y, order)
    copies = table.copies()
    people = _with_copies(_from_leads(list(_leads(table, copies)), len(X)), copies)
    back = np.argsort(order)
    if people.person is None and not people.doubts:
        people = replace(people, doubts=_doubts_from_order(table, people.unit, back))
    person = None if people.person is None else pd.factorize(people.person[back])[0]
    return replace(people, person=person, unit=pd.factorize(people.unit[back])[0])


@dataclass(frozen=True)
class _Comparison:
    """A table, made ready for comparing its rows."""

    X: pd.DataFrame
    order: Array
    kinds: dict[ColumnName, Kind]
    features: list[Coded]
    """Without identifiers, so that a serial number does not disguise a copy."""
    target: Coded

    @classmethod
    def of(cls, X: pd.DataFrame, y: Array, order: Array | None = None) -> "_Comparison":
        order = np.arange(len(X)) if order is None else order
        kinds = identifier_kinds(X, None)
        names = telling_columns(X, without=kinds)
        features = [Coded.of(name, X[name].iloc[order]) for name in names]
        return cls(X, order, kinds, features, Coded.of(TARGET, pd.Series(y[order])))

    def column(self, name: ColumnName) -> pd.Series:
        return self.X[name].iloc[self.order]

    def copies(self) -> EqualRows:
        columns = [*self.features, self.target]
        used = {*self.kinds, *(column.name for column in self.features)}
        rest = [name for name in self.X.columns if name not in used]
        if rest and group_count(joint_codes(columns)) < len(self.X):
            hashes = pd.util.hash_pandas_object(self.X[rest], index=False).iloc[self.order]
            columns.append(Coded.of("the other columns", hashes))
        return judge_equal_rows(columns)


@dataclass(frozen=True)
class _Lead:
    """A reason to think that rows belong together."""

    groups: Array
    certainty: Certainty
    reason: str
    column: ColumnName = "COL"
    """The one to name with --group."""

    @property
    def finding(self) -> str:
        several = self.groups[sizes(self.groups) > 1]
        return f"{len(several):,} rows {self.reason}, in {group_count(several):,} groups"


def _leads(table: _Comparison, copies: EqualRows) -> Iterator[_Lead]:
    """From the table without its copies, which would make every column look like a person's."""
    _, distinct, place = np.unique(completed(copies.groups), return_index=True, return_inverse=True)
    features = [column.take(distinct) for column in table.features]
    target = table.target.take(distinct)
    witnesses = [*table.features, *(Coded.of(name, table.column(name)) for name in table.kinds)]
    for name, kind in table.kinds.items():
        found = person_column(table.column(name), kind, witnesses, table.target)
        if found is not None:
            yield _Lead(found.groups, found.certainty, f"share a value of {name!r}", name)
    for name in [column.name for column in features]:
        found = person_column(table.column(name).iloc[distinct], None, features, target)
        if found is not None:
            groups = found.groups[place]
            yield _Lead(groups, found.certainty, f"share a value of {name!r}", name)

    _, distinct, place = np.unique(copies.equal, return_index=True, return_inverse=True)
    if len(distinct) < FEWEST_ROWS:
        return
    features = [column.take(distinct) for column in table.features]
    for twins in find_twins(features, table.target.take(distinct)):
        twins = replace(twins, groups=twins.groups[place])
        certainty = _certainty_of(twins, table)
        if certainty is not None:
            reason = f"are near twins in {_listed(twins.columns)}"
            yield _Lead(twins.groups, certainty, reason)


def _certainty_of(twins: Twins, table: _Comparison) -> Certainty | None:
    """Rows of one town, shop or day agree in some columns too, but differ in most."""
    shared = [column for column in twins.columns if column.name != TARGET]
    most_columns = _weight(shared) > MOST_OF_A_ROW * _weight(table.features)
    same_target = table.target.agreement(pairs_within(twins.groups)) >= FIXED
    count = group_count(twins.groups)
    if count < FEWEST_VALUES:
        return Certainty.DOUBTFUL if most_columns and same_target else None
    if most_columns and same_target:
        return Certainty.LIKELY
    is_fingerprint = any(column.information >= FINE for column in shared)
    if usual_size(twins.groups) > MOST_ROWS_EACH or not (most_columns or is_fingerprint):
        return None
    if not same_target and is_place_or_day(twins.groups, shared):
        return None
    return Certainty.LIKELY


def _weight(columns: list[Coded]) -> float:
    """A count of columns, in which those that hardly vary count for less."""
    return sum(min(column.information, 1) for column in columns)


def _doubts_from_order(table: _Comparison, unit: Array, back: Array) -> tuple[str, ...]:
    """`back` puts the rows in the order of the input."""
    lines = back[~pd.Series(unit[back]).duplicated().to_numpy()]
    runs = runs_of_one_age([column.take(lines) for column in table.features])
    if runs is None:
        return ()
    return (
        _doubt(
            _Lead(runs.groups, runs.certainty, f"follow each other with the same {runs.name!r}")
        ),
    )


def _doubt(lead: _Lead) -> str:
    return (
        f"{lead.finding}, which may be people. If so, name the person's column with --group "
        f"{lead.column}. If each row is a different person, pass --independent-rows, or --id with "
        "a column that is unique."
    )


def _links_to_follow(lead: _Lead, person: Array, is_named: Array) -> Array:
    """Likeness does not overrule a patient number, nor join a few of the people already found."""
    if lead.certainty is Certainty.NAMED:
        return lead.groups
    is_settled = is_named
    if group_count(joined(person, lead.groups)) > (1 - FEW_LOOK_ALIKE) * group_count(person):
        is_settled = is_named | (sizes(person) > 1)
    return np.where(np.isin(lead.groups, lead.groups[~is_settled]), lead.groups, -1)


def _from_leads(leads: list[_Lead], rows: int) -> People:
    person, findings, doubts = np.arange(rows), list[str](), list[str]()
    is_named = np.zeros(rows, dtype=bool)
    for lead in sorted(leads, key=lambda lead: (-lead.certainty, -group_count(lead.groups))):
        merged = joined(person, _links_to_follow(lead, person, is_named))
        if group_count(merged) == group_count(person):
            continue
        crosses = group_count(merged) < PEOPLE_LEFT * min(
            group_count(person), group_count(lead.groups)
        )
        if lead.certainty is not Certainty.DOUBTFUL and not crosses:
            person = merged
            if lead.certainty is Certainty.NAMED:
                is_named |= lead.groups >= 0
            findings.append(lead.finding)
        elif lead.certainty is not Certainty.NAMED:
            doubts.append(_doubt(lead))
    if not findings:
        return People(None, person, doubts=tuple(doubts))
    note = (
        f"{'; '.join(findings)}. So the {rows:,} rows count as {group_count(person):,} people, "
        "each on one side of every split. --group or --independent-rows overrules that."
    )
    return People(person, person, (note,), tuple(doubts))


def _with_copies(people: People, copies: EqualRows) -> People:
    if people.person is None:
        unit = completed(copies.groups)
    else:
        # One person's equal rows are no reason to join them to a stranger with the same row.
        links = np.where(sizes(people.person) > 1, copies.certain_groups, copies.groups)
        unit = joined_without_giants(people.person, links)
    spared = group_count(people.unit) - group_count(unit)
    if spared < COPIES_WORTH_A_NOTE * len(unit):
        return replace(people, unit=unit)
    note = (
        f"{np.mean(sizes(copies.groups) > 1):.0%} of the rows are identical to another, more often "
        "than chance explains. They count as copies, and stay together on one side of each split."
    )
    return replace(people, unit=unit, notes=(*people.notes, note))


def _listed(columns: list[Coded]) -> str:
    names = [column.name for column in columns if column.name != TARGET]
    if len(names) <= NAMES_SHOWN:
        return str(names)
    return f"{names[:NAMES_SHOWN]} and {len(names) - NAMES_SHOWN} more columns"
