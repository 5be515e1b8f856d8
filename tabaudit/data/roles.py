"""From a DataFrame and what its columns are for, to the table under audit."""

from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import pandas as pd

from tabaudit.arrays import Array, ColumnName, Task
from tabaudit.data.columns import find_column, guess_task, spelled_two_ways
from tabaudit.data.encoding import dates_like, is_date, is_quantity
from tabaudit.data.people import People, independent_people, infer_people, named_people
from tabaudit.data.people.keys import person_values
from tabaudit.data.people.linking import completed, joined_without_giants, sizes
from tabaudit.data.people.numbering import numbers_each_file
from tabaudit.data.table import MIN_ROWS, Table, require_enough
from tabaudit.errors import AuditError

TASKS: tuple[Task, ...] = get_args(Task)
# An id that fewer of the rows share with another is not trusted to name all the people.
REPEATS_OF_A_PERSONS_ID = 0.5


@dataclass(frozen=True)
class Roles:
    """What the columns of a file are for."""

    target: ColumnName | None = None
    drop: tuple[ColumnName, ...] = ()
    id: ColumnName | None = None
    """Labels the rows. If its values repeat, it names the person as `group` does."""
    group: ColumnName | None = None
    by: tuple[ColumnName, ...] = ()
    task: Task | None = None
    independent_rows: bool = False
    """Each row is a different person, so none are inferred."""


def make_table(frame: pd.DataFrame, roles: Roles, holdout: pd.DataFrame | None = None) -> Table:
    """The table under audit, with its people named or inferred.

    Parameters
    ----------
    frame : the rows that go into the model, target included.
    roles : what the columns are for.
    holdout : rows that never go in. Those of a person who is also in `frame` are left out.

    >>> frame = pd.DataFrame({"who": np.arange(100) // 2, "x": np.arange(100) / 7})
    >>> table = make_table(frame.assign(y=frame.x > 5), Roles(id="who"))
    >>> len(table), len(set(table.unit))
    (100, 50)
    """
    roles = _resolved(frame, roles)
    target = frame.columns[-1] if roles.target is None else roles.target
    unused = [roles.id, roles.group, *roles.drop]
    if target in unused:
        raise AuditError(f"{target!r} can't be both the target and left out. Set --target.")
    features = [name for name in frame.columns if name != target and name not in unused]
    if not features:
        raise AuditError("No column is left to predict from. Drop fewer.")
    wanted = dict.fromkeys([*features, target, *roles.by, roles.group])
    needed = [name for name in wanted if name is not None]
    rows = frame[needed] if holdout is None else stack(frame, holdout, needed, "the holdout")
    rows = rows.reset_index(drop=True)
    if roles.id is not None:
        rows[roles.id] = _ids(frame, holdout, roles.id)
    labelled = np.flatnonzero(rows[target].notna() & ~rows[target].isin([np.inf, -np.inf]))
    unlabelled, rows = len(rows) - len(labelled), rows.iloc[labelled].reset_index(drop=True)
    task = roles.task or guess_task(rows[target])
    # The copy gathers the columns in blocks, which makes taking rows fast.
    X, y = rows[features].copy(), _target(rows[target], task)
    held_out = labelled >= len(frame)
    require_enough(labelled[~held_out], "The table")
    people = _people(rows, X, y, held_out, roles)
    require_enough(people.unit[~held_out], "The table")
    table = Table(
        X=X,
        y=y,
        target=str(target),
        task=task,
        position=np.where(held_out, -1, labelled),
        held_out=held_out,
        person=people.person,
        together=people.unit,
        by=rows[list(roles.by)],
        ids=frame[[] if roles.id is None else [roles.id]].reset_index(drop=True),
        doubts=people.doubts,
        left_out={"without_target": unlabelled} if unlabelled else {},
    )
    notes = _notes(table, rows[[*features, target]], roles)
    table = replace(table, notes=(*notes, *people.notes))
    if holdout is None:
        return table
    if task == "classification" and not set(y[held_out]) & set(y[~held_out]):
        raise AuditError("The data and the holdout share no class. Spell the target alike in both.")
    return table.holding_out(held_out)


def _resolved(frame: pd.DataFrame, roles: Roles) -> Roles:
    """With each column under the name that it has in `frame`."""
    if not frame.columns.is_unique:
        raise AuditError("Two columns have the same name. Rename one.")
    if roles.independent_rows and roles.group is not None:
        raise AuditError("--group and --independent-rows contradict each other. Give one.")

    def found(name: ColumnName | None) -> ColumnName | None:
        return None if name is None else find_column(frame, name)

    return replace(
        roles,
        target=found(roles.target),
        id=found(roles.id),
        group=found(roles.group),
        by=tuple(find_column(frame, name) for name in roles.by),
        drop=tuple(find_column(frame, name) for name in roles.drop),
    )


def _named_like(frame: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """A file without a header takes the column names of `frame`."""
    if list(other.columns) == [str(position) for position in range(frame.shape[1])]:
        return other.set_axis(frame.columns, axis=1)
    return other


def stack(
    frame: pd.DataFrame, other: pd.DataFrame, columns: list[ColumnName], name: str
) -> pd.DataFrame:
    """`other` under `frame`, with the same type in each column."""
    other, stacked = _named_like(frame, other), {}
    for column in columns:
        match = find_column(other, column, required=False)
        if match is None:
            raise AuditError(f"Column {column!r} is missing from {name}. Give both the same ones.")
        upper, lower = frame[column], other[match]
        if lower.isna().all():
            lower = upper.iloc[:0].reindex(lower.index)
        elif upper.notna().any() and any(
            kind(upper) != kind(lower) for kind in (is_quantity, is_date)
        ):
            raise AuditError(f"Column {column!r} has another type in {name}. Try --text.")
        elif is_date(upper) and is_date(lower):
            lower = dates_like(lower, upper.dtype)
        elif not is_quantity(upper) and lower.dtype != upper.dtype:
            # True and "True" are one value when one file is Parquet and the other CSV.
            known = {str(value): value for value in upper.dropna().unique()}
            if not all(isinstance(value, str) for value in known.values()):
                lower = lower.astype(object).map(lambda v, known=known: known.get(str(v), v))
        stacked[column] = pd.concat([upper, lower], ignore_index=True)
        if str(upper.dtype) in ("category", "boolean"):
            stacked[column] = stacked[column].astype(str(upper.dtype))
    return pd.DataFrame(stacked)


def _target(column: pd.Series, task: Task) -> Array:
    if task not in TASKS:
        raise AuditError("--task must be classification or regression.")
    if len(column) >= MIN_ROWS and column.nunique() < 2:
        raise AuditError(f"The target {column.name!r} has only one class. Check --target.")
    if task == "regression" and not pd.api.types.is_numeric_dtype(column):
        raise AuditError(f"Regression needs numbers, and {column.name!r} holds none.")
    if task == "classification" and column.nunique() > max(MIN_ROWS, len(column) / 4):
        raise AuditError(
            f"The target {column.name!r} has {column.nunique():,} values, too many to be classes. "
            "Check --target and --task."
        )
    return target_values(column, task)


def target_values(column: pd.Series, task: Task) -> Array:
    if task == "regression":
        return np.asarray(column, dtype=float)
    values = np.asarray(column.tolist())
    if values.dtype.kind == "f" and (values % 1 == 0).all():
        return values.astype(int)
    return values if values.dtype.kind in "iub" else np.asarray(column.astype(str), dtype=object)


def _ids(frame: pd.DataFrame, holdout: pd.DataFrame | None, name: ColumnName) -> pd.Series:
    """The --id of every row; empty for a holdout that lacks the column."""
    ids = frame[name].reset_index(drop=True)
    if holdout is None:
        return ids
    holdout = _named_like(frame, holdout)
    match = find_column(holdout, name, required=False)
    if match is None:
        return ids.reindex(range(len(frame) + len(holdout)))
    both = [ids, holdout[match]]
    if is_quantity(ids) != is_quantity(holdout[match]):
        # One id with a letter in it makes text of that file's numbers.
        both = [part.convert_dtypes().astype("string") for part in both]
    return pd.concat(both, ignore_index=True)


def _people(rows: pd.DataFrame, X: pd.DataFrame, y: Array, held_out: Array, roles: Roles) -> People:
    if roles.group is not None:
        if rows[roles.group].isna().any():
            raise AuditError(f"The --group column {roles.group!r} has empty cells. Fill them in.")
        return named_people(X, y, pd.factorize(rows[roles.group])[0])
    X = X.drop(columns=[name for name in X if numbers_each_file(X[name], X, held_out)])
    if roles.independent_rows:
        return independent_people(X, y)
    if roles.id is None:
        return infer_people(X, y)
    ids = person_values(rows[roles.id])
    person = completed(ids)
    if person.max() == len(person) - 1 or numbers_each_file(rows[roles.id], X, held_out):
        # A unique id may number visits, so it settles doubts but overrules no finding.
        return replace(infer_people(X, y), doubts=())
    if np.mean(sizes(person) > 1) < REPEATS_OF_A_PERSONS_ID:
        # It may number the visits, a few of which were entered twice.
        found = infer_people(X, y)
        person = joined_without_giants(person, found.unit)
        note = f"A few values of the --id column {roles.id!r} repeat. Their rows stay together."
        return replace(named_people(X, y, person), notes=(note, *found.notes), doubts=found.doubts)
    if (ids < 0).any():
        inferred = infer_people(X, y).unit
        with_a_gap = np.isin(inferred, inferred[ids < 0])
        person = joined_without_giants(person, np.where(with_a_gap, inferred, -1))
    note = f"The --id column {roles.id!r} repeats, so it names the people: {person.max() + 1:,}."
    return replace(named_people(X, y, person), notes=(note,))


def _notes(table: Table, used: pd.DataFrame, roles: Roles) -> list[str]:
    notes = []
    if roles.target is None:
        last = used.columns[-1]
        notes.append(f"The target is the last column, {last!r}. Set --target to change that.")
    if table.identifiers:
        notes.append(
            f"These columns look like identifiers and reach the model: {table.identifiers}."
        )
    varied = spelled_two_ways(used)
    if varied:
        notes.append(
            f"Values that differ only in case or punctuation count as different in {varied}."
        )
    return notes
