"""One audit beside others: at other context sizes, or an earlier one."""

from collections.abc import Sequence
from dataclasses import replace

from tabaudit.arrays import Json
from tabaudit.data.table import Table
from tabaudit.errors import AuditError
from tabaudit.workflows.audit import Settings, run_audit, validate
from tabaudit.workflows.report import Report
from tabaudit.workflows.rounds import Subject
from tabaudit.workflows.runner import Runner


def over_sizes(
    subject: Subject,
    model: Json,
    table: Table,
    settings: Settings,
    sizes: Sequence[int],
    runner: Runner,
) -> Report:
    """The report for the largest size, with the figures for all."""
    runs = [replace(settings, context_size=size) for size in sorted(set(sizes), reverse=True)] or [
        settings
    ]
    for run in runs:
        validate(subject, table, run)
    reports = [run_audit(subject, model, table, run, runner) for run in runs]
    if len(reports) == 1:
        return reports[0]
    kept = ("context_size", "strongest", "utility", "verdict")
    by_size = [{key: report.summary[key] for key in kept} for report in reversed(reports)]
    return replace(reports[0], summary=reports[0].summary | {"by_context_size": by_size})


def baseline_figures(earlier: Report) -> Json:
    if "strongest" not in (audit := earlier.audit):
        raise AuditError("--baseline must be the report of score, check or defend.")
    figures = {
        "verdict": audit["verdict"],
        "model": audit["model"]["name"],
        "weights": (audit["model"]["weights_sha256"] or "")[:12],
        "defense": (audit["defense"] or {"name": "none"})["name"],
        "rows": audit["data"]["rows"],
        "context size": audit["context_size"],
    }
    for level, found in audit["strongest"].items():
        figures |= {f"{level} AUC": found["auc"], f"{level} share found": found["tpr_at_1pct_fpr"]}
    return figures | dict(audit["utility"])


def against_baseline(report: Report, earlier: Json) -> Report:
    changes = [
        {
            "What": name,
            "Earlier": earlier[name],
            "Now": now,
            "Change": now - earlier[name]
            if type(now) is type(earlier[name]) is float
            else "same"
            if now == earlier[name]
            else "changed",
        }
        for name, now in baseline_figures(report).items()
        if name in earlier
    ]
    return replace(report, summary=report.summary | {"baseline": changes})
