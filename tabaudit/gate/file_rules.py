"""The rule on one file, where the figures are those of many draws of its defense."""

from collections.abc import Iterator

from tabaudit.gate.findings import Findings
from tabaudit.gate.objections import Doubt, Failure, Objection
from tabaudit.gate.policy import Policy


def like_its_draws(findings: Findings, policy: Policy) -> Iterator[Objection]:
    """The draws speak for the file only if it shows its members no more than they do."""
    file = findings.file
    if file is None:
        return
    least = file.auc_interval[0]
    shown = f"This file shows its members with an AUC of at least {least:.3f} ({file.signal})"
    if least > policy.limits.max_auc:
        yield Failure(f"{shown}; the limit is {policy.limits.max_auc:.3f}.")
    elif least > file.auc_of_draws:
        yield Doubt(
            f"{shown}, and fresh draws of its defense with at most {file.auc_of_draws:.3f}. Was it "
            "made with the settings in its manifest, and is the holdout like the data?"
        )
