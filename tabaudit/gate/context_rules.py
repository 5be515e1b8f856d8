"""Rules on what the context holds, and on how well it predicts."""

from collections.abc import Iterator

from tabaudit.gate.findings import Findings
from tabaudit.gate.objections import Doubt, Failure, Objection
from tabaudit.gate.policy import Policy


def real_rows(findings: Findings, policy: Policy) -> Iterator[Objection]:
    """Whoever holds the context must find no real row in it."""
    held = findings.holdings
    if not policy.covers_context:
        return
    if held.rows_verbatim:
        yield Failure(f"{held.rows_verbatim:,} unique rows are in the context as they were.")
    if held.rows_nearly:
        yield Failure(f"{held.rows_nearly:,} real rows are in the context, barely changed.")
    if held.identifying_values:
        yield Failure(
            f"The context holds {held.identifying_values:,} real values that identify people."
        )


def stored_rows(findings: Findings, policy: Policy) -> Iterator[Objection]:
    """Nor anywhere else in the fitted object."""
    held = findings.holdings
    if not policy.covers_context:
        return
    # Real rows in the context are stored too, and are reported once.
    if held.rows_stored and not held.rows_verbatim:
        yield Failure(
            f"The fitted object holds a copy of {held.rows_stored:,} members, in "
            f"{held.stored_in[0]}."
        )
    elif findings.came_with_rows and not held.rows_verbatim:
        yield Failure(f"The given object holds rows of the table, in {findings.came_with_rows}.")
    if held.unexplained:
        yield Doubt(
            f"The fitted object holds something of each member, in {held.unexplained[0]}. It can't "
            "be shown to be harmless: remove it after fitting."
        )


def several_classes(findings: Findings, policy: Policy) -> Iterator[Objection]:
    """A context of one class leaks nothing and predicts nothing."""
    if findings.classes_in_context == 1:
        yield Failure("The context holds one class only, so the model predicts nothing.")


def least_accuracy(findings: Findings, policy: Policy) -> Iterator[Objection]:
    least, figures = policy.limits.min_accuracy, findings.utility.figures
    name = "accuracy" if "accuracy" in figures else "r2"
    if least is not None and figures[name] < least:
        yield Failure(f"The model's {name} is {figures[name]:.3f}; the minimum is {least:.3f}.")
