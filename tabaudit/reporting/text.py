"""Lines and tables that are safe to print."""

import re
from collections.abc import Sequence

from tabaudit.reporting import wording
from tabaudit.results.audit import AuditResult
from tabaudit.results.figures import Leak
from tabaudit.results.probes import Cell, Line

CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Control characters in a column name or label must not steer the terminal."""
    return CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], text)


def as_table(records: Sequence[Line]) -> list[str]:
    headings = list(records[0])
    rows = [headings, *([wording.number(record[h]) for h in headings] for record in records)]
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def leak_cells(leak: Leak) -> dict[str, Cell]:
    return {"Found per 1,000": wording.per_thousand(leak), "AUC": wording.auc(leak.area)}


def verdict_lines(audit: AuditResult) -> list[str]:
    return [
        f"Verdict: {audit.verdict.upper()} at {audit.access} access. "
        f"{wording.VERDICTS[audit.verdict]}.",
        *(f"  - {reason}" for reason in audit.reasons),
        f"Next: {wording.next_step(audit)}",
    ]
