"""From a report to files, MLflow and the terminal."""

import os
import secrets
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tabaudit.errors import AuditError
from tabaudit.reporting.terminal import printable

if TYPE_CHECKING:
    from tabaudit.workflows.report import Report

COLOURS = {"PASS": "green", "FAIL": "red", "INCONCLUSIVE": "yellow"}


def check_paths(options: Any) -> None:
    """Before any long work: results must have a place, and that place must not be an input."""
    options.out = (
        options.out or Path("audits") / f"{datetime.now():%Y-%m-%d-%H%M%S}-{secrets.token_hex(2)}"
    )
    inputs = [
        getattr(options, name, None) for name in ("data", "holdout", "context", "model", "schema")
    ]
    outputs = [options.out / name for name in ("report.json", "report.html", "rows.csv")]
    if output := getattr(options, "output", None):
        if output.resolve() in [path.resolve() for path in outputs]:
            raise AuditError("--output names a file of the report. Choose another name.")
        outputs.append(output)
    for path in outputs:
        if path.exists() and any(
            Path(i).exists() and path.samefile(i) for i in filter(None, inputs)
        ):
            raise AuditError(f"{path} is an input, and would be overwritten. Choose another place.")
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
            raise AuditError(f"{path} can't be written. Choose another place.")


def deliver(report: "Report", options: Any, *closing: str) -> None:
    report.save(options.out)
    others = "report.json" if report.rows is None else "report.json and rows.csv"
    lines = [
        *closing,
        f"Report: {options.out / 'report.html'}, with {others}",
    ]
    if not options.no_track:
        try:
            lines.append(f"MLflow run: {report.track()}")
        except AuditError as error:
            click.echo(f"Warning: {error} The report was written all the same.", err=True)
    if options.json:
        click.echo(report.to_json())
        return
    for line in [*str(report).splitlines(), *map(printable, lines)]:
        colour = COLOURS.get(line.split()[1]) if line.startswith("Verdict: ") else None
        click.secho(line, fg=colour, bold=True if colour else None)
