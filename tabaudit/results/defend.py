"""The result of `defend`."""

from collections.abc import Mapping
from typing import Literal

from pydantic import JsonValue

from tabaudit.access import Access
from tabaudit.results.audit import AuditResult
from tabaudit.results.base import Result, Verdict
from tabaudit.results.envelope import DefenseInfo, Envelope
from tabaudit.results.figures import Utility


class RoughLeak(Result):
    """The strongest attack in a short audit."""

    auc: float
    tpr_at_1pct_fpr: float | None


class Candidate(Result):
    """Settings that the search tried."""

    settings: Mapping[str, JsonValue]
    """The arguments of the defense."""
    strongest: Mapping[Access, RoughLeak]
    excess: float
    """How far the leak lies beyond the limits, on the scale of an AUC. Negative within them."""
    utility: Utility | None = None
    """Absent where only the rows were attacked, without a model."""


class DefendResult(Envelope):
    """The report of `defend`."""

    kind: Literal["defend"]
    defense: DefenseInfo
    """The defense that passed, or that came closest."""
    context_size: int
    """The rows that went into the defense."""
    before: AuditResult
    """A quick audit without the defense."""
    after: AuditResult
    """The full audit with it."""
    utility_change: Utility
    """After less before."""
    search: tuple[Candidate, ...]
    """In the order in which they were tried."""
    verdict: Verdict
    """That of `after`."""
