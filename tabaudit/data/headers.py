"""Whether a line names the columns or is a record.

Column names reach the terminal, the reports and MLflow, so a line counts as a header only on clear
evidence. Each of its cells is held against the column below it.
"""

import re
from collections import Counter
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from tabaudit.data.cells import Spelling, is_missing, tidy
from tabaudit.data.dates import DATE, DURATION
from tabaudit.data.numerals import read_numbers, words_of

# Enough to show what a column holds, and to leave no doubt about a wide line.
SAMPLED_ROWS, SAMPLED_COLUMNS = 300, 60
# Each cell that speaks against a reading must be outweighed by more than this many for it.
OUTWEIGH = 2
# A record may be an outlier in a few columns, but hardly in this share of them.
MOST_OUTLIERS = 1 / 3
YEARS = range(1900, 2101)
# What people type in place of a number.
PLACEHOLDER = re.compile(
    r"(?i)\W+|n\W*[adkr]\W*|none|nil|nat|unk|unknown|missing|pending|refused|declined|withheld"
    r"|redacted|blank|empty|error|invalid|undefined|unavailable|tb[acd]|k\.a\.|not \w+|no data"
    r"|see \w+|(?:less|more) than .*|(?:about|approx\.?|over|under) \d.*|[<>~≤≥].*"
)
# Sodium, and a row's number.
NAMES_LIKE_GAPS = ("Na", "Nr", "Nr.", "nr", "#")
NAME_LIKE = re.compile(r"[^\W\d]|.*[^\W\d_]{3}")
LABEL_WORDS = {"name", "id", "code", "number", "address", "type", "title", "status", "description"}
PERSON_SHAPE = re.compile(r"Aa,?(?: A\.)? Aa(?:[ -]Aa)?")
EMAIL = re.compile(r"\S+@\S+\.\w+")


class Line(Enum):
    HEADER = auto()
    RECORD = auto()
    UNCLEAR = auto()


class Cell(Enum):
    NAME = auto()
    """A word above numbers or dates."""
    NO_CATEGORY = auto()
    """A word above a few repeated categories, and not one of them."""
    VALUE = auto()
    """A number, date or address that fits in with its column."""
    OUTLIER = auto()
    """A number or date that does not fit in."""
    LIKE_A_VALUE = auto()
    """Text that is found in its column, or is built like the text there, or marks a gap."""
    NO_SIGN = auto()


class Value(NamedTuple):
    text: str
    is_missing: bool
    is_date: bool
    is_number: bool
    number: float


def judge_first_line(cells: pd.DataFrame, spelling: Spelling) -> Line:
    columns = _sample(cells, spelling)
    signs = [
        _sign(top, [value for value in below if not value.is_missing]) for top, *below in columns
    ]
    count = Counter(signs)
    for_header = count[Cell.NAME] + count[Cell.NO_CATEGORY]
    numbers_are_labels = _count_evenly([top.number for top, *_ in columns if top.is_number])

    doubts = count[Cell.LIKE_A_VALUE] + (0 if numbers_are_labels else count[Cell.OUTLIER])
    # One odd category may be a rare one.
    has_names = count[Cell.NAME] > 0 or count[Cell.NO_CATEGORY] > 1
    if has_names and not count[Cell.VALUE] and for_header > OUTWEIGH * doubts:
        return Line.HEADER

    fits_in = count[Cell.OUTLIER] < MOST_OUTLIERS * (count[Cell.VALUE] + count[Cell.OUTLIER])
    for_record = count[Cell.VALUE] + count[Cell.LIKE_A_VALUE]
    unopposed = not count[Cell.NAME] and for_record >= OUTWEIGH * for_header
    if fits_in and unopposed and not numbers_are_labels:
        return Line.RECORD
    return Line.UNCLEAR


def far_outside(number: float, low: float, high: float) -> bool:
    """Further from a column's ends than they are from each other."""
    reach = max(high - low, 1)
    return number < low - reach or number > high + reach


def _sample(cells: pd.DataFrame, spelling: Spelling) -> list[list[Value]]:
    """The tops of the columns. All are read in one step, since pandas is slow column by column."""
    grid = cells.iloc[:SAMPLED_ROWS, :SAMPLED_COLUMNS].to_numpy(dtype=object)
    # Where files were joined, the header comes again, and is no value of its columns.
    grid = np.vstack([grid[:1], grid[(grid != grid[0]).any(axis=1)]])
    value_of_cell, distinct = pd.factorize(grid.ravel())
    text = tidy(pd.Series(distinct))
    numbers = read_numbers(text)
    number = numbers["."].fillna(numbers.get(",", np.nan))
    is_date = text.str.fullmatch(f"{DATE}|{DURATION}")
    facts = (text, is_missing(text, spelling), is_date, np.isfinite(number), number)
    values = list(map(Value, *(fact.tolist() for fact in facts)))
    return [
        [values[at] for at in column] for column in value_of_cell.reshape(grid.shape).T.tolist()
    ]


def _sign(top: Value, below: list[Value]) -> Cell:
    if top.text == "":
        return Cell.NO_SIGN
    if EMAIL.fullmatch(top.text):
        return Cell.VALUE
    if top.is_missing and top.text not in NAMES_LIKE_GAPS:
        return Cell.LIKE_A_VALUE
    texts = [value.text for value in below]
    numbers = [value.number for value in below if value.is_number]
    holds_numbers = len(numbers) > len(below) / 2
    holds_dates = sum(value.is_date for value in below) > len(below) / 2
    if top.is_date:
        return Cell.VALUE if holds_dates else Cell.OUTLIER
    if top.is_number:
        fits = top.text in texts or (holds_numbers and _fits_numbers(top, numbers))
        return Cell.VALUE if fits else Cell.OUTLIER
    if holds_numbers or holds_dates:
        return _sign_above_numbers(top.text, texts)
    return _sign_above_text(top.text, texts)


def _fits_numbers(top: Value, below: list[float]) -> bool:
    whole_above_fractions = top.text.isdigit() and not any(map(float.is_integer, below))
    return not whole_above_fractions and not far_outside(top.number, min(below), max(below))


def _sign_above_numbers(top: str, below: list[str]) -> Cell:
    if top in below or (PLACEHOLDER.fullmatch(top) and top not in NAMES_LIKE_GAPS):
        return Cell.LIKE_A_VALUE
    return Cell.NAME if NAME_LIKE.match(top) else Cell.NO_SIGN


def _sign_above_text(top: str, below: list[str]) -> Cell:
    counts = Counter(below)
    if top in counts:
        return Cell.LIKE_A_VALUE
    if counts and min(counts.values()) > 1:
        return Cell.NO_CATEGORY
    if LABEL_WORDS.intersection(words_of(top)):
        return Cell.NO_SIGN
    shape = _shape(top)
    if below and PERSON_SHAPE.fullmatch(shape):
        return Cell.LIKE_A_VALUE
    # A single word has the shape of any name.
    if re.search(r"[9 ]", shape) and sum(_shape(text) == shape for text in below) > len(below) / 2:
        return Cell.LIKE_A_VALUE
    return Cell.NO_SIGN


def _shape(text: str) -> str:
    """'Ann Smith' is 'Aa Aa', and 'P0012' is 'A9999'."""
    return re.sub(r"\d", "9", re.sub(r"[A-Z]", "A", re.sub(r"[^\W\dA-Z_]+", "a", text)))


def _count_evenly(numbers: list[float]) -> bool:
    """As years and positions do."""
    steps = {after - before for before, after in pairwise(numbers)}
    if len(numbers) == 2:
        return steps <= {1, -1} and numbers[0] in YEARS
    return len(steps) == 1 and steps != {0}
