"""Runs the attempts of the threats beyond membership on one fitted model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from tabaudit.arrays import Array
from tabaudit.game.signals import NotApplicable
from tabaudit.game.trial import Trial

Attempt = Callable[[Trial], Mapping[str, Array]]
"""By column or variant, each target's success from 0 to 1; NaN for a target that was not tried."""
ENDED_EARLY = "ended early"
"""Not a variant. An attempt gives 1 under this key if it stopped before its full strength."""


@dataclass(frozen=True)
class Try:
    """One column or variant of one threat."""

    threat: str
    key: str


Successes = dict[Try, Array]


def run_attempts(
    attempts: Mapping[str, Attempt], trial: Trial, passes: int
) -> tuple[Successes, dict[str, str]]:
    """The successes, and the reason for each threat that does not apply.

    An attempt tries only so many targets. Each further pass gives it those that are left.
    """
    successes: Successes = {}
    excuses = {}
    for threat, attempt in attempts.items():
        try:
            by_key = _in_passes(attempt, trial, passes)
        except NotApplicable as reason:
            excuses[threat] = str(reason)
        else:
            successes |= {Try(threat, key): values for key, values in by_key.items()}
    return successes, excuses


def _in_passes(attempt: Attempt, trial: Trial, passes: int) -> dict[str, Array]:
    count = len(trial.targets.y)
    by_key: dict[str, Array] = {}
    tried = np.zeros(count, dtype=bool)
    for _ in range(passes):
        if tried.all():
            break
        # The others stay among the targets, since attempts also learn from those.
        order = np.argsort(tried, kind="stable")
        for key, values in attempt(replace(trial, targets=trial.targets.take(order))).items():
            known = by_key.setdefault(key, np.full(count, np.nan))
            known[order] = np.where(np.isnan(known[order]), values, known[order])
            tried |= ~np.isnan(known)
    return by_key
