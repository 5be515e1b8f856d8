"""Recognizing some of the members' rows in a matrix, as they were or transformed."""

import copy
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from tabaudit.arrays import Array
from tabaudit.data.copies import judge
from tabaudit.data.matches import Comparison
from tabaudit.models.blocks import MOST_CELLS, SMALLEST_TEXT, to_numbers
from tabaudit.models.walking import Walk

# Arithmetic in single precision is off by about this share of a value, and of a column's spread.
OWN_ERROR, SPREAD_ERROR = 2e-7, 5e-6
# The rows that are looked at to tell which real column a column is.
SAMPLE_ROWS = 48
# A column with fewer values than this fits many real ones.
FEWEST_VALUES = 5
# The share of a column's values that must be real ones; the rest may be filled gaps.
REAL_SHARE = 0.8
# A matrix with more columns than the real rows and this many besides is taken to be transposed.
EXTRA_COLUMNS = 200

Alignment = dict[int, int]
"""From columns of a stored matrix to columns of the real rows."""


class Form:
    """The real rows, members first, in one form that a model may keep them in."""

    def __init__(self, values: Array, member_count: int, names: Sequence[object] = ()) -> None:
        self.values, self.names = values, list(names)
        self.is_member = np.arange(len(values)) < member_count
        self.ordered = np.sort(values.T, axis=1)
        numbers = np.where(np.abs(values) < SMALLEST_TEXT, values, 0)
        self.tolerance = SPREAD_ERROR * np.abs(numbers - numbers.mean(0)).mean(0)
        self.every_value = np.sort(values[~np.isnan(values)])

    def find(self, matrix: Array, names: Sequence[object] = ()) -> Array:
        """The members whose rows are lines of the matrix, beyond chance."""
        for alignment in self._alignments(matrix, names):
            if len(alignment) < 2:
                continue
            snapped = self._real_lines(matrix, alignment)
            if snapped is None:
                continue
            real = self.values[:, list(alignment.values())]
            comparison = Comparison(
                real, snapped, np.arange(len(real)), np.ones(len(alignment), dtype=bool)
            )
            hashes = comparison.row_hashes
            there = np.isin(hashes[: self.is_member.sum()], hashes[len(real) :])
            if (
                there.any()
                and judge(comparison, [comparison.exact()], self.is_member).members_exact
            ):
                # Chance is ruled out, so the members with common rows count too.
                return np.asarray(there)
        return np.zeros(self.is_member.sum(), dtype=bool)

    def _alignments(self, matrix: Array, names: Sequence[object]) -> Iterator[Alignment]:
        width, real_width = matrix.shape[1], self.values.shape[1]
        yield {at: self.names.index(name) for at, name in enumerate(names) if name in self.names}
        # One of the two may have a target at its end, or the matrix an index at its start.
        if abs(width - real_width) <= 1:
            yield {at: at for at in range(min(width, real_width))}
            yield {at: at - 1 for at in range(1, min(width, real_width + 1))}
        if len(matrix) >= FEWEST_VALUES and width <= real_width + EXTRA_COLUMNS:
            yield self._by_values(matrix[:: 1 + len(matrix) // SAMPLE_ROWS])

    def _by_values(self, sample: Array) -> Alignment:
        """Pairs each varied column with the real one in which its values are most common."""
        steps = np.diff(np.sort(sample, axis=0), axis=0) > 0
        varied = np.flatnonzero(steps.sum(0) + 1 >= FEWEST_VALUES)
        # Most matrices end here, as their values are in no column at all.
        reach = self.tolerance.max() + OWN_ERROR * np.abs(sample[:, varied])
        anywhere = _count_within(self.every_value, sample[:, varied], reach) > 0
        varied = varied[_mostly(anywhere, sample[:, varied])]
        if len(varied) < 2:
            return {}
        sample, fits = sample[:, varied], []
        for index, ordered in enumerate(self.ordered):
            counts = _count_within(ordered, sample, self._reach(sample, index))
            for at in np.flatnonzero(_mostly(counts > 0, sample)).tolist():
                fits.append((np.log(counts[:, at] + 0.1).sum(), int(varied[at]), index))
        alignment: Alignment = {}
        for _, at, index in sorted(fits, reverse=True):
            if at not in alignment and index not in alignment.values():
                alignment[at] = index
        return alignment

    def _real_lines(self, matrix: Array, alignment: Alignment) -> Array | None:
        """The aligned columns with rounding errors undone; None if no line has only real values."""
        columns, all_real = [], np.ones(len(matrix), dtype=bool)
        for at, index in alignment.items():
            values, ordered = matrix[:, at], self.ordered[index]
            above = ordered.searchsorted(values)
            low, high = ordered.take([above - 1, above], mode="clip")
            nearest = np.where(np.abs(high - values) <= np.abs(values - low), high, low)
            is_real = np.abs(nearest - values) <= self._reach(values, index)
            columns.append(np.where(is_real, nearest, values))
            all_real &= is_real | (np.isnan(values) & np.isnan(ordered[-1]))
            if not all_real.any():
                return None
        snapped = np.column_stack(columns)
        return None if np.isnan(snapped[all_real]).all() else snapped

    def _reach(self, values: Array, index: int) -> Array:
        return np.asarray(self.tolerance[index] + OWN_ERROR * np.abs(values))


def _count_within(ordered: Array, values: Array, reach: Array) -> Array:
    counts = ordered.searchsorted(values + reach, "right") - ordered.searchsorted(values - reach)
    return np.where(np.isnan(values), 0, counts)


def _mostly(is_real: Array, sample: Array) -> Array:
    """The columns of the sample in which enough of the values are real."""
    return np.asarray(is_real.sum(0) >= REAL_SHARE * (~np.isnan(sample)).sum(0))


def usual_forms(real: Array, member_count: int, names: Sequence[object]) -> list[Form]:
    """The rows as they are, and scaled in the ways that people write by hand."""
    members = pd.DataFrame(real[:member_count])
    low, first, median, third, high = members.quantile([0, 0.25, 0.5, 0.75, 1]).to_numpy()
    mean = members.mean().to_numpy()
    with np.errstate(all="ignore"):
        forms = [
            real,
            real - mean,
            (real - mean) / members.std(ddof=0).to_numpy(),
            (real - mean) / members.std(ddof=1).to_numpy(),
            (real - low) / (high - low),
            (real - median) / (third - first),
            np.log(real),
            np.log1p(real),
        ]
    return [Form(to_numbers(form), member_count, names) for form in forms]


def transformed_forms(steps: Sequence[Any], real: pd.DataFrame, member_count: int) -> list[Form]:
    """The rows after each of a chain of fitted transformers, as far as they take these rows."""
    forms, table = [], real.copy()
    for step in steps:
        try:
            with warnings.catch_warnings(action="ignore"):
                # A copy, since a step may remember what it is asked.
                table = _tolerant_copy(step).transform(table)
        except Exception:  # It was fitted on something else, so its form is not one of these rows.
            break
        if np.prod(table.shape) > MOST_CELLS:
            break
        dense = table.toarray() if sparse.issparse(table) else table
        frame = dense if isinstance(dense, pd.DataFrame) else np.asarray(dense)
        if len(frame) == len(real):
            forms.append(Form(to_numbers(frame), member_count, getattr(frame, "columns", ())))
    return forms


def _tolerant_copy(step: Any) -> Any:
    """A copy whose encoders don't stop at categories that only other people have."""
    step = copy.deepcopy(step)
    for place, _ in Walk(step):
        if isinstance(place.value, OneHotEncoder):
            place.value.handle_unknown = "ignore"
        elif isinstance(place.value, OrdinalEncoder):
            place.value.handle_unknown, place.value.unknown_value = "use_encoded_value", -1
    return step
