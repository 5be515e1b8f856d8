"""A report is a frozen value. The terminal, JSON, HTML and MLflow are views of it."""

import json
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import pandas as pd

from tabaudit import __version__
from tabaudit.arrays import Json
from tabaudit.data.table import Table
from tabaudit.errors import AuditError, without_quoting_data

FORMAT = 1


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    summary: Json
    rows: pd.DataFrame | None = None
    """One line for each input row. Unlike the summary, it is about individuals."""
    context: pd.DataFrame | None = None
    """From `defend`: the defended rows, if they passed."""
    gate: Callable[[], "Report"] | None = field(default=None)
    """The full check that a quick audit stands in for."""

    @property
    def verdict(self) -> str | None:
        return self.summary.get("verdict")

    @property
    def audit(self) -> Json:
        """The audit that the verdict is about."""
        return dict(self.summary.get("after", self.summary))

    def to_dict(self) -> Json:
        return deepcopy(self.summary)

    def to_json(self) -> str:
        return json.dumps(self.summary, indent=2, allow_nan=False)

    def assert_passes(self) -> None:
        """The gate, for pytest. After a quick audit that found nothing, it runs the full check."""
        __tracebackhide__ = True
        report = self.gate() if self.gate and self.verdict == "inconclusive" else self
        if report.verdict != "pass":
            raise AssertionError(str(report))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """From a report.json or its folder. A rows.csv beside it is read too."""
        path = Path(path) / "report.json" if Path(path).is_dir() else Path(path)
        with without_quoting_data(
            f"{path} is not a report", "Give a report.json that tabaudit wrote."
        ):
            summary = json.loads(path.read_text(encoding="utf-8"))
            if summary["format"] != FORMAT or not summary["kind"]:
                raise AuditError(f"{path} has report format {summary['format']}. Upgrade tabaudit.")
        rows = path.with_name("rows.csv")
        return cls(
            summary, pd.read_csv(rows) if path.name == "report.json" and rows.is_file() else None
        )

    def save(self, folder: str | Path) -> Path:
        """Write report.json, report.html and, if there are rows, rows.csv."""
        from tabaudit.reporting.files import save

        return save(self, Path(folder))

    def track(self) -> str:
        """Log to MLflow, and return the run's id."""
        from tabaudit.reporting.tracking import track

        return track(self.summary)

    def to_html(self) -> str:
        from tabaudit.reporting.html import page

        return page(self.summary)

    def plot_roc(self, ax: Any = None) -> Any:
        return self._plot("roc", ax)

    def plot_scores(self, ax: Any = None) -> Any:
        return self._plot("scores", ax)

    def plot_risk(self, ax: Any = None) -> Any:
        return self._plot("risk", ax)

    def plot_heads(self, ax: Any = None) -> Any:
        return self._plot("heads", ax)

    def plot_trade_off(self, ax: Any = None) -> Any:
        return self._plot("trade_off", ax)

    def _plot(self, name: str, ax: Any) -> Any:
        from tabaudit.reporting.plots import draw

        return draw(name, self.audit, ax)

    def _repr_html_(self) -> str:
        from tabaudit.reporting.html import framed

        return framed(self.summary)

    def __repr__(self) -> str:
        from tabaudit.reporting.terminal import as_text

        return as_text(self.summary)

    def __getstate__(self) -> dict[str, Any]:
        # The gate holds the user's rows.
        return vars(self) | {"gate": None}


def envelope(kind: str, model: Json, data: Json, seed: int) -> Json:
    """What every report starts with."""
    libraries = {name: version(name) for name in ("torch", "tabpfn", "scikit-learn", "numpy")}
    return {
        "format": FORMAT,
        "kind": kind,
        "model": model,
        "data": data,
        "seed": seed,
        "date": date.today().isoformat(),
        "versions": {"tabaudit": __version__} | libraries,
    }


def describe_data(table: Table) -> Json:
    return {
        "rows": len(table.ids),
        "rows_audited": int((~table.held_out).sum()),
        "holdout_rows": int(table.held_out.sum()),
        "left_out": table.left_out,
        "columns": table.X.shape[1],
        "identifiers": [str(name) for name in table.identifiers],
        "target": table.target,
        "task": table.task,
    }
