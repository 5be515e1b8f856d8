"""Rows leave this machine only if the user says so."""

import sys

from tabaudit.errors import AuditError
from tabaudit.estimators import Estimator
from tabaudit.execution.workers import is_exposed
from tabaudit.models.hosted import hosted_service


def require_consent(model: Estimator, scheduler: str | None, times: str, allowed: bool) -> None:
    """`times` says how often the rows would be sent, such as "about 54 times"."""
    service = hosted_service(model)
    if service:
        warning = (
            f"This model runs on a hosted service ({service}). The audit would upload your rows "
            f"to it {times}, holdout rows included."
        )
        mend = "Audit a local model, or give --allow-upload."
    elif scheduler and is_exposed(scheduler):
        warning = (
            f"The Dask scheduler is on another machine. Your rows would travel to it {times}, "
            "unencrypted."
        )
        mend = "Use a tls:// address, or give --allow-upload."
    else:
        return
    if not allowed:
        raise AuditError(f"{warning} {mend}")
    print(warning.replace(" would ", " will "), file=sys.stderr)
