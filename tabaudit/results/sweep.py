"""The result of `sweep`."""

from collections.abc import Mapping
from typing import Literal

from pydantic import JsonValue

from tabaudit.access import Access
from tabaudit.results.base import Result, Verdict
from tabaudit.results.envelope import DefenseInfo, Envelope
from tabaudit.results.figures import AttackResult, Utility
from tabaudit.results.limits import Limits

UNDEFENDED = "undefended"


class NamedSetting(Result):
    label: str
    """The defense and its settings, as the report shows them."""
    name: str
    """The defense, or `undefended`."""
    settings: Mapping[str, JsonValue]
    """The values that the sweep set."""


class SweptSetting(NamedSetting):
    """A quick audit of one setting."""

    defense: DefenseInfo | None
    utility: Utility
    strongest: Mapping[Access, AttackResult]
    verdict: Verdict
    """A quick audit can fail, but not pass."""
    reasons: tuple[str, ...]
    """Why."""
    pareto: bool
    """Whether no other setting beats it on both utility and leakage."""


class Recommendation(NamedSetting):
    """The most useful setting within the limits, or else the least leaky."""

    within_limits: bool
    """False if no setting is."""
    changes_rows: bool
    """Whether `defend` can write a file with it."""
    command: str | None = None
    """On the command line: the command that applies it."""


class SweepResult(Envelope):
    """The report of `sweep`."""

    kind: Literal["sweep"]
    context_size: int
    """The rows in each context."""
    access: Access
    """The level at which settings are compared."""
    limits: Limits
    settings: tuple[SweptSetting, ...]
    recommended: Recommendation
    notes: tuple[str, ...]
    """What was assumed about the data."""
