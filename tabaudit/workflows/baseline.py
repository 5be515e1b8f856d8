"""One audit beside an earlier one."""

from pathlib import Path

from tabaudit.errors import AuditError
from tabaudit.results.audit import AuditResult, Change
from tabaudit.results.files import audit_in, read_result

Figure = int | float | str | None


def read_baseline(path: Path) -> AuditResult:
    audit = audit_in(read_result(path))
    if audit is None:
        raise AuditError("--baseline must be the report of score, check or defend.")
    return audit


def changes_since(earlier: AuditResult, audit: AuditResult) -> list[Change]:
    before = _figures(earlier)
    return [
        Change(what=name, earlier=before[name], now=now, change=_change(before[name], now))
        for name, now in _figures(audit).items()
        if name in before
    ]


def _figures(audit: AuditResult) -> dict[str, Figure]:
    figures: dict[str, Figure] = {
        "verdict": audit.verdict,
        "model": audit.model.name,
        "weights": audit.model.short_hash,
        "defense": audit.defense.name if audit.defense else "none",
        "rows": audit.data.rows,
        "context size": audit.context_size,
    }
    for level, leak in audit.strongest.items():
        figures[f"{level} AUC"] = leak.auc
        figures[f"{level} share found"] = leak.tpr_at_1pct_fpr
    figures.update(audit.utility.figures)
    return figures


def _change(earlier: Figure, now: Figure) -> float | str:
    if isinstance(earlier, float) and isinstance(now, float):
        return now - earlier
    return "same" if now == earlier else "changed"
