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


def widest_intervals(audit: AuditResult) -> list[Line]:
    """A doubt can rest on any attack's interval, so those that the reasons cite are shown too."""
    shown = {leak.attack for leak in audit.strongest.values()}
    return [
        {"Access": f"{leak.access}, {name} alone", **leak_cells(leak)}
        for name, leak in audit.attacks.items()
        if name not in shown and _is_cited(leak, audit.reasons)
    ]


def _is_cited(leak: Leak, reasons: Sequence[str]) -> bool:
    ends = [f"up to {leak.area.rounded_outwards().high:.3f}"]
    if leak.found:
        ends.append(f"up to {round(1000 * leak.found.rounded_outwards().high):,} per")
    return any(end in reason for end in ends for reason in reasons)


def threat_lines(audit: AuditResult) -> list[str]:
    records: list[Line] = [
        {
            "Threat": name.replace("_", " "),
            "Result": wording.THREAT_VERDICTS[threat.verdict],
            "Members": None if threat.members is None else f"{threat.members:.1%}",
            "Others": None if threat.others is None else f"{threat.others:.1%}",
            "Advantage": wording.auc(threat.estimate) if threat.estimate else None,
        }
        for name, threat in audit.threats.items()
    ]
    if len(records) < 2:
        return []
    inferred = [column for threat in audit.threats.values() for column in threat.columns]
    columns = [f"  Columns to infer: {', '.join(inferred)}"] if inferred else []
    return [*as_table(records), *columns, ""]


def verdict_lines(audit: AuditResult) -> list[str]:
    hint = wording.safe_level(audit)
    return [
        *threat_lines(audit),
        f"Verdict: {audit.verdict.upper()} at {audit.access} access. "
        f"{wording.VERDICTS[audit.verdict]}.",
        *(f"  - {reason}" for reason in audit.reasons),
        *([hint] if hint else []),
        f"Next: {wording.next_step(audit)}",
    ]
