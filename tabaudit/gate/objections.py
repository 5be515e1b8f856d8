"""What a rule has to say."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Failure:
    """The model is shown to be beyond a limit."""

    reason: str


@dataclass(frozen=True)
class Doubt:
    """The model is not shown to be within it."""

    reason: str
    growth: float = 1.0
    """How many times as many rows would settle it."""


Objection = Failure | Doubt
