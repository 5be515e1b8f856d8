"""How much of a deployed model the attacker sees."""

from typing import Literal, get_args

Access = Literal["labels", "probabilities", "neighbors", "attention", "context"]
LEVELS: tuple[Access, ...] = get_args(Access)
"""Each level includes those before it."""
DEFAULT_TOP_K = 5
"""The most attended rows that `neighbors` shows."""


def levels_up_to(access: Access) -> tuple[Access, ...]:
    return LEVELS[: LEVELS.index(access) + 1]


def includes(access: Access, level: Access) -> bool:
    return level in levels_up_to(access)
