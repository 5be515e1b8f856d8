"""Finding columns by the names that people type, and judging what they hold."""

import re
from typing import Literal, overload

import pandas as pd
from pandas.api import types

from tabaudit.arrays import ColumnName, Task
from tabaudit.data.encoding import is_quantity
from tabaudit.errors import AuditError, suggestion

MOST_GUESSED_CLASSES = 40
PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


@overload
def find_column(frame: pd.DataFrame, name: ColumnName) -> ColumnName: ...


@overload
def find_column(
    frame: pd.DataFrame, name: ColumnName, required: Literal[False]
) -> ColumnName | None: ...


def find_column(frame: pd.DataFrame, name: ColumnName, required: bool = True) -> ColumnName | None:
    """By its name, by its name in another letter case, or by its position from 0."""
    if name in frame.columns:
        return name
    wanted = str(name).strip().casefold()
    names: list[ColumnName] = list(frame.columns)
    alike = [column for column in names if str(column).casefold() == wanted]
    if len(alike) == 1:
        return alike[0]
    if re.fullmatch(r"-?\d+", wanted) and -frame.shape[1] <= int(wanted) < frame.shape[1]:
        return names[int(wanted)]
    if not required:
        return None
    hint = suggestion(wanted, map(str, frame.columns)) or " Give a name, or a position from 0."
    raise AuditError(f"There is no column {name!r}.{hint}")


def guess_task(target: pd.Series) -> Task:
    if not is_quantity(target) or not types.is_numeric_dtype(target):
        return "classification"
    continuous = (target % 1 != 0).any() or target.nunique() > MOST_GUESSED_CLASSES
    return "regression" if continuous and target.nunique() > 2 else "classification"


def spelled_two_ways(frame: pd.DataFrame) -> list[ColumnName]:
    """Text columns with values that differ only in letter case, width or punctuation."""
    found = []
    for name, column in frame.items():
        if not is_quantity(column):
            values = pd.Series(column.dropna().unique()[:10_000]).astype(str)
            folded = values.str.normalize("NFKC").str.casefold().str.rstrip(".")
            if not folded.str.translate(PLAIN_PUNCTUATION).is_unique:
                found.append(name)
    return found
