"""From a result to files, MLflow and the terminal."""

import os
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import click

from tabaudit.cli.inputs import Arguments
from tabaudit.errors import AuditError
from tabaudit.report import Report
from tabaudit.reporting.files import NAMES, PAGE_FILE
from tabaudit.reporting.text import printable
from tabaudit.results.envelope import Source
from tabaudit.results.files import AnyResult
from tabaudit.workflows.outcome import Outcome
from tabaudit.workflows.provenance import with_sources
from tabaudit.workflows.requests import picked

COLOURS = {"PASS": "green", "FAIL": "red", "INCONCLUSIVE": "yellow"}


def _new_folder() -> Path:
    return Path("audits") / f"{datetime.now():%Y-%m-%d-%H%M%S}-{secrets.token_hex(2)}"


@dataclass(frozen=True)
class Delivery:
    out: Path = field(default_factory=_new_folder)
    output: Path | None = None
    json: bool = False
    no_track: bool = False
    sources: Mapping[str, Source] = field(default_factory=dict)

    @classmethod
    def checked(cls, arguments: Arguments) -> "Delivery":
        """Before any long work: results must have a place, and that place must not be an input."""
        delivery = picked(cls, arguments)
        places = [delivery.out / name for name in NAMES]
        if delivery.output:
            if delivery.output.resolve() in [path.resolve() for path in places]:
                raise AuditError("--output names a file of the report. Choose another name.")
            places.append(delivery.output)
        named = [
            Path(value)
            for name, value in arguments.items()
            # A baseline is read first, and then set aside like any earlier report.
            if name not in ("out", "output", "baseline") and isinstance(value, Path)
        ]
        inputs = [*named, Path(str(arguments["model"]))]
        for path in places:
            _require_writable(path, inputs)
        return delivery

    def deliver(self, outcome: Outcome[AnyResult], *closing: str) -> None:
        report = Report.of(with_sources(outcome, self.sources, self.output))
        report.save(self.out)
        others = "report.json" if report.rows is None else "report.json and rows.csv"
        if report.people is not None:
            others = "report.json, rows.csv and people.csv"
        lines = [*closing, f"Report: {self.out / PAGE_FILE}, with {others}"]
        if not self.no_track:
            try:
                lines.append(f"MLflow run: {report.track()}")
            except AuditError as error:
                click.echo(f"Warning: {error} The report was written all the same.", err=True)
        if self.json:
            click.echo(report.to_json())
            return
        for line in [*str(report).splitlines(), *map(printable, lines)]:
            colour = COLOURS.get(line.split()[1]) if line.startswith("Verdict: ") else None
            click.secho(line, fg=colour, bold=True if colour else None)


def _require_writable(path: Path, inputs: Sequence[Path]) -> None:
    if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
        raise AuditError(f"{path} is an input, and would be overwritten. Choose another place.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise AuditError(f"{path} can't be written. Choose another place.")
