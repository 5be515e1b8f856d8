"""The result of `score` and `check`."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from tabaudit.access import Access
from tabaudit.results.base import Result, Verdict
from tabaudit.results.drawn_file import FileTest
from tabaudit.results.envelope import DefenseInfo, Envelope
from tabaudit.results.exposure import ExposureResult
from tabaudit.results.figures import AttackResult, Utility
from tabaudit.results.harms import ThreatResult
from tabaudit.results.limits import Limits
from tabaudit.results.membership import Holdings, MembershipFinding, Retrial


class Plan(Result):
    """The work behind an audit."""

    fits: int
    """The fits of the model that were really made."""
    context_rows: tuple[int, int]
    """The fewest and the most rows that went into one of them."""
    rows_with_references: int
    """The rows that were also tried in reference contexts."""
    references_for_each_row: int
    """Half of them hold the row."""
    counts: Literal["rows", "people"]
    """What the figures count."""


class SizeResult(Result):
    """The audit at one of several context sizes."""

    context_size: int
    strongest: Mapping[Access, AttackResult]
    utility: Utility
    verdict: Verdict


class Change(Result):
    """One figure, beside its value in an earlier audit."""

    what: str = Field(validation_alias="What", serialization_alias="What")
    """The figure's name."""
    earlier: int | float | str | None = Field(
        validation_alias="Earlier", serialization_alias="Earlier"
    )
    """Its value in the baseline."""
    now: int | float | str | None = Field(validation_alias="Now", serialization_alias="Now")
    """Its value in this audit."""
    change: float | str = Field(validation_alias="Change", serialization_alias="Change")
    """The difference, or `same` or `changed`."""


class AuditResult(MembershipFinding, Envelope):
    """The report of `score` and `check`."""

    kind: Literal["audit"]
    context_size: int
    """The rows that go into a context, or into the defense that makes it."""
    defense: DefenseInfo | None
    """The outermost defense, if there is one."""
    access: Access
    """The level that the verdict and `risk` are for."""
    limits: Limits
    plan: Plan
    utility: Utility
    notes: tuple[str, ...]
    """What was assumed about the data."""
    verdict: Verdict
    """The judge's answer."""
    reasons: tuple[str, ...]
    """Why it failed, or else why it could not pass."""
    rows_needed: int | None
    """About how many rows would settle an inconclusive audit."""
    threats: Mapping[str, ThreatResult] = {}
    """`membership`, `attribute`, `reconstruction`, `singling_out` and `linkability`."""
    highest_safe_access: Access | None = None
    """The highest level at which membership seems within the limits. Gate it to be sure."""
    retrial: Retrial | None = None
    """Null where the audit could not pass anyway."""
    holdings: Holdings | None = None
    """Null below `context` access."""
    exposure: ExposureResult | None = None
    """Null if the audit of a holdout was cut short."""
    cut_short: bool = False
    """Whether `check` stopped at a certain fail. Its figures are then lower bounds."""
    top_k: int | None = None
    """The most attended rows that `neighbors` access shows."""
    file: FileTest | None = None
    """For a file that `defend` drew. The leaks are then those of many draws of its defense."""
    by_context_size: tuple[SizeResult, ...] = ()
    """With several values of `--context-size`: each, smallest first."""
    baseline: tuple[Change, ...] = ()
    """With `--baseline`: what changed."""

    @property
    def controls_held(self) -> bool:
        return all(control.held for control in self.controls.values())

    @property
    def leak(self) -> AttackResult:
        """The strongest attack at the level of the verdict."""
        return self.strongest[self.access]
