"""Privacy audits for tabular foundation models."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that `tabaudit --help` does not wait for torch.
_HOMES = {
    "AuditError": "errors",
    "Limits": "stats.verdict",
    "Report": "workflows.report",
    "attention_maps": "models.capture",
    "audit": "workflows.api",
    "capture": "models.capture",
    "check": "workflows.api",
    "defend": "workflows.api",
    "load_model": "models.registry",
    "read_table": "data.files",
    "sweep": "workflows.api",
}
__all__ = list(_HOMES)
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tabaudit' has no attribute {name!r}")
    return getattr(import_module(f"tabaudit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
