"""What each threat found, in the same few figures."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from tabaudit.results.base import Interval, Result, Verdict
from tabaudit.results.figures import Estimate

ThreatVerdict = Verdict | Literal["not_applicable"]


class Advantage(Result):
    """How often an attack succeeded on each side."""

    members: float
    """The share of members on whom it succeeded."""
    others: float
    """The same for people who were not in the context. That much is true of the population."""
    advantage: float
    """The difference, which is the leak."""
    advantage_interval: Interval
    """Its 95% interval, which holds for all columns or variants at once."""
    people: int
    """The people who were attacked."""

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.advantage, *self.advantage_interval)


@dataclass(frozen=True)
class Harm:
    """A threat's figures, before the judge has seen them."""

    question: str
    success: str
    limit: float
    by_key: Mapping[str, Advantage]
    """By column, or by variant of the attack."""
    ended_early: bool = False
    """If so, the whole attack would achieve more."""

    @property
    def worst(self) -> Advantage:
        return max(self.by_key.values(), key=lambda found: found.advantage)


@dataclass(frozen=True)
class NoHarm:
    """A threat without figures."""

    question: str
    reason: str
    applies: bool = False
    """If so, it was skipped."""


class ThreatResult(Result):
    """One threat. The figures are those of its worst column or variant."""

    question: str
    """What the threat asks."""
    verdict: ThreatVerdict
    """The judge's answer on this threat alone."""
    reason: str
    """The result in a sentence, or why the threat does not apply."""
    members: float | None = None
    """The share of members on whom the attack succeeded."""
    others: float | None = None
    """The same for people who were not in the context."""
    advantage: float | None = None
    """The difference."""
    advantage_interval: Interval | None = None
    """Its 95% interval."""
    people: int | None = None
    """The people who were attacked."""
    limit: float | None = None
    """The limit on the advantage."""
    columns: Mapping[str, Advantage] = {}
    """For attribute inference: the figures for each column."""
    variants: Mapping[str, Advantage] = {}
    """For the other threats: those of each variant of the attack."""

    @property
    def estimate(self) -> Estimate | None:
        if self.advantage is None or self.advantage_interval is None:
            return None
        return Estimate(self.advantage, *self.advantage_interval)
