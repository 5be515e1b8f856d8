"""Defenses by name."""

import inspect
from typing import TypeVar

from tabaudit.defenses.base import Defense
from tabaudit.defenses.description import Option, Settings
from tabaudit.errors import AuditError, flag_of, suggestion
from tabaudit.estimators import Estimator
from tabaudit.models import nesting

DEFENSES: dict[str, type[Defense]] = {}
"""The first one is the default."""
Kind = TypeVar("Kind", bound=type[Defense])


def register_defense(kind: Kind) -> Kind:
    """Make a defense known to `--defense`, `defend` and `sweep`.

    Parameters
    ----------
    kind : a subclass of `Defense`
        Its `name` must be new. Its `options` become options of the command line.

    Returns
    -------
    The class, so that this can be a decorator.

    Examples
    --------
    >>> from tabaudit.defenses import DEFENSES, Defense, register_defense
    >>> @register_defense
    ... class Unchanged(Defense):
    ...     name = "unchanged"
    ...     def __init__(self, estimator):
    ...         self.estimator = estimator
    >>> DEFENSES.pop("unchanged") is Unchanged
    True
    """
    if kind.name in DEFENSES:
        raise AuditError(f"There is already a defense named {kind.name!r}.")
    DEFENSES[kind.name] = kind
    return kind


def default_defense() -> str:
    return next(iter(DEFENSES))


def defense_named(name: str) -> type[Defense]:
    if name not in DEFENSES:
        known = ", ".join(DEFENSES)
        raise AuditError(
            f"There is no defense {name!r}.{suggestion(name, DEFENSES)} Known: {known}."
        )
    return DEFENSES[name]


def settings_of(name: str) -> list[str]:
    """The arguments of the defense's constructor, after the estimator."""
    return list(inspect.signature(defense_named(name)).parameters)[1:]


def every_option() -> dict[str, dict[str, Option]]:
    """By the option's name, then by the name of each defense that has it."""
    options: dict[str, dict[str, Option]] = {}
    for kind in DEFENSES.values():
        for option in kind.options:
            options.setdefault(option.name, {})[kind.name] = option
    return options


def make_defense(name: str, estimator: Estimator, settings: Settings) -> Defense:
    """The estimator inside the named defense. Settings that are None keep their defaults."""
    kind = defense_named(name)
    given = {key: value for key, value in settings.items() if value is not None}
    foreign = sorted(set(given) - set(settings_of(name)))
    if foreign:
        raise AuditError(f"The defense {name!r} has no setting {flag_of(foreign[0])}.")
    for option in kind.options:
        if option.name in given:
            option.check(given[option.name])
    if kind.edits_attention and not nesting.shows_attention(estimator):
        raise AuditError(f"The defense {name!r} edits attention: use TabPFN, TabICL or TabDPT.")
    return kind.around(estimator, given)
