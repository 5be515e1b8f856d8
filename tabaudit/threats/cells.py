"""Rows as numbers that can be compared cell by cell. The target is their last column."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tabaudit.arrays import Array, ColumnName, Rows
from tabaudit.data.encoding import Encoding
from tabaudit.data.geometry import MOST_LEVELS, Geometry
from tabaudit.errors import AuditError
from tabaudit.game.signals import NotApplicable
from tabaudit.game.trial import Trial

# A number's place is its rank, from 0 to this. Two random numbers are then about as far apart as
# two different categories, which is 1.
SPAN = 2.5
# Ranks are exact at these quantiles and run straight between them. Exact everywhere, they would
# space the known people evenly, so that none came as near to another as chance brings a stranger.
KNOTS = np.linspace(0, 1, 41)
# A guessed number is right within 10 percentile points.
TOLERANCE = 0.1 * SPAN
# Closer places than this hold one value, which a file may have rounded.
ROUNDING = 1e-5
MISSING, UNKNOWN = -2.0, -4.0
# The threats that compare whole rows try this many targets, and know as many public rows.
COMPARED_PEOPLE = 1000
# So many stay in a CPU's cache while the columns are added up.
DISTANCES_AT_ONCE = 50_000


class Cells:
    """Gives each cell a place: a number its rank among the known rows, and a category its code.

    A column of numbers with few values counts as categories, so that only the very value is right.
    """

    def __init__(self, known: Rows, *, numeric_target: bool) -> None:
        self._numeric_target = numeric_target
        table = self._table(known)
        self._encoding = Encoding.of(table)
        values = self._encoding.encode(table)
        self._levels = [np.unique(column[~np.isnan(column)]) for column in values.T]
        has_many = np.array([len(levels) > MOST_LEVELS for levels in self._levels])
        self.is_number: Array = has_many & ~self._encoding.categorical
        self._geometry = Geometry(values, ~self.is_number)
        self._values = values
        self.known = self.places(known)

    def places(self, rows: Rows) -> Array:
        table = self._table(rows)
        values = self._encoding.encode(table)
        places = np.empty(values.shape, dtype=np.float32)
        for index, column in enumerate(values.T):
            if self.is_number[index]:
                places[:, index] = SPAN * self._rank(index, column)
            else:
                levels = self._levels[index]
                places[:, index] = np.searchsorted((levels[1:] + levels[:-1]) / 2, column)
        places[np.isnan(values)] = UNKNOWN
        places[table.isna().to_numpy()] = MISSING
        return places

    def axes(self) -> tuple[Array, Array]:
        """The known rows as inputs for a linear model, and the column that each axis is from."""
        return self._geometry.points(self._values), self._geometry.column_of_axis

    def examples(self, column: int, among: int, *, categories: int, numbers: int) -> Array:
        """Known rows, from the first `among`, whose cells cover the values of a column.

        They hold the most common categories, or evenly spaced numbers and a missing one.
        """
        places = self.known[:among, column]
        if not self.is_number[column]:
            _, first, counts = np.unique(places, return_index=True, return_counts=True)
            return first[np.argsort(-counts, kind="stable")[:categories]]
        present, missing = np.flatnonzero(places >= 0), np.flatnonzero(places < 0)
        ordered = present[np.argsort(places[present], kind="stable")]
        steps = ((np.arange(numbers) + 0.5) / numbers * len(ordered)).astype(int)
        chosen = np.concatenate([ordered[steps[steps < len(ordered)]], missing[:1]])
        return chosen[np.unique(places[chosen], return_index=True)[1]]

    def _rank(self, column: int, values: Array) -> Array:
        knots = np.quantile(self._geometry.known[column], KNOTS, method="nearest")
        return np.asarray(np.interp(values, knots, self._geometry.ranks(column, knots)))

    def _table(self, rows: Rows) -> pd.DataFrame:
        target = pd.Series(rows.y, dtype=float if self._numeric_target else object)
        return pd.concat([rows.X.reset_index(drop=True), target], axis=1, ignore_index=True)


def is_right(guessed: Array, true: Array) -> Array:
    return np.asarray(np.abs(guessed - true) <= TOLERANCE + ROUNDING)


def distances(places: Array, others: Array) -> Array:
    """Between each row and each of the others. No cell adds more than 1."""
    total = np.zeros((len(places), len(others)), dtype=np.float32)
    their_columns = others.T.copy()
    step = max(1, DISTANCES_AT_ONCE // max(1, len(others)))
    for start in range(0, len(places), step):
        part = total[start : start + step]
        gap = np.empty_like(part)
        for mine, theirs in zip(places[start : start + step].T, their_columns, strict=True):
            np.abs(np.subtract(mine[:, None], theirs, out=gap), out=gap)
            part += np.minimum(gap, 1, out=gap)
    return total


def known_rows(trial: Trial, most: int | None = None) -> Rows:
    """The targets, then the public rows: up to `most` of each."""
    targets, public = trial.targets.take(slice(most)), trial.public.take(slice(most))
    if not len(public.y):
        return targets
    X = pd.concat([targets.X, public.X], ignore_index=True)
    return Rows(X, np.concatenate([targets.y, public.y]))


def for_all_targets(trial: Trial, successes: Array) -> Array:
    """The successes on the first targets, with NaN for the rest."""
    padded = np.full(len(trial.targets.y), np.nan)
    padded[: len(successes)] = successes
    return padded


class HeldRows:
    """The rows that the fitted object holds, beside known rows, in the columns that they show."""

    def __init__(self, trial: Trial, held: Rows, known: Rows) -> None:
        self._as_held = trial.as_held
        own = self._in_held_columns(known.X).columns
        self._names: Sequence[ColumnName] = [name for name in own if name in held.X.columns]
        if not self._names:
            raise AuditError("The context shares no column with the table, so it can't be audited.")
        self._cells = Cells(self._shown(known), numeric_target=trial.classes is None)
        places = self._cells.places(Rows(held.X[self._names], held.y))
        # A column with one value in the context says nothing about anyone.
        self._varies = (places != places[0]).any(0)
        self.rows: Array = places[:, self._varies]
        self.known: Array = self._cells.known[:, self._varies]

    def places(self, rows: Rows) -> Array:
        return self._cells.places(self._shown(rows))[:, self._varies]

    def is_column(self, name: ColumnName | None) -> Array:
        """A mask over the columns. None stands for the target."""
        return np.compress(self._varies, [own == name for own in [*self._names, None]])

    def _shown(self, rows: Rows) -> Rows:
        return Rows(self._in_held_columns(rows.X)[self._names], rows.y)

    def _in_held_columns(self, X: pd.DataFrame) -> pd.DataFrame:
        return X if self._as_held is None else self._as_held(X)


def compare_with_held(trial: Trial) -> tuple[HeldRows, int]:
    """The held rows beside the known people, and how many of those are targets."""
    if trial.held is None:
        raise NotApplicable("the fitted model holds no rows")
    held = HeldRows(trial, trial.held, known_rows(trial, COMPARED_PEOPLE))
    return held, min(len(trial.targets.y), COMPARED_PEOPLE)
