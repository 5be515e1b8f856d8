"""From options to a table and a model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from tabaudit.arrays import Task
from tabaudit.data.cells import Spelling
from tabaudit.data.files import Layout, read_table, read_with_holdout
from tabaudit.data.roles import Roles, make_table
from tabaudit.data.table import Table
from tabaudit.errors import AuditError
from tabaudit.estimators import Estimator
from tabaudit.execution.machine import processes_with_room
from tabaudit.execution.shelf import Shelf
from tabaudit.models.registry import default_model_name, is_factory, load_model, runs_on_cpu
from tabaudit.results.manifest import manifest_path, read_manifest
from tabaudit.workflows.provenance import source_of
from tabaudit.workflows.requests import Inputs, picked

Arguments = Mapping[str, object]
KEPT_WORK = Path(".tabaudit")


@dataclass(frozen=True)
class Files:
    data: Path
    holdout: Path | None = None
    context: Path | None = None


@dataclass(frozen=True)
class ModelChoice:
    model: str | None = None
    estimators: int | None = None
    device: str = "auto"

    def load(self, task: Task) -> Estimator:
        name = self.model or default_model_name(task)
        return load_model(name, task, estimators=self.estimators, device=self.device)

    def spare_processes(self, table: Table) -> int:
        """A factory's model may not bear copying, and a GPU gains nothing by it."""
        if is_factory(self.model or "") or not runs_on_cpu(self.device):
            return 1
        return processes_with_room(table.X.size)


def read_inputs(arguments: Arguments) -> Inputs:
    """The table comes first, so that bad input is refused before torch loads."""
    files, choice = picked(Files, arguments), picked(ModelChoice, arguments)
    frame, holdout, roles = _read(files, arguments)
    table, sources = make_table(frame, roles, holdout), {"data": source_of(files.data, len(frame))}
    if files.holdout and holdout is not None:
        sources["holdout"] = source_of(files.holdout, len(holdout))
    if files.context:
        sources["context"] = source_of(files.context)
    model = choice.load(table.task)
    return Inputs(
        table,
        model,
        model_named=bool(choice.model),
        source=files.data,
        shelf=Shelf(KEPT_WORK),
        sources=sources,
        spare_processes=choice.spare_processes(table),
    )


def refuse_defended(arguments: Arguments) -> None:
    data = picked(Files, arguments).data
    if data.name and manifest_path(data).is_file():
        raise AuditError(
            f"{data.name} is a defended context, and its rows are not people. To gate it, run "
            f"`tabaudit check` with the original rows as --data, and --context {data.name}."
        )


def _read(files: Files, arguments: Arguments) -> tuple[pd.DataFrame, pd.DataFrame | None, Roles]:
    layout, spelling = picked(Layout, arguments), picked(Spelling, arguments)
    roles = picked(Roles, arguments)
    manifest = read_manifest(files.context) if files.context else None
    if manifest:
        roles = replace(roles, target=manifest.target, task=manifest.task)
    # Columns that never reach the model stay as typed: an id keeps its leading zeros.
    unused = {*roles.drop, roles.id, roles.group} - {None, *roles.by}
    spelling = replace(spelling, text=(*spelling.text, *map(str, unused)))
    if files.holdout is None:
        return read_table(files.data, layout, spelling), None, roles
    frame, holdout = read_with_holdout(files.data, files.holdout, layout, spelling)
    return frame, holdout, roles
