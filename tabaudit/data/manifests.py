"""The manifest beside a defended context: what it was made from, and how."""

import json
from pathlib import Path

from tabaudit.arrays import Json
from tabaudit.errors import AuditError, without_quoting_data

FORMAT = 1
KEYS = ("data_sha256", "context_sha256", "target", "task", "defense", "settings", "reserved_rows")


def path_for(context: Path) -> Path:
    return context.with_name(f"{context.name}.manifest.json")


def read(context: Path) -> Json | None:
    if not (path := path_for(context)).is_file():
        return None
    with without_quoting_data(f"{path.name} is damaged", "Run `tabaudit defend` again."):
        manifest = json.loads(path.read_bytes())
        if manifest["format"] != FORMAT:
            raise AuditError(f"{path.name} has format {manifest['format']}. Upgrade tabaudit.")
        return {key: manifest[key] for key in KEYS}


def refuse_defended(data: Path) -> None:
    if data.name and path_for(data).is_file():
        raise AuditError(
            f"{data.name} is a defended context, and its rows are not people. To gate it, run "
            f"`tabaudit check` with the original rows as --data, and --context {data.name}."
        )
