"""Estimates, and the figures of one attack."""

import math
from dataclasses import dataclass

from pydantic import Field

from tabaudit.access import Access
from tabaudit.results.base import Interval, Result

FALSE_ALARMS, RARE_FALSE_ALARMS = 0.01, 0.001
DEFAULT_PRIOR = 0.01
_RARE_KEY = "tpr_at_0.1pct_fpr"


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    @property
    def interval(self) -> Interval:
        return self.low, self.high

    def rounded_outwards(self) -> "Estimate":
        """To three places, as reasons and tables show it. It never claims more certainty."""
        low, high = round(self.low * 1000, 6), round(self.high * 1000, 6)
        return Estimate(self.value, math.floor(low) / 1000, math.ceil(high) / 1000)


def _estimate(value: float | None, interval: Interval | None) -> Estimate | None:
    if value is None or interval is None:
        return None
    return Estimate(value, *interval)


class Leak(Result):
    """How well an attack tells members from others."""

    members: int
    """The members behind these figures."""
    non_members: int
    """The non-members behind them."""
    auc: float
    """The chance that a member outscores a non-member. Guessing gives 0.5."""
    auc_interval: Interval
    """Its 95% interval."""
    tpr_at_1pct_fpr: float | None
    """The share of members found at 1% false alarms. Null below 100 non-members."""
    tpr_interval: Interval | None
    """Its 95% interval."""
    rare_tpr: float | None = Field(
        default=None, validation_alias=_RARE_KEY, serialization_alias=_RARE_KEY
    )
    """The share found at 0.1% false alarms. Null below 1,000 non-members."""
    rare_tpr_interval: Interval | None = None
    """Its 95% interval."""

    @classmethod
    def of(
        cls,
        members: int,
        non_members: int,
        area: Estimate,
        found: Estimate | None,
        found_rarely: Estimate | None = None,
    ) -> "Leak":
        return Leak(
            members=members,
            non_members=non_members,
            auc=area.value,
            auc_interval=area.interval,
            tpr_at_1pct_fpr=found.value if found else None,
            tpr_interval=found.interval if found else None,
            rare_tpr=found_rarely.value if found_rarely else None,
            rare_tpr_interval=found_rarely.interval if found_rarely else None,
        )

    @property
    def area(self) -> Estimate:
        return Estimate(self.auc, *self.auc_interval)

    @property
    def found(self) -> Estimate | None:
        """At 1% false alarms."""
        return _estimate(self.tpr_at_1pct_fpr, self.tpr_interval)

    @property
    def found_rarely(self) -> Estimate | None:
        """At 0.1% false alarms."""
        return _estimate(self.rare_tpr, self.rare_tpr_interval)


class AttackResult(Leak):
    """The figures of one membership attack, or of the best choice among several."""

    access: Access
    """The least access that the attack needs."""
    description: str
    """What the attack looks at."""
    one_sided_auc: float | None = None
    """The AUC of the raw score, before its direction was learned."""
    tpr_at_no_false_alarm: float | None = None
    """The share of members that outscore every non-member."""
    attack: str | None = None
    """Under `strongest`: the attack's name in `attacks`."""


class Group(Result):
    """The strongest attack within one class or `--by` group."""

    column: str
    """The column that defines the group."""
    group: str
    """Its value there. Values that few people hold are merged, and not named."""
    rows: int
    """The rows of the group."""
    judged: bool
    """Whether it has enough people for the figures, which are absent if not."""
    too_small: bool
    """Whether it has no figures, or an interval that spans the limit."""
    members: int | None = None
    non_members: int | None = None
    auc: float | None = None
    auc_interval: Interval | None = None
    """The intervals of all groups hold at once."""
    tpr_at_1pct_fpr: float | None = None
    tpr_interval: Interval | None = None

    @property
    def leak(self) -> Leak | None:
        area = _estimate(self.auc, self.auc_interval)
        if area is None or self.members is None or self.non_members is None:
            return None
        found = _estimate(self.tpr_at_1pct_fpr, self.tpr_interval)
        return Leak.of(self.members, self.non_members, area, found)

    @property
    def label(self) -> str:
        return f"{self.column} = {self.group}"


class Utility(Result):
    """How well the model predicts rows that were not in its context."""

    accuracy: float | None = None
    """The share of right predictions."""
    balanced_accuracy: float | None = None
    """The mean of each class's recall."""
    roc_auc: float | None = None
    """One class against the rest, weighted by class size."""
    log_loss: float | None = None
    """The mean negative log-probability of the true class."""
    r2: float | None = None
    """For a regressor: the share of variance explained."""
    mae: float | None = None
    """For a regressor: the mean absolute error."""

    @property
    def figures(self) -> dict[str, float]:
        return {name: value for name, value in self if value is not None}

    @property
    def headline(self) -> tuple[str, float]:
        """The one figure by which settings are compared, and its name."""
        name = next(name for name in ("roc_auc", "r2", "accuracy") if name in self.figures)
        return name, self.figures[name]

    def change_since(self, before: "Utility") -> "Utility":
        """A loss of accuracy is negative."""
        now, then = self.figures, before.figures
        return Utility(**{name: now[name] - then[name] for name in then if name in now})
