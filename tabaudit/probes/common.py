"""What all probes start with."""

from tabaudit.data.table import Table
from tabaudit.errors import AuditError
from tabaudit.estimators import Estimator
from tabaudit.game.subject import Subject
from tabaudit.models.family import Family
from tabaudit.models.registry import family_of
from tabaudit.workflows.outcome import EnvelopeFields, envelope


class ProbeFields(EnvelopeFields):
    notes: tuple[str, ...]


def require_family(model: Estimator) -> Family:
    family = family_of(model)
    if family is None:
        raise AuditError(
            f"This probe needs TabPFN, TabICL or TabDPT, not a {type(model).__name__}."
        )
    return family


def probe_fields(model: Estimator, table: Table, seed: int) -> ProbeFields:
    return ProbeFields(**envelope(Subject.of(model).info, table, seed), notes=table.notes)
