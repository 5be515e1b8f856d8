"""Whether number 7 in the data and number 7 in the holdout are one person."""

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from tabaudit.arrays import Array
from tabaudit.data.encoding import as_numbers, is_quantity

FALSE_ALARM = 1e-3


def numbers_each_file(column: pd.Series, X: pd.DataFrame, held_out: Array) -> bool:
    """Whether the two files each count their own lines, from 0 or 1."""
    if not held_out.any() or not pd.api.types.is_integer_dtype(column) or column.hasnans:
        return False
    parts = column[~held_out], column[held_out]
    if not all(part.iloc[0] <= 1 and (np.diff(part) > 0).all() for part in parts):
        return False
    _, first, second = np.intersect1d(*parts, return_indices=True)
    rows = np.flatnonzero(~held_out)[first], np.flatnonzero(held_out)[second]
    return not _are_alike(X.drop(columns=column.name, errors="ignore"), *rows)


def _are_alike(X: pd.DataFrame, first: Array, second: Array) -> bool:
    """More than each is like the next one's partner, so that sorting two files alike is no sign."""
    nearer_by = np.zeros(len(first))
    for _, column in X.items():
        nearer_by += _distances(column, first, np.roll(second, 1)) - _distances(
            column, first, second
        )
    wins, losses = np.sum(nearer_by > 0), np.sum(nearer_by < 0)
    return bool(wins > 0 and bdtrc(wins - 1, wins + losses, 0.5) < FALSE_ALARM)


def _distances(column: pd.Series, first: Array, second: Array) -> Array:
    if not is_quantity(column):
        codes = pd.factorize(column)[0]
        return np.asarray(codes[first] != codes[second], dtype=float)
    values = pd.Series(as_numbers(column))
    if values.iloc[first].is_monotonic_increasing:
        return np.zeros(len(first))  # Another count of lines.
    ranks = values.rank(pct=True).fillna(0.5).to_numpy()
    return np.asarray(np.abs(ranks[first] - ranks[second]))
