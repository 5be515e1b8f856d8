"""The table under audit: features, target, and which rows belong together."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import joblib
import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tabaudit.arrays import Array
from tabaudit.data.columns import find_column, guess_task, identifier_columns, spelled_two_ways
from tabaudit.data.encoding import Encoding, dates_like, is_date, is_quantity
from tabaudit.errors import AuditError

MIN_ROWS = 40
TASKS = ("classification", "regression")


@dataclass(frozen=True)
class Roles:
    """What the columns of a file are for."""

    target: Any = None
    drop: tuple[Any, ...] = ()
    id: Any = None
    group: Any = None
    by: tuple[Any, ...] = ()
    task: str | None = None


@dataclass(frozen=True)
class Table:
    X: pd.DataFrame
    y: Array
    target: str
    task: str
    position: Array
    """Each row's line in the input, from 0; -1 for a row of the holdout file."""
    held_out: Array
    person: Array | None
    by: pd.DataFrame
    ids: pd.DataFrame
    """One line for each input row, used or not; it has the --id column, if there is one."""
    notes: tuple[str, ...] = ()
    left_out: dict[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def unit(self) -> Array:
        """Identical rows, and one person's rows, are one unit: it is never split."""
        same = row_codes(self.X, self.y)
        if self.person is None:
            return same
        size = len(self) + self.person.max() + 1
        links = coo_array((np.ones(len(self)), (same, len(self) + self.person)), (size, size))
        return np.asarray(pd.factorize(connected_components(links, directed=False)[1][same])[0])

    @cached_property
    def digest(self) -> str:
        kinds = [str(dtype) for dtype in self.X.dtypes]
        return str(
            joblib.hash(
                (row_hashes(self.X, self.y), list(self.X), kinds, self.held_out, self.person)
            )
        )

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding.of(self.X)

    @cached_property
    def classes(self) -> Array | None:
        return np.unique(self.y) if self.task == "classification" else None

    def take(self, rows: Array, why: str | None = None) -> Self:
        """`why` names the reason under which the other rows are counted."""
        y = self.y[rows]
        lost = len(self) - len(y)
        return replace(
            self,
            X=self.X.iloc[rows].reset_index(drop=True),
            y=y,
            position=self.position[rows],
            held_out=self.held_out[rows],
            person=None if self.person is None else self.person[rows],
            by=self.by.iloc[rows].reset_index(drop=True),
            left_out=self.left_out | ({why: lost} if why and lost else {}),
        )

    def members(self) -> Self:
        """Without the rows that are held out."""
        return self.take(np.flatnonzero(~self.held_out))

    def labelled(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A line for each input row, with the --id column beside it."""
        return pd.concat(
            [rows, self.ids.rename(columns=lambda n: f"id_{n}" if n in rows else n)], axis=1
        )

    def holding_out(self, held_out: Array) -> Self:
        table = replace(self, held_out=held_out)
        overlap = held_out & np.isin(self.unit, self.unit[~held_out])
        table = table.take(np.flatnonzero(~overlap), "holdout_rows_matching_members")
        _require_enough(
            table.unit[table.held_out],
            "The part held out (the holdout less any members, or else a reserved share)",
        )
        return table

    def sample(self, rows: int | None, seed: int) -> Self:
        if not isinstance(seed, Integral) or int(seed) < 0 or (rows is not None and rows < 1):
            raise AuditError("The seed must be a whole number from 0, and rows one from 1.")
        if rows is None or rows >= (~self.held_out).sum():
            return self
        chosen = np.random.default_rng(seed).permutation(np.flatnonzero(~self.held_out))[:rows]
        table = self.take(np.union1d(chosen, np.flatnonzero(self.held_out)), "not_sampled")
        _require_enough(table.unit[~table.held_out], "The sample that --rows asks for")
        return table


def row_hashes(X: pd.DataFrame, y: Array) -> Array:
    return np.asarray(
        pd.util.hash_pandas_object(pd.concat([X, pd.Series(y, X.index)], axis=1), False)
    )


def row_codes(X: pd.DataFrame, y: Array) -> Array:
    """Equal for identical rows, even if each copy has a serial number of its own."""
    codes = pd.factorize(row_hashes(X.drop(columns=identifier_columns(X)), y))[0]
    # With few other columns, different people coincide all the time.
    return np.asarray(
        codes if codes.max(initial=0) >= 2 * MIN_ROWS else pd.factorize(row_hashes(X, y))[0]
    )


def value_hashes(matrix: Array) -> Array:
    """Equal for encoded rows that agree to the digits that survive any file."""
    rounded = pd.DataFrame(np.nan_to_num(matrix, nan=np.inf).astype(np.float32) + 0)
    return np.asarray(pd.util.hash_pandas_object(rounded, index=False))


def recombined(X: pd.DataFrame, count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Made-up rows: each cell is drawn from its column, on its own."""
    return pd.DataFrame(
        {n: c.iloc[rng.integers(len(c), size=count)].reset_index(drop=True) for n, c in X.items()}
    )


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
    _require_enough(table.unit[~table.held_out], "The table")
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
    return tuple(notes)


def _require_enough(units: Array, what: str) -> None:
    if (count := len(np.unique(units))) < MIN_ROWS:
        raise AuditError(
            f"{what} has too few rows: {count} distinct ones (people, under --group) with a "
            "target. "
            f"An audit needs at least {MIN_ROWS}."
        )
