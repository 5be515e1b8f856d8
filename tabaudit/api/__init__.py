"""tabaudit from Python: requests in, reports out. Each name here is also in `tabaudit`."""

from tabaudit.api.attention import Capture, attention_maps, capture
from tabaudit.api.commands import audit, check, defend, sweep
from tabaudit.api.deploying import load_context
from tabaudit.api.doctor import doctor
from tabaudit.api.probes import (
    probe_backdoor,
    probe_extraction,
    probe_finetuning,
    probe_reconstruction,
)
from tabaudit.data.files import read_table
from tabaudit.defenses import Defense, register_defense
from tabaudit.errors import AuditError
from tabaudit.estimators import Estimator
from tabaudit.models.family import Family
from tabaudit.models.registry import load_model, register_family
from tabaudit.report import Report
from tabaudit.results.limits import Limits
from tabaudit.threats.membership.attack import Attack
from tabaudit.threats.membership.registry import register_attack

__all__ = [
    "Attack",
    "AuditError",
    "Capture",
    "Defense",
    "Estimator",
    "Family",
    "Limits",
    "Report",
    "attention_maps",
    "audit",
    "capture",
    "check",
    "defend",
    "doctor",
    "load_context",
    "load_model",
    "probe_backdoor",
    "probe_extraction",
    "probe_finetuning",
    "probe_reconstruction",
    "read_table",
    "register_attack",
    "register_defense",
    "register_family",
    "sweep",
]
