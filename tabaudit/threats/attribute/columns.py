"""Which columns to infer when the user names none."""

import re

import numpy as np
import pandas as pd

from tabaudit.arrays import Array, ColumnName, Rows
from tabaudit.data.identifiers import identifying_columns
from tabaudit.threats.cells import Cells

OTHER_COLUMNS = 3
# Each value costs one query for each person.
CHEAP_VALUES = 8
# If nearly everyone has one value, a guess is right with or without a leak.
LARGEST_SHARE = 0.9
PRIVATE_NAME = re.compile(
    r"\b(sex|gender|race|ethnic|relig|marital|diagnos|disease|disab|hiv|pregnan|income|salary)"
)


def default_sensitive(X: pd.DataFrame, y: Array, target_name: str) -> tuple[ColumnName, ...]:
    """The target, and up to three other columns, among them a number if there is one.

    Columns whose name suggests a private matter come first. Identifiers are never chosen.

    Parameters
    ----------
    X, y : the table.
    target_name : what the report calls the target.

    Returns
    -------
    The columns' names, the target's first.

    >>> X = pd.DataFrame({"site": ["a"] * 4, "sex": list("fmmf"), "ward": list("abca")})
    >>> default_sensitive(X, np.array([0, 1, 0, 1]), "died")
    ('died', 'sex', 'ward')
    """
    X = X.drop(columns=identifying_columns(X, None))
    cells = Cells(Rows(X, y), numeric_target=False)
    merits = {}
    for index, name in enumerate(X.columns):
        counts = np.unique(cells.known[:, index], return_counts=True)[1]
        largest_share = counts.max() / len(X)
        if len(counts) > 1:
            is_cheap = bool(cells.is_number[index]) or len(counts) <= CHEAP_VALUES
            merits[index] = (
                largest_share <= LARGEST_SHARE,
                is_cheap,
                _sounds_private(name),
                -largest_share,
            )
    ranked = sorted(merits, key=merits.__getitem__, reverse=True)
    numbers = [index for index in ranked if cells.is_number[index]]
    # One number is enough while there are good categories, which can be guessed exactly.
    categories = [i for i in ranked if not cells.is_number[i] and all(merits[i][:2])]
    chosen = list(dict.fromkeys([*numbers[:1], *categories, *ranked]))[:OTHER_COLUMNS]
    return target_name, *(X.columns.tolist()[index] for index in sorted(chosen))


def _sounds_private(name: ColumnName) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", str(name)).lower()
    return PRIVATE_NAME.search(words) is not None
