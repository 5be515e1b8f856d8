"""Reconstruction: an attacker who knows no member rebuilds the context's rows.

Whoever holds the fitted object reads them. Whoever sees attention has to climb towards them, and
can learn no more than the held rows show. So the costly climb is made only where those rows would
fail, and it ends early only once its own result is a clear fail.
"""

import numpy as np

from tabaudit.access import includes
from tabaudit.arrays import Array
from tabaudit.game.attempts import ENDED_EARLY
from tabaudit.game.signals import NotApplicable
from tabaudit.game.trial import Trial
from tabaudit.models import nesting
from tabaudit.stats.advantage import advantage
from tabaudit.threats.cells import compare_with_held, for_all_targets
from tabaudit.threats.reconstruction.climb import climb
from tabaudit.threats.reconstruction.grading import Copies, Grader
from tabaudit.threats.trials import TrialThreat

LIMIT = 0.10
# Half of the targets are members. If the held rows copy no more than this share of all targets,
# they stand in for the climb, which can only overstate what attention shows.
SETTLED_SHARE = 0.2
# One round's interval is wider than that of the pair, which leaves a margin beyond this one.
CLEAR_ALPHA = 0.01


def attempt(trial: Trial) -> dict[str, Array]:
    if trial.held is None:
        return _successes(trial, _climb_without_held_rows(trial))
    read = _read_held_rows(trial)
    if includes(trial.access, "context") or read.near.mean() <= SETTLED_SHARE:
        return _successes(trial, read)
    return _climb_until_clear(trial, read)


def _successes(trial: Trial, copies: Copies, ended_early: bool = False) -> dict[str, Array]:
    by_key = copies.by_variant() | {ENDED_EARLY: np.full(len(copies.near), ended_early)}
    return {key: for_all_targets(trial, values) for key, values in by_key.items()}


def _read_held_rows(trial: Trial) -> Copies:
    held, tried = compare_with_held(trial)
    return Grader(held.known, tried).copies(held.rows)


def _climb_without_held_rows(trial: Trial) -> Copies:
    if not nesting.shows_attention(trial.fitted):
        raise NotApplicable("the fitted model holds no rows, and shows no attention")
    *_, last = climb(trial)
    return last.copies


def _climb_until_clear(trial: Trial, read: Copies) -> dict[str, Array]:
    # This loads torch, which the command line must not wait for to show its help.
    from tabaudit.models.embedding import UnreadableAttention

    try:
        for stage in climb(trial):
            if _is_clear(stage.copies.near, is_held=read.exact):
                return _successes(trial, stage.copies, ended_early=True)
    except UnreadableAttention:
        return _successes(trial, read)
    return _successes(trial, stage.copies)


def _is_clear(rebuilt: Array, is_held: Array) -> bool:
    """The auditor's own look at the gap. The attack itself never sees the held rows."""
    if not SETTLED_SHARE < is_held.mean() < 1 - SETTLED_SHARE:
        return False
    gap = advantage(rebuilt.astype(float), is_held, np.arange(len(rebuilt)), CLEAR_ALPHA)
    return gap.low > LIMIT


THREAT = TrialThreat(
    name="reconstruction",
    question="Can rows be rebuilt or read back by someone who knows no member?",
    success="the row is rebuilt or read back",
    lowest_access="attention",
    limit=LIMIT,
    attempt=attempt,
)
