"""An attack turns the signals of its access level into one score for each line."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tabaudit.access import Access
from tabaudit.arrays import Array
from tabaudit.game.evidence import Evidence
from tabaudit.game.signals import Sensor, Signals


@dataclass(frozen=True)
class Attack:
    name: str
    access: Access
    score: Callable[[Evidence], Array]
    """One score for each line. Which end means "member" is learned."""
    description: str
    sensors: tuple[type[Sensor], ...] = ()
    """Those whose signals it reads."""
    needs_references: bool = False
    derive: Callable[[Evidence], Signals] | None = None
    """Further signals that take several rounds to compute. Other attacks see them too."""
    learns_on_members: bool = False
    is_costly: bool = False
    """Whether it trains a model, and so is left out of a first look."""

    @property
    def knows_context(self) -> bool:
        """Whether the attacker must know other records of the context."""
        return self.needs_references or self.learns_on_members

    def run(self, evidence: Evidence) -> Array:
        """NaN on the lines that lack the references it needs."""
        usable = evidence.with_references if self.needs_references else evidence
        scores = self.score(usable.up_to(self.access))
        return np.pad(scores, (0, len(evidence.lines) - len(scores)), constant_values=np.nan)
