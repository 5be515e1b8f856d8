"""The table under audit: features, target, and which rows belong together."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Self

import joblib
import numpy as np
import pandas as pd

from tabaudit.arrays import Array, ColumnName, Task
from tabaudit.data.encoding import Encoding
from tabaudit.data.identifiers import identifying_columns
from tabaudit.data.sameness import row_hashes
from tabaudit.errors import AuditError

MIN_ROWS = 40


@dataclass(frozen=True)
class Table:
    X: pd.DataFrame
    y: Array
    target: str
    task: Task
    position: Array
    """Each row's line in the input, from 0; -1 for a row of the holdout file."""
    held_out: Array
    person: Array | None
    """Who each row belongs to, named or inferred; None if nobody seems to have several rows."""
    together: Array
    """The units of the whole input. `unit` numbers those that are left from 0."""
    by: pd.DataFrame
    ids: pd.DataFrame
    """One line for each input row, used or not; it has the --id column, if there is one."""
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    """Why rows may belong together in a way that `unit` misses, and which option settles it."""
    left_out: dict[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def unit(self) -> Array:
        """One person's rows, and copies of a record, are one unit: it is never split."""
        return np.asarray(pd.factorize(self.together)[0])

    @cached_property
    def identifiers(self) -> list[ColumnName]:
        """The columns that say who someone is."""
        return identifying_columns(self.X, self.unit)

    @cached_property
    def digest(self) -> str:
        kinds = [str(dtype) for dtype in self.X.dtypes]
        rows = row_hashes(self.X, self.y)
        return str(joblib.hash((rows, list(self.X), kinds, self.held_out, self.person, self.unit)))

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
            together=self.together[rows],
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
        require_enough(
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
        require_enough(table.unit[~table.held_out], "The sample that --rows asks for")
        return table


def recombined(X: pd.DataFrame, count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Made-up rows: each cell is drawn from its column, on its own."""
    return pd.DataFrame(
        {n: c.iloc[rng.integers(len(c), size=count)].reset_index(drop=True) for n, c in X.items()}
    )


def require_enough(units: Array, what: str) -> None:
    count = len(np.unique(units))
    if count >= MIN_ROWS:
        return
    message = f"{what} has too few rows: {len(units):,} with a target"
    if count < len(units):
        message += (
            f", which belong to {count} people when copies and one person's rows count once "
            "(--group names the people)"
        )
    raise AuditError(f"{message}. An audit needs at least {MIN_ROWS} people.")
