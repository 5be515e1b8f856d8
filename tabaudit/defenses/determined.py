"""Columns that others determine, such as a category and its number, or a total and its parts."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tabaudit.arrays import Array
from tabaudit.defenses.precision import decimals_of

# A lookup may miss a few rows: typing errors, and values that are too rare to keep.
COVERED_SHARE = 0.95
# Only a column of which the others leave less than this share of variance is tried as a formula.
MOST_LEFT = 1e-3
# A term that moves the result by less than this share of its spread only fits the rounding.
SMALLEST_TERM = 0.01
# With fewer complete rows for each column, a formula could fit by chance.
ROWS_PER_COLUMN = 5
# Formulas are sought among columns with at most this share of gaps, on the rows that have none.
MOST_GAPS = 0.2
# In a very small table the capped range can be too narrow for a formula, which then gives way.
FEWEST_IN_RANGE = 0.1
TINY = 1e-9


@dataclass(frozen=True)
class Lookup:
    """Where the source lies from `low` to `high`, at least k people hold the same `value`."""

    column: int
    source: int
    low: Array
    high: Array
    value: Array

    def apply(self, rows: Array) -> Array:
        key = rows[:, self.source]
        run = np.maximum(np.searchsorted(self.low, key, side="right") - 1, 0)
        known = (self.low[run] <= key) & (key <= self.high[run])
        return np.where(known, self.value[run], rows[:, self.column])


@dataclass(frozen=True)
class Formula:
    """A weighted sum of other columns or, in logarithms, a product of their powers."""

    column: int
    sources: Array
    weights: Array
    """The last one is the constant."""
    in_logs: bool
    decimals: int | None

    def apply(self, rows: Array) -> Array:
        terms = np.log(rows[:, self.sources]) if self.in_logs else rows[:, self.sources]
        total = terms @ self.weights[:-1] + self.weights[-1]
        result = np.exp(total) if self.in_logs else total
        return np.asarray(result if self.decimals is None else result.round(self.decimals) + 0)


Rule = Lookup | Formula


def rules_of(matrix: Array, categorical: Array, k: int) -> list[Rule]:
    """The rules that hold in `matrix`, whose rows are people in random order."""
    lookups = list(_lookups(matrix, categorical, k))
    free = ~categorical & (np.isnan(matrix).mean(0) <= MOST_GAPS)
    free[[rule.column for rule in lookups]] = False
    sums = list(_formulas(matrix, free, in_logs=False))
    free[[rule.column for rule in sums]] = False
    products = list(_formulas(matrix, free & ~(matrix <= 0).any(0), in_logs=True))
    # Each rule was found among the columns that the ones before it left, so it comes before them.
    rules: list[Rule] = [*lookups, *sums, *products]
    return rules[::-1]


def made_consistent(drawn: Array, rules: list[Rule], allowed: Array) -> tuple[Array, Array]:
    """The rows with every rule applied, and a mask of those within the range of `allowed`."""
    rows, in_range = drawn.copy(), np.ones(len(drawn), dtype=bool)
    for rule in rules:
        rows[:, rule.column] = result = rule.apply(rows)
        if isinstance(rule, Formula):
            source = allowed[:, rule.column]
            in_range &= ~((result < np.nanmin(source)) | (result > np.nanmax(source)))
    if in_range.mean() < FEWEST_IN_RANGE:
        return made_consistent(drawn, [rule for rule in rules if isinstance(rule, Lookup)], allowed)
    return rows, in_range


def _lookups(matrix: Array, categorical: Array, k: int) -> Iterator[Lookup]:
    """Sorted by its source, a determined column falls into long runs of one value."""
    codes = np.stack([np.unique(column, return_inverse=True)[1] for column in matrix.T], axis=1)
    unusual = codes != [np.bincount(code).argmax() for code in codes.T]
    # Each long run of unusual values, and each stray one, makes at most two changes.
    most_changes = 2 * unusual.sum(0) * (1 / k + 1 - COVERED_SHARE)
    free = unusual.sum(0) >= k
    # Of two columns that determine each other, the category is the source; else the finer one.
    for source in np.lexsort((-codes.max(0), ~categorical)):
        if not free[source]:
            continue
        known = np.flatnonzero(~np.isnan(matrix[:, source]))
        order = known[np.argsort(codes[known, source], kind="stable")]
        changes = np.diff(codes[order], axis=0) != 0
        for column in np.flatnonzero(free & (changes.sum(0) <= most_changes)):
            first = np.flatnonzero(np.append(True, changes[:, column]))
            lengths = np.diff(first, append=len(order))
            covered = np.repeat(lengths >= k, lengths)[unusual[order, column]]
            if column == source or covered.sum() < COVERED_SHARE * unusual[:, column].sum():
                continue
            starts, ends = order[first[lengths >= k]], order[(first + lengths - 1)[lengths >= k]]
            free[column] = False
            low, high = matrix[starts, source], matrix[ends, source]
            yield Lookup(int(column), int(source), low, high, matrix[starts, column])


def _formulas(matrix: Array, free: Array, in_logs: bool) -> Iterator[Formula]:
    rows = matrix[~np.isnan(matrix[:, free]).any(1)]
    if len(rows) <= ROWS_PER_COLUMN * free.sum():
        return
    columns = np.flatnonzero(free & (np.ptp(rows, axis=0) > 0))
    while len(columns) > 1:
        terms = np.log(rows[:, columns]) if in_logs else rows[:, columns]
        inverse = np.linalg.inv(np.corrcoef(terms.T) + TINY * np.eye(len(columns)))
        # The column that the others explain best is the total, and not one of its parts.
        best = int(np.diag(inverse).argmax())
        if 1 / inverse[best, best] > MOST_LEFT:
            return
        used = np.abs(inverse[best]) > SMALLEST_TERM * inverse[best, best]
        used[best] = False
        centre = terms[:, used].mean(0)
        slopes = np.linalg.lstsq(terms[:, used] - centre, terms[:, best] - terms[:, best].mean())[0]
        weights = np.append(slopes, terms[:, best].mean() - centre @ slopes)
        truth = rows[:, columns[best]]
        formula = Formula(int(columns[best]), columns[used], weights, in_logs, decimals_of(truth))
        if _holds_to_the_last_digit(formula, rows):
            yield formula
        columns = np.delete(columns, best)


def _holds_to_the_last_digit(formula: Formula, rows: Array) -> bool:
    """Two dates a few days apart are close too, but the days between them are information."""
    truth = rows[:, formula.column]
    step = 0 if formula.decimals is None else 10.0**-formula.decimals
    error = np.abs(formula.apply(rows) - truth).mean()
    return bool(error <= step / 2 + np.sqrt(TINY) * truth.std())
