"""What a user can change when `defend` writes nothing."""

from collections.abc import Iterator

from tabaudit.access import LEVELS
from tabaudit.errors import flag_of
from tabaudit.gate import outlook
from tabaudit.gate.policy import defend_policy
from tabaudit.results.audit import AuditResult
from tabaudit.workflows.requests import DefendRequest

# A number of rows is advice only if the user might find that many.
MOST_GROWTH = 3


def rows_within_reach(audit: AuditResult) -> int | None:
    needed = audit.rows_needed
    return needed if needed and needed <= MOST_GROWTH * audit.data.rows else None


def advice(audit: AuditResult, request: DefendRequest, leaks: bool) -> Iterator[str]:
    """`leaks` says whether a limit on the leak stood in the way."""
    given = [flag_of(name) for name, value in request.settings.items() if value is not None]
    if not leaks:
        yield "The leak is within the limits. Settle the reasons that are listed."
        if request.min_accuracy is not None:
            yield "If the file falls short of --min-accuracy, lower that, or give more rows."
        return
    if given:
        yield f"Leave out {', '.join(given)} or set stronger values, so that the leak is smaller."
    yield from _lower_access(audit, request)
    if any(group.leak and group.leak.area.low > audit.limits.max_auc for group in audit.groups):
        yield "Merge the smallest classes: their people are the easiest to find."
    if request.rows or request.context_size:
        yield "Let more rows go in: each person then weighs less."
    elif rows_within_reach(audit):
        yield f"About {audit.rows_needed:,} rows would settle the figures."
    yield "Leave out columns that the model does not need with --drop: each one adds to the leak."
    yield "If your policy allows it, set --max-auc and --max-tpr above the figures listed."


def _lower_access(audit: AuditResult, request: DefendRequest) -> Iterator[str]:
    for level in reversed(LEVELS[: LEVELS.index(audit.access)]):
        policy = defend_policy(level, request.limits)
        leak = audit.strongest.get(level)
        if leak and outlook.standing("pass", leak, policy.limits) == "surely within":
            yield f"If the file stays with you and users see no more, set --access {level}."
            return
