"""Finding columns by the names that people type, and judging what they hold."""

import re
from typing import Any

import pandas as pd
from pandas.api import types

from tabaudit.data.encoding import is_quantity
from tabaudit.errors import AuditError, suggestion

IDENTIFIER_NAME = re.compile(
    r"(?:^|[^a-z])(?:id|uuid|ssn|mrn|iban|(?:sur|first|last|user)?name|e-?mail|phone|address)"
    r"(?:$|[^a-z])"
)
MOST_GUESSED_CLASSES = 40
PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


def find_column(frame: pd.DataFrame, name: Any, required: bool = True) -> Any:
    """By its name, by its name in another letter case, or by its position from 0."""
    if name in frame.columns:
        return name
    wanted = str(name).strip().casefold()
    alike = [column for column in frame.columns if str(column).casefold() == wanted]
    if len(alike) == 1:
        return alike[0]
    if re.fullmatch(r"-?\d+", wanted) and -frame.shape[1] <= int(wanted) < frame.shape[1]:
        return frame.columns[int(wanted)]
    if not required:
        return None
    hint = suggestion(wanted, map(str, frame.columns)) or " Give a name, or a position from 0."
    raise AuditError(f"There is no column {name!r}.{hint}")


def guess_task(target: pd.Series) -> str:
    if not is_quantity(target) or not types.is_numeric_dtype(target):
        return "classification"
    continuous = (target % 1 != 0).any() or target.nunique() > MOST_GUESSED_CLASSES
    return "regression" if continuous and target.nunique() > 2 else "classification"


def identifier_columns(frame: pd.DataFrame) -> list[Any]:
    return [name for name, column in frame.items() if _identifies(str(name), column)]


def _identifies(name: str, column: pd.Series) -> bool:
    if (distinct := column.nunique()) <= 20:
        return False
    column = column.dropna()
    whole = types.is_numeric_dtype(column) and is_quantity(column) and (column % 1 == 0).all()
    if is_quantity(column) and not whole:
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    if IDENTIFIER_NAME.search(words) and distinct > 0.05 * len(column):
        return True
    if not whole:
        return bool(distinct > 0.9 * len(column))
    counts_up = column.is_monotonic_increasing or column.max() - column.min() < 1.1 * distinct
    return bool(distinct == len(column) and counts_up)


def spelled_two_ways(frame: pd.DataFrame) -> list[Any]:
    """Text columns with values that differ only in letter case, width or punctuation."""
    found = []
    for name, column in frame.items():
        if not is_quantity(column):
            values = pd.Series(column.dropna().unique()[:10_000]).astype(str)
            folded = values.str.normalize("NFKC").str.casefold().str.rstrip(".")
            if not folded.str.translate(PLAIN_PUNCTUATION).is_unique:
                found.append(name)
    return found
