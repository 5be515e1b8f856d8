"""The signals of a whole game, and how each row scored in its reference contexts."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tabaudit.access import LEVELS, Access, includes
from tabaudit.arrays import Array
from tabaudit.game.lines import Lines
from tabaudit.game.signals import NotApplicable, Signal, Signals

# Eight runs give a rough variance, so this share of the typical row's is added to it.
SHARED_VARIANCE = 0.25


class MissingSignal(LookupError):
    """No sensor gave it, or it belongs to a higher access level."""


@dataclass(frozen=True)
class Reference:
    """For each line, how the same row scored in the other tosses, inside and outside."""

    inside: Array
    outside: Array
    inside_spread: Array
    outside_spread: Array


@dataclass(frozen=True)
class Evidence:
    """All that an attack may look at."""

    lines: Lines
    signals: Signals
    """One value for each line; NaN in rounds that did not read the signal."""
    _references: dict[Signal, Reference] = field(default_factory=dict, compare=False)

    def up_to(self, access: Access) -> "Evidence":
        visible = {s: values for s, values in self.signals.items() if includes(access, s.access)}
        return replace(self, signals=visible)

    def adding(self, signals: Signals) -> "Evidence":
        """Lower access levels stay first."""
        return replace(self, signals=by_level(self.signals | signals))

    @cached_property
    def with_references(self) -> "Evidence":
        lines = self.lines.with_references
        if not lines.blocks:
            raise NotApplicable("no reference models were fitted")
        count = len(lines)
        return Evidence(lines, {signal: values[:count] for signal, values in self.signals.items()})

    def __getitem__(self, signal: Signal) -> Array:
        if signal not in self.signals:
            raise MissingSignal(f"the signal {signal.name!r} is missing")
        return self.signals[signal]

    def reference(self, signal: Signal) -> Reference:
        values = self[signal]
        if signal not in self._references:
            self._references[signal] = self.reference_of(values)
        return self._references[signal]

    def reference_of(self, values: Array) -> Reference:
        """Only for evidence in which every block has references."""
        inside, outside = np.empty((2, 2, len(values)), dtype=np.float32)
        for block, span in self.lines.by_block():
            # Leaving out the whole toss keeps the counts of insides and outsides equal.
            usable = block.toss[:, None] != block.toss
            if self.lines.one_target:
                usable &= block.toss > 0
            by_round = values[span].reshape(block.inside.shape).astype(float)
            inside[:, span] = _mean_and_spread(by_round, usable, block.inside)
            outside[:, span] = _mean_and_spread(by_round, usable, ~block.inside)
        return Reference(inside[0], outside[0], inside[1], outside[1])


def by_level(signals: Signals) -> Signals:
    return dict(sorted(signals.items(), key=lambda item: LEVELS.index(item[0].access)))


def _mean_and_spread(by_round: Array, usable: Array, side: Array) -> Array:
    """`usable[i, j]` says whether round j is a reference for round i."""
    count = usable @ side.astype(float)
    mean = usable @ (by_round * side) / count
    variance = np.maximum(usable @ (by_round**2 * side) / count - mean**2, 0)
    floor = SHARED_VARIANCE * np.median(variance) + 1e-6 * by_round.var() + 1e-18
    return np.stack([mean, np.sqrt(variance + floor)]).reshape(2, -1)
