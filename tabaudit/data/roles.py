"""From a DataFrame and what its columns are for, to the table under audit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tabaudit.arrays import Array
from tabaudit.data.columns import find_column, guess_task, identifier_columns, spelled_two_ways
from tabaudit.data.encoding import dates_like, is_date, is_quantity
from tabaudit.data.sameness import row_hashes
from tabaudit.data.table import MIN_ROWS, Table, require_enough
from tabaudit.errors import AuditError

TASKS = ("classification", "regression")
MANY_TWINS = 0.2


@dataclass(frozen=True)
class Roles:
    """What the columns of a file are for."""

    target: Any = None
    drop: tuple[Any, ...] = ()
    id: Any = None
    group: Any = None
    by: tuple[Any, ...] = ()
    task: str | None = None


def make_table(frame: pd.DataFrame, roles: Roles, holdout: pd.DataFrame | None = None) -> Table:
    if not frame.columns.is_unique:
        raise AuditError("Two columns have the same name. Rename one.")
    target = frame.columns[-1] if roles.target is None else find_column(frame, roles.target)
    id_column, group = (
        None if n is None else find_column(frame, n) for n in (roles.id, roles.group)
    )
    by = [find_column(frame, name) for name in roles.by]
    unused = [id_column, group, *(find_column(frame, name) for name in roles.drop)]
    if target in unused:
        raise AuditError(f"{target!r} can't be both the target and left out. Set --target.")
    features = [name for name in frame.columns if name != target and name not in unused]
    if not features:
        raise AuditError("No column is left to predict from. Drop fewer.")
    needed = list(dict.fromkeys([*features, target, *by, *([] if group is None else [group])]))
    rows = frame[needed] if holdout is None else stack(frame, holdout, needed, "the holdout")
    rows = rows.reset_index(drop=True)
    labelled = np.flatnonzero(rows[target].notna() & ~rows[target].isin([np.inf, -np.inf]))
    unlabelled, rows = len(rows) - len(labelled), rows.iloc[labelled].reset_index(drop=True)
    task = roles.task or guess_task(rows[target])
    table = Table(
        # The copy gathers the columns in blocks, which makes taking rows fast.
        X=rows[features].copy(),
        y=_target(rows[target], task),
        target=str(target),
        task=task,
        position=np.where(labelled < len(frame), labelled, -1),
        held_out=labelled >= len(frame),
        person=None if group is None else _people(rows[group]),
        by=rows[by],
        ids=frame[[] if id_column is None else [id_column]].reset_index(drop=True),
        notes=_notes(rows, features, target, roles),
        left_out={"without_target": unlabelled} if unlabelled else {},
    )
    require_enough(table.unit[~table.held_out], "The table")
    if holdout is None:
        return table
    if task == "classification" and not set(table.y[table.held_out]) & set(
        table.y[~table.held_out]
    ):
        raise AuditError("The data and the holdout share no class. Spell the target alike in both.")
    return table.holding_out(table.held_out)


def stack(frame: pd.DataFrame, other: pd.DataFrame, columns: list[Any], name: str) -> pd.DataFrame:
    """`other` under `frame`, with the same type in each column."""
    if list(other.columns) == [str(position) for position in range(frame.shape[1])]:
        other = other.set_axis(frame.columns, axis=1)
    stacked = {}
    for column in columns:
        match = column if column in other else find_column(other, column, required=False)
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


def _target(column: pd.Series, task: str) -> Array:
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


def target_values(column: pd.Series, task: str) -> Array:
    if task == "regression":
        return np.asarray(column, dtype=float)
    values = np.asarray(column.tolist())
    if values.dtype.kind == "f" and (values % 1 == 0).all():
        return values.astype(int)
    return values if values.dtype.kind in "iub" else np.asarray(column.astype(str), dtype=object)


def _people(column: pd.Series) -> Array:
    if column.isna().any():
        raise AuditError(f"The --group column {column.name!r} has empty cells. Fill them in.")
    return np.asarray(pd.factorize(column)[0])


def _notes(rows: pd.DataFrame, features: list[Any], target: Any, roles: Roles) -> tuple[str, ...]:
    notes = []
    if roles.target is None:
        notes.append(f"The target is the last column, {target!r}. Set --target to change that.")
    if identifiers := identifier_columns(rows[features]):
        notes.append(f"These columns look like identifiers and reach the model: {identifiers}.")
    if varied := spelled_two_ways(rows[[*features, target]]):
        notes.append(
            f"Values that differ only in case or punctuation count as different in {varied}."
        )
    hashes = pd.Series(row_hashes(rows[features], rows[target].to_numpy()))
    if (twins := hashes.duplicated(keep=False).mean()) > MANY_TWINS:
        notes.append(
            f"{twins:.0%} of the rows are identical to another, and stay with it on one side of "
            "each split. If they are different people, leakage reads too high and utility too low."
        )
    return tuple(notes)
