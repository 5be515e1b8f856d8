"""A first estimate of time for a large model, whose first fit alone may take minutes."""

import time
from contextlib import suppress

import numpy as np

from tabaudit.data.table import Table
from tabaudit.defenses.base import defenses_in
from tabaudit.errors import AuditError, without_quoting_data
from tabaudit.execution.runner import Runner
from tabaudit.game.subject import Subject
from tabaudit.game.workload import work_of
from tabaudit.models import nesting
from tabaudit.models.capture import Request, observe
from tabaudit.workflows.planning import is_large_model

TRIAL_ROWS = 120
# With less work ahead, the trial would delay the verdict by more than its estimate is worth.
LEAST_TRIALS_OF_WORK = 25


def take_pace(subject: Subject, table: Table, runner: Runner) -> None:
    """Times a copy of the model on a few rows. Nothing of its answers is kept."""
    meter, work = runner.meter, work_of(subject, TRIAL_ROWS, TRIAL_ROWS)
    # Processes that were not asked for share the cores that the trial uses.
    has_other_pace = not runner.workers.unasked and runner.workers.count > 1
    if not is_large_model(subject) or defenses_in(subject.estimator) or has_other_pace:
        return
    if meter.quiet or meter.expected < LEAST_TRIALS_OF_WORK * work:
        return
    rows = np.random.default_rng(0).permutation(len(table))[:TRIAL_ROWS]
    X = table.X.iloc[rows].reset_index(drop=True)
    # So few rows may not suit the model. The estimate then comes after the first fit.
    with suppress(AuditError), without_quoting_data("The trial failed"):
        fitted, started = nesting.fit(subject.estimator, X, table.y[rows]), time.monotonic()
        observe(fitted, X, Request(watched=len(X)))
        meter.start_with_pace((time.monotonic() - started) / work)
