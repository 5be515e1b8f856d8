"""The result of `defend`."""

from collections.abc import Mapping
from typing import Literal

from pydantic import JsonValue

from tabaudit.access import Access
from tabaudit.results.audit import AuditResult
from tabaudit.results.base import Interval, Result, Verdict
from tabaudit.results.envelope import DefenseInfo, Envelope
from tabaudit.results.figures import Utility

GroupFigure = Literal["recall", "accuracy", "mae"]


class RoughLeak(Result):
    """The strongest attack in a short audit, or an estimate of it from attacks on the rows."""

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
    """On rows of the search. Absent where no choice depended on it."""


class Cost(Result):
    """One figure of utility on the reserved rows."""

    before: float
    """With the real rows as the context."""
    after: float
    """With the defended file."""
    after_interval: Interval
    """Its 95% interval."""
    change_interval: Interval
    """That of after less before. It is narrower, as both are measured on the same people."""


class GroupCost(Result):
    """The utility within one class or `--by` group, on the reserved rows."""

    column: str
    """The column that defines the group."""
    group: str
    """Its value there. Values that few people hold are merged, and not named."""
    figure: GroupFigure
    """Recall for a class. For another group, accuracy or the mean absolute error."""
    people: int
    """The group's people among the reserved rows. Below 10, the figures are absent."""
    before: float | None = None
    """With the real rows as the context."""
    after: float | None = None
    """With the defended file."""
    after_interval: Interval | None = None
    """Its 95% interval."""


class LostCategories(Result):
    """The categories of one column that the file lacks."""

    column: str
    """The column's name."""
    count: int
    """How many categories."""
    share: float
    """The share of the rows that hold one of them."""


class Losses(Result):
    """What the table had, and the file has not."""

    ignored_columns: tuple[str, ...]
    """They hold one value in the file, so the model ignores them."""
    classes: int
    """How many classes the file lacks. The model never predicts them."""
    named_classes: tuple[str, ...]
    """Those of them that at least 10 people hold."""
    categories: tuple[LostCategories, ...]
    """By column. The model treats them as unknown."""


class DefendResult(Envelope):
    """The report of `defend`."""

    kind: Literal["defend"]
    defense: DefenseInfo
    """The defense that passed, or that came closest."""
    context_size: int
    """The rows that went into the defense."""
    before: AuditResult
    """A quick audit without the defense. Its `utility` is on the reserved rows too."""
    after: AuditResult
    """The full audit with it. Its `utility` is the file's, on the reserved rows."""
    utility_change: Utility
    """After less before."""
    costs: Mapping[str, Cost] = {}
    """The same figures, with intervals."""
    costs_by_group: tuple[GroupCost, ...] = ()
    """For each class and each `--by` group."""
    losses: Losses | None = None
    """What the file lacks."""
    advice: tuple[str, ...] = ()
    """Where nothing passed: what to change."""
    search: tuple[Candidate, ...]
    """In the order in which they were tried."""
    search_model: str | None = None
    """The model on which the search measured utility. `mini` stands in for a large one."""
    verdict: Verdict
    """That of `after`."""
