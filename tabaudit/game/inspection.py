"""What is found by opening a fitted object, rather than by asking it."""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from tabaudit.arrays import Array, ColumnName, Rows
from tabaudit.data.copies import find_copies
from tabaudit.game.signals import Holding
from tabaudit.models import contents


@dataclass(frozen=True)
class Sides:
    """The real rows that went into a fit, and some that did not, with the person behind each."""

    members: Rows
    member_people: Array
    others: Rows
    other_people: Array


class Copied(BaseModel, frozen=True):
    """The people whose rows are among rows that should be made up, beyond chance."""

    exactly: int
    nearly: int
    identifying_values: int
    """Real names, addresses and the like."""


class Stored(BaseModel, frozen=True):
    """What the fitted object holds of its members. See `models.contents.Contents`."""

    rows: int
    places: tuple[str, ...]
    unexplained: tuple[str, ...]


def copied(
    holding: Holding, sides: Sides, identifiers: tuple[ColumnName, ...], others_count: bool
) -> Copied:
    """`others_count` is for a file that was made elsewhere, from rows that we can't be sure of."""
    members, others = (Rows(holding.as_held(X), y) for X, y in (sides.members, sides.others))
    found = find_copies(holding.rows, members, others, sides.member_people, sides.other_people)
    exactly, nearly = found.members_exact, found.members_near
    if others_count:
        exactly, nearly = exactly + found.others_exact, nearly + found.others_near
    shown = 0
    for name in set(identifiers).intersection(holding.rows.X, members.X):
        values = holding.rows.X[name].dropna().drop_duplicates()
        real = np.concatenate([members.X[name].to_numpy(object), others.X[name].to_numpy(object)])
        # A defense empties such a column of numbers with zeros.
        shown += int(values[values != 0].isin(real).sum())
    return Copied(exactly=exactly, nearly=nearly, identifying_values=shown)


def stored(holding: Holding, sides: Sides) -> Stored:
    found = contents.inspect(holding.fitted, sides.members, sides.others)
    return Stored(rows=found.stored_rows, places=found.stored_in, unexplained=found.unexplained)
