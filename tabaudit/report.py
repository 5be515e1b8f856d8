"""A result with its views: text, JSON, HTML, plots and MLflow."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from tabaudit.reporting import html, people, plots, terminal, tracking
from tabaudit.reporting.files import ROWS_FILE, save_texts
from tabaudit.results.audit import AuditResult
from tabaudit.results.base import Verdict
from tabaudit.results.files import REPORT_FILE, AnyResult, audit_in, read_result, report_file
from tabaudit.workflows.outcome import Kind_co, Outcome


@dataclass(frozen=True, repr=False, eq=False)
class Report(Outcome[Kind_co]):
    """What a command found. It prints as text, and shows itself as a page in Jupyter.

    Attributes
    ----------
    result
        Every figure, as frozen and typed values.
    rows : DataFrame or None
        One line for each input row, as in rows.csv.
    context : DataFrame or None
        From `defend`: the rows to deploy, if they passed.
    """

    gate: "Callable[[], Outcome[AuditResult]] | None" = None
    """The full check that a quick audit stands in for."""

    @staticmethod
    def of(outcome: Outcome[Kind_co]) -> "Report[Kind_co]":
        return Report(outcome.result, outcome.rows, outcome.context)

    @staticmethod
    def load(path: str | Path) -> "Report[AnyResult]":
        """Open a report.json, or its folder. A rows.csv beside it is read too."""
        file = report_file(Path(path))
        rows_file = file.with_name(ROWS_FILE)
        has_rows = file.name == REPORT_FILE and rows_file.is_file()
        return Report(read_result(file), pd.read_csv(rows_file) if has_rows else None)

    @property
    def verdict(self) -> Verdict | None:
        """None for a sweep or a probe."""
        audit = audit_in(self.result)
        return audit.verdict if audit else None

    @property
    def people(self) -> pd.DataFrame | None:
        """As in people.csv: each person with their most exposed row. None if nobody has two."""
        return people.by_person(self.rows)

    def most_exposed(self, n: int = 10, *, by_person: bool = False) -> pd.DataFrame:
        """The rows that an attacker who sees only predictions is likeliest to find.

        Parameters
        ----------
        n : int
            How many to list.
        by_person : bool
            List each person once, with their most exposed row.

        Returns
        -------
        DataFrame
            Lines of `rows`, or of `people`, with the highest `exposure` first.

        Examples
        --------
        >>> import tabaudit
        >>> from sklearn.datasets import make_classification
        >>> from sklearn.ensemble import ExtraTreesClassifier
        >>> X, y = make_classification(120, 6, random_state=0)
        >>> top = tabaudit.audit(ExtraTreesClassifier(5), X, y).most_exposed(3)
        >>> list(top), top["exposure"].is_monotonic_decreasing
        (['row', 'risk', 'amia', 'exposure', 'why'], True)
        """
        return people.most_exposed(self.rows, n, by_person)

    @property
    def summary(self) -> dict[str, Any]:
        return self.to_dict()

    def to_dict(self) -> dict[str, Any]:
        """The content of report.json."""
        return self.result.to_dict()

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def to_html(self) -> str:
        return html.page(self.result)

    def assert_passes(self) -> None:
        """The gate, for pytest. After a quick audit that found nothing, it runs the full check."""
        __tracebackhide__ = True
        report: Report[AnyResult] = self
        if self.gate and self.verdict == "inconclusive":
            report = Report.of(self.gate())
        if report.verdict != "pass":
            raise AssertionError(str(report))

    def save(self, folder: str | Path) -> Path:
        """Write report.json, report.html, and any rows.csv and people.csv. Returns the folder."""
        return save_texts(Path(folder), self.to_json(), self.to_html(), self.rows)

    def track(self) -> str:
        """Log to MLflow, and return the run's id."""
        return tracking.track(self.result)

    def plot_roc(self, ax: Axes | None = None) -> Axes:
        """Members found against false alarms."""
        return plots.draw("roc", self.result, ax)

    def plot_scores(self, ax: Axes | None = None) -> Axes:
        """How the attacker sees members and others."""
        return plots.draw("scores", self.result, ax)

    def plot_risk(self, ax: Axes | None = None) -> Axes:
        """The spread of `risk` over the rows."""
        return plots.draw("risk", self.result, ax)

    def plot_exposure(self, ax: Axes | None = None) -> Axes:
        """The spread of `exposure` over the rows."""
        return plots.draw("exposure", self.result, ax)

    def plot_heads(self, ax: Axes | None = None) -> Axes:
        """Leakage by layer and head."""
        return plots.draw("heads", self.result, ax)

    def plot_trade_off(self, ax: Axes | None = None) -> Axes:
        """For a sweep: utility against leakage."""
        return plots.draw("trade_off", self.result, ax)

    def _repr_html_(self) -> str:
        return html.framed(self.result)

    def __repr__(self) -> str:
        return terminal.as_text(self.result)

    def __getstate__(self) -> dict[str, object]:
        # The gate holds the user's rows.
        return vars(self) | {"gate": None}
