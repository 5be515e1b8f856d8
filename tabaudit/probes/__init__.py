"""Risks beyond membership in the context."""

from typing import Any

from tabaudit.arrays import Json
from tabaudit.data.table import Table
from tabaudit.errors import AuditError
from tabaudit.models.family import Family
from tabaudit.models.registry import family_of
from tabaudit.workflows.audit import prepare
from tabaudit.workflows.report import describe_data, envelope


def require_family(model: Any) -> Family:
    if (family := family_of(model)) is None:
        raise AuditError(
            f"This probe needs TabPFN, TabICL or TabDPT, not a {type(model).__name__}."
        )
    return family


def probe_summary(
    kind: str, model: Any, table: Table, seed: int, alarm: bool, findings: list[str], tables: Json
) -> Json:
    """What the views show of any probe. The first finding is the headline."""
    head = envelope(kind, prepare(model)[1], describe_data(table), seed)
    return head | {
        "alarm": alarm,
        "findings": findings,
        "tables": tables,
        "notes": list(table.notes),
    }
