"""Any result, from its JSON."""

import json
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter

from tabaudit.errors import AuditError, without_quoting_data
from tabaudit.results.audit import AuditResult
from tabaudit.results.defend import DefendResult
from tabaudit.results.envelope import FORMAT
from tabaudit.results.probes import (
    BackdoorResult,
    ExtractionResult,
    FinetuningResult,
    ReconstructionResult,
)
from tabaudit.results.sweep import SweepResult

AnyResult = (
    AuditResult
    | DefendResult
    | SweepResult
    | FinetuningResult
    | ExtractionResult
    | ReconstructionResult
    | BackdoorResult
)
RESULTS: TypeAdapter[AnyResult] = TypeAdapter(Annotated[AnyResult, Field(discriminator="kind")])
REPORT_FILE = "report.json"


def report_file(path: Path) -> Path:
    return path / REPORT_FILE if path.is_dir() else path


def read_result(path: Path) -> AnyResult:
    """From a report.json or its folder."""
    path = report_file(path)
    with without_quoting_data(f"{path} is not a report", "Give a report.json that tabaudit wrote."):
        fields = json.loads(path.read_text(encoding="utf-8"))
        if fields["format"] != FORMAT:
            raise AuditError(f"{path} has report format {fields['format']}. Upgrade tabaudit.")
        return RESULTS.validate_python(fields)


def audit_in(result: AnyResult) -> AuditResult | None:
    """The audit that a result's verdict is about."""
    if isinstance(result, DefendResult):
        return result.after
    return result if isinstance(result, AuditResult) else None
