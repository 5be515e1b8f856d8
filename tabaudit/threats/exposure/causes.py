"""`why`: what sets an exposed row apart, in fixed words and column names. Never a value."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tabaudit.arrays import Array
from tabaudit.data.table import Table
from tabaudit.threats.exposure.traits import Traits

BLENDS_IN, NO_SINGLE_CAUSE = "does not stand out", "no single cause"
# A target is odd if it is this many times further from its neighbors' than is usual, and the
# model, without the row, predicts it worse than this share of all rows.
TIMES_FURTHER, WORSE_THAN = 2.5, 0.75
# This share of the rows may count as far from the rest, if they are this much further than usual.
FAR_SHARE, FAR_RATIO = 0.05, 1.2


@dataclass(frozen=True)
class Cause:
    words: str
    holds: Array
    """A mask of the rows."""
    columns: Array | None = None
    """(rows, 1 or 2): the columns to name."""

    def phrase(self, row: int, names: Sequence[str]) -> str:
        if self.columns is None:
            return self.words
        return f"{self.words} in {' and '.join(names[column] for column in self.columns[row])}"


def find_causes(table: Table, traits: Traits, outside: Array, stands_out: Array) -> list[Cause]:
    """For the rows that stand out. `outside` is the model's confidence without the row, or NaN."""
    rare, pair = traits.rare_value.columns, traits.unusual_pair.columns
    odd_label = _has_odd_label(table, traits, outside) & ~traits.has_rare_label
    causes = [
        Cause("a rare value", stands_out & (rare[:, 0] >= 0), rare),
        Cause("an unusual combination", stands_out & (pair[:, 0] >= 0), pair),
        Cause("a rare label", stands_out & traits.has_rare_label),
        Cause("a label that similar rows don't share", stands_out & odd_label),
    ]
    # These tell less, so each is named only where nothing before it is.
    for words, holds in (
        ("far from all other rows", _is_far(traits.distance)),
        ("several rows of one person", traits.rows_of_person > 1),
        (NO_SINGLE_CAUSE, stands_out),
    ):
        explained = np.any([cause.holds for cause in causes], axis=0)
        causes.append(Cause(words, stands_out & holds & ~explained))
    return causes


def in_words(causes: Sequence[Cause], names: Sequence[str]) -> Array:
    """One text for each row. Rows with the same causes share it, so that a million are quick."""
    keys = [cause.holds for cause in causes]
    for cause in causes:
        if cause.columns is not None:
            keys += list(np.where(cause.holds, cause.columns.T, -1))
    kind = pd.DataFrame(dict(enumerate(keys))).groupby(list(range(len(keys)))).ngroup().to_numpy()
    texts = [
        "; ".join(cause.phrase(row, names) for cause in causes if cause.holds[row]) or BLENDS_IN
        for row in np.unique(kind, return_index=True)[1]
    ]
    return np.asarray(np.array(texts, dtype=object)[kind])


def _has_odd_label(table: Table, traits: Traits, outside: Array) -> Array:
    """The nearest rows say so, and the model, which knows which columns matter, does not object."""
    if table.classes is None:
        is_odd = traits.disagreement > TIMES_FURTHER * np.median(traits.disagreement)
        is_foreseen = outside > np.nanquantile(outside, 1 - WORSE_THAN)
    else:
        is_odd, is_foreseen = traits.disagreement > 0.5, outside > 0
    return np.asarray(is_odd & ~is_foreseen)


def _is_far(distance: Array) -> Array:
    least = max(np.quantile(distance, 1 - FAR_SHARE), FAR_RATIO * np.median(distance))
    return np.asarray(distance > least)
