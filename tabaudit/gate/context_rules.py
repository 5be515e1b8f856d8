"""Rules on what the context holds, and on how well it predicts."""

from collections.abc import Iterator

from tabaudit.gate.findings import Findings
from tabaudit.gate.objections import Failure, Objection
from tabaudit.gate.policy import Policy


def real_rows(findings: Findings, policy: Policy) -> Iterator[Objection]:
    """Whoever holds the context must find no real row in it."""
    if policy.covers_context and findings.rows_verbatim:
        yield Failure(f"{findings.rows_verbatim:,} unique rows are in the context as they were.")


def several_classes(findings: Findings, policy: Policy) -> Iterator[Objection]:
    """A context of one class leaks nothing and predicts nothing."""
    if findings.classes_in_context == 1:
        yield Failure("The context holds one class only, so the model predicts nothing.")


def least_accuracy(findings: Findings, policy: Policy) -> Iterator[Objection]:
    least, figures = policy.limits.min_accuracy, findings.utility.figures
    name = "accuracy" if "accuracy" in figures else "r2"
    if least is not None and figures[name] < least:
        yield Failure(f"The model's {name} is {figures[name]:.3f}; the minimum is {least:.3f}.")
