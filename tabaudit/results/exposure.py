"""How exposure is spread over the rows. Nothing here is about one person."""

from typing import Literal

from tabaudit.results.base import Result

Basis = Literal["references", "one_pair"]
Remedy = Literal["remove", "aggregate"]
# A row that is found this often is found at least twice as often as by guessing.
STANDS_OUT = 0.02
# Where the model as a whole is near guessing, anything less is likely the estimate's own noise.
STANDS_OUT_ALONE = 0.05
PEOPLE_IN_AN_AGGREGATE = 5
# The column of rows.csv that says which rows are one person's.
PERSON = "person_number"


def least_to_stand_out(mean: float) -> float:
    return STANDS_OUT if mean >= STANDS_OUT else STANDS_OUT_ALONE


class Band(Result):
    """The rows whose exposure lies in one range."""

    low: float
    """The start of the range."""
    high: float
    """Its end."""
    share: float
    """The share of the rows."""


class Driver(Result):
    """A column whose values go with exposure."""

    column: str
    """Its name."""
    explains: float
    """The share of the variance in exposure that it explains alone. Shares can overlap."""


class CauseShare(Result):
    """One kind of entry in `why`."""

    cause: str
    """The words, without their columns."""
    share: float
    """The share of the rows that stand out for which it is named."""


class Leftover(Result):
    """What is left once the most exposed people are removed or aggregated."""

    remedy: Remedy
    """`remove` drops their rows, and `aggregate` puts means of several people in their place."""
    share: float
    """The share of the people."""
    if_nothing_else_changed: float
    """The mean exposure with theirs set to 0, and everyone else's as it was."""
    exposure: float | None
    """The mean after new fits. Null if the model can't be fitted on what is left."""
    utility_change: float | None
    """The change in accuracy, or in R² for a regressor, on unseen rows of all kinds."""


class ExposureResult(Result):
    """The `exposure` column of rows.csv, summed up."""

    basis: Basis
    """`one_pair` if the audit was cut short before any reference: the estimate is then rough."""
    mean: float
    """The share of the rows that an attacker who sees only predictions can expect to find."""
    bands: tuple[Band, ...]
    """From the lowest exposure to the highest."""
    drivers: tuple[Driver, ...]
    """The strongest first. Empty if too few people stand out."""
    causes: tuple[CauseShare, ...]
    """The commonest first. Empty if too few people stand out."""
    leftovers: tuple[Leftover, ...] = ()
    """From `score` alone, on 300 people or more, if the mean is twice that of guessing."""
