"""The terms in which a defense describes itself to the command line, the search and the sweep."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal

from pydantic import JsonValue

from tabaudit.access import Access
from tabaudit.arrays import Task
from tabaudit.errors import AuditError, flag_of

Settings = Mapping[str, JsonValue]
"""Arguments of a defense's constructor, in a form that a manifest can hold."""
Ladder = list[Settings]
"""Settings that run from mild to strong."""


@dataclass(frozen=True)
class Option:
    """A setting that users may give. On the command line it is `--name`."""

    name: str
    kind: Literal["whole", "number", "columns", "json"]
    """`columns` is a list of column names. `json` is an object, which the command line reads
    from a file."""
    help: str
    lowest: float = float("-inf")
    highest: float = float("inf")

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("whole", "number")

    def check(self, value: object) -> None:
        if not self.is_numeric:
            return
        if not isinstance(value, Real) or (
            self.kind == "whole" and not isinstance(value, Integral)
        ):
            what = "a whole number" if self.kind == "whole" else "a number"
            raise AuditError(f"{flag_of(self.name)} must be {what}.")
        if float(value) < self.lowest:
            raise AuditError(f"{flag_of(self.name)} must be at least {self.lowest:g}.")
        if float(value) > self.highest:
            raise AuditError(f"{flag_of(self.name)} must be at most {self.highest:g}.")


@dataclass(frozen=True)
class Guarantee:
    """A claim of (epsilon, delta)-differential privacy, which the audit tries to refute."""

    epsilon: float
    delta: float


@dataclass(frozen=True)
class Situation:
    """What a defense may know when it proposes settings. It holds no cell of the table."""

    rows: int
    columns: int
    task: Task
    access: Access
    shows_attention: bool
    columns_per_member: float
    """Beyond this, each ensemble member of the model sees only a part of the columns."""
    cheap_to_fit: bool = False
    """Whether a defense can afford to fit the model a few more times for each context."""
