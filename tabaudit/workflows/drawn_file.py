"""The verdict on one file that a defense drew. `defend` and `check --context` share it.

One file shows each person on one side only, which is too little to measure a small leak. So the
leak is measured on many fresh draws of the defense. The file itself is searched for real rows,
tested for being unlike those draws, and scored on the reserved rows.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from tabaudit.arrays import Array
from tabaudit.data.table import Table
from tabaudit.execution.runner import Runner
from tabaudit.game.evidence import Evidence
from tabaudit.game.play import Played
from tabaudit.game.splits import Block
from tabaudit.results.audit import AuditResult
from tabaudit.results.drawn_file import FileTest
from tabaudit.results.membership import Holdings
from tabaudit.stats.roc import Roc
from tabaudit.workflows.cost import Predictions
from tabaudit.workflows.outcome import Outcome, envelope
from tabaudit.workflows.planning import plan_blocks, tosses_of_draws
from tabaudit.workflows.single_audit import Audit
from tabaudit.workflows.write_up import Measured

# With one toss, the other threats' intervals often reach their limits by chance alone.
TRIAL_TOSSES = 3
# The chance that the test doubts a sound file. It is small, since no file is drawn twice.
ALPHA = 0.001


def gate(audit: Audit, runner: Runner) -> Outcome[AuditResult]:
    """`audit` has the model fitted on the file as its subject, and the reserved rows held out."""
    return conclude(audit, measure_draws(audit, runner, "Auditing"), runner)


def measure_draws(audit: Audit, runner: Runner, label: str) -> Measured:
    draws, blocks = _draws(audit)
    return draws.measure(runner, label, blocks)


def work(audit: Audit) -> float:
    draws, blocks = _draws(audit)
    return draws.work(blocks)


def _draws(audit: Audit) -> tuple[Audit, list[Block]]:
    """Members and reserved rows alike take turns in the draws."""
    table = everyone(audit.table)
    draws = replace(
        audit,
        subject=audit.subject.refitted,
        table=table,
        trial_tosses=TRIAL_TOSSES,
        stops_early=False,
    )
    return draws, plan_blocks(table, audit.size, True, audit.seed, tosses_of_draws(table))


def everyone(table: Table) -> Table:
    return replace(table, held_out=np.zeros(len(table), dtype=bool))


def conclude(audit: Audit, draws: Measured, runner: Runner) -> Outcome[AuditResult]:
    """The judge's verdict on the draws and the file together. `audit` is as for `gate`."""
    file = _play_file(audit, runner)
    assert audit.subject.fitted is not None
    findings = replace(
        draws.findings,
        file=_test(file, draws, audit),
        # Not the round's own: capture rounds differently, which can tip a close prediction.
        utility=Predictions.of(audit.subject.fitted, audit.table).utility(),
        classes_in_context=file.classes_in_context,
        holdings=_with_copies(draws.findings.holdings, file),
    )
    outcome = audit.conclude(replace(draws, findings=findings))
    result = outcome.result.changed(
        **envelope(audit.subject.info, audit.table, audit.seed),
        file=findings.file,
        plan=outcome.result.plan.changed(fits=outcome.result.plan.fits + 1),
    )
    if result.defense and audit.subject.release:
        written = {"rows_written": len(audit.subject.release.y)}
        result = result.changed(defense=result.defense.with_details(written))
    return replace(outcome, result=result, rows=_of_members(outcome.rows, audit.table))


def _play_file(audit: Audit, runner: Runner) -> Played:
    """One round, in which every row is a query."""
    rows, member = np.arange(len(audit.table)), ~audit.table.held_out
    block = Block(rows, pair=rows, inside=member[None], toss=np.zeros(1, int), filler=rows[:0])
    return replace(audit.game, attempts={}).play([block], runner, "Testing the file")


def _test(file: Played, draws: Measured, audit: Audit) -> FileTest:
    table, access = audit.table, audit.scope.widest_access
    scores = dict(_scores(file.evidence.up_to(access), draws.played.evidence.with_references))
    member = pd.Series(~table.held_out).groupby(table.unit).first().to_numpy()
    areas = {}
    for name, score in scores.items():
        of_person = pd.Series(score).groupby(table.unit).mean().to_numpy()
        known = ~np.isnan(of_person)
        if 0 < member[known].sum() < known.sum():
            # Either end of a signal may be the one that marks members.
            rocs = (Roc(sign * of_person[known], member[known]) for sign in (1, -1))
            areas[name] = max(rocs, key=lambda roc: roc.area).auc(ALPHA / len(scores))
    name = max(areas, key=lambda name: (max(areas[name].low, 0.5), areas[name].value))
    return FileTest(
        signal=name,
        auc=areas[name].value,
        auc_interval=areas[name].interval,
        auc_of_draws=draws.findings.strongest[access].area.high,
        signals=len(areas),
    )


def _scores(file: Evidence, draws: Evidence) -> Iterator[tuple[str, Array]]:
    """Each signal of the file's round for each row: as it is, and against the draws without it."""
    rows, line = np.unique(draws.lines.row, return_index=True)
    for signal, values in file.signals.items():
        if signal.is_detail:
            continue
        yield signal.name, values
        if signal in draws.signals:
            reference, against = draws.reference(signal), np.full(len(values), np.nan)
            against[rows] = (values[rows] - reference.outside[line]) / reference.outside_spread[
                line
            ]
            yield f"{signal.name} against references", against


def _with_copies(holdings: Holdings, file: Played) -> Holdings:
    """The worse of the draws and the file."""
    if file.copied is None:
        return holdings
    return replace(
        holdings,
        rows_verbatim=max(holdings.rows_verbatim, file.copied.exactly),
        rows_nearly=max(holdings.rows_nearly, file.copied.nearly),
        identifying_values=max(holdings.identifying_values, file.copied.identifying_values),
    )


def _of_members(rows: pd.DataFrame | None, table: Table) -> pd.DataFrame | None:
    """Reserved rows had turns in the draws, but the file puts them at no risk."""
    if rows is None:
        return None
    members = table.position[~table.held_out]
    rows = rows.copy()
    about_the_row = ["row", *table.labelled(rows[["row"]]).columns[1:]]
    figures = rows.columns.difference(about_the_row)
    rows[figures] = rows[figures].where(rows["row"].isin(members), axis=0)
    return rows
