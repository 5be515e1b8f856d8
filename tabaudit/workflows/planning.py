"""Sizes and blocks of an audit, and the errors that must come before any long work."""

import math

import numpy as np
from sklearn.base import is_regressor

from tabaudit.access import Access
from tabaudit.data.table import Table
from tabaudit.defenses.description import Situation
from tabaudit.errors import AuditError
from tabaudit.game.splits import REFERENCE_TOSSES, Block, holdout_blocks, rotating_blocks
from tabaudit.game.subject import Subject
from tabaudit.models import identity, nesting
from tabaudit.models.capture import no_adapter

QUICK_CONTEXT, SMALLEST_CONTEXT = 1000, 10
# Enough people with references to measure a rate at 0.1% false alarms.
GATE_REFERENCE_UNITS = 3000
# People times tosses. With fewer, the intervals leave no room below the limits of `defend`.
ENOUGH_TOSSES_OF_PEOPLE, MOST_TOSSES = 3600, 16
# In bytes. `mini` is half of this, and the smallest official weights are several times as large.
SMALL_WEIGHTS = 7_000_000


def deployed_size(table: Table) -> int:
    """All members, or without a holdout, the table less a fifth."""
    if table.held_out.any():
        return int((~table.held_out).sum())
    return len(table) - len(table) // 5


def context_size(table: Table, wanted: int | None, gate: bool) -> int:
    if table.held_out.any():
        if wanted not in (None, deployed_size(table)):
            raise AuditError(
                "With a holdout, the context is the whole of the data. Leave out --context-size."
            )
        return deployed_size(table)
    if wanted is None:
        return deployed_size(table) if gate else min(QUICK_CONTEXT, len(table) // 2)
    most = len(table) - len(table) // 10
    if not SMALLEST_CONTEXT <= wanted <= most:
        raise AuditError(
            f"--context-size must be from {SMALLEST_CONTEXT} to {most:,} for this table, since "
            "some rows must stay outside. To put all of them in, give a --holdout."
        )
    return wanted


def require_auditable(subject: Subject, table: Table, size: int, access: Access) -> None:
    inner = nesting.core(subject.estimator)
    if access == "labels" and is_regressor(inner):
        raise AuditError("A regressor gives no labels. For its output, set --access probabilities.")
    if access not in subject.levels_for(access):
        raise AuditError(no_adapter(inner))
    if is_regressor(inner) != (table.task == "regression"):
        raise AuditError(
            f"The task is {table.task}, which a {type(inner).__name__} does not do. Check --task."
        )
    if nesting.is_frozen(subject.estimator):
        raise AuditError(
            "A FrozenEstimator ignores the rows that it is given, so no audit can tell members "
            "from others. Pass the fitted model itself, with its rows and a holdout."
        )
    # A defense that makes rows decides how many.
    rows = 0 if subject.rows_differ else size
    classes = 0 if table.classes is None else len(table.classes)
    identity.require_capacity(subject.estimator, rows, table.X.shape[1], classes)


def plan_blocks(
    table: Table, size: int, full: bool, seed: int, tosses: int = REFERENCE_TOSSES
) -> list[Block]:
    """A quick audit has references for its first block only."""
    rng = np.random.default_rng([seed, 0])
    reference_units = GATE_REFERENCE_UNITS if full else 1
    if table.held_out.any():
        return holdout_blocks(table, reference_units, rng)
    return rotating_blocks(table, size, reference_units, rng, tosses)


def tosses_of_draws(table: Table) -> int:
    """A defense is drawn more often where people are few."""
    tosses = math.ceil(ENOUGH_TOSSES_OF_PEOPLE / (table.unit.max() + 1))
    return min(max(tosses, REFERENCE_TOSSES), MOST_TOSSES)


def planned_fits(table: Table, size: int, full: bool, tosses: int = REFERENCE_TOSSES) -> int:
    blocks = plan_blocks(table, size, full, 0, tosses)
    rounds = sum(len(block.toss) for block in blocks)
    # One real context answers for the first round of every block.
    return rounds - len(blocks) + 1 if table.held_out.any() else rounds


def situation(subject: Subject, table: Table, access: Access) -> Situation:
    facts = identity.facts(subject.estimator)
    return Situation(
        rows=len(table),
        columns=table.X.shape[1],
        task=table.task,
        access=access,
        shows_attention=subject.shows_attention,
        columns_per_member=facts.columns_per_member,
        cheap_to_fit=is_small_model(subject),
    )


def is_small_model(subject: Subject) -> bool:
    """Whether it is an in-context model whose fits take seconds, not minutes."""
    weights = identity.facts(subject.estimator).weights
    return weights is not None and weights.stat().st_size <= SMALL_WEIGHTS


def is_large_model(subject: Subject) -> bool:
    return subject.shows_attention and not is_small_model(subject)
