"""The manifest beside a defended context: what it was made from, and how."""

import json
from collections.abc import Mapping
from pathlib import Path

from pydantic import JsonValue

from tabaudit.arrays import Task
from tabaudit.errors import AuditError, without_quoting_data
from tabaudit.results.base import Result
from tabaudit.results.envelope import FORMAT, ModelInfo


class Manifest(Result):
    format: int
    data_fingerprint: str | None = None
    """Of the input file, keyed with the user's secret. Null if the rows came from Python."""
    rows_fingerprint: str | None = None
    """The same of the input's values, whichever way they were read."""
    data_rows: int | None = None
    """With `data_columns`, all that can be checked on a machine that lacks the secret."""
    data_columns: tuple[str, ...] = ()
    data_sha256: str | None = None
    """In place of those four, release 0.1.0 kept a plain hash of the input file."""
    context_sha256: str | None
    """Of the written file."""
    model: ModelInfo
    target: str
    task: Task
    defense: str
    settings: Mapping[str, JsonValue]
    reserved_rows: tuple[int, ...]
    """The input rows that were kept out of the context, for the gate."""
    unused_rows: tuple[int, ...] = ()
    """Those that `--rows` or `--context-size` left aside. The gate leaves them aside too."""
    text_columns: tuple[str, ...] = ()
    """The columns that hold no quantities, though they may look like numbers."""


def manifest_path(context: Path) -> Path:
    return context.with_name(f"{context.name}.manifest.json")


def read_manifest(context: Path) -> Manifest | None:
    path = manifest_path(context)
    if not path.is_file():
        return None
    with without_quoting_data(f"{path.name} is damaged", "Run `tabaudit defend` again."):
        fields = json.loads(path.read_bytes())
        if fields["format"] != FORMAT:
            raise AuditError(f"{path.name} has format {fields['format']}. Upgrade tabaudit.")
        return Manifest.model_validate(fields)
