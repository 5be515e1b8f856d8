"""A defended context on disk, its manifest, and gating that very file."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tabaudit.arrays import Json
from tabaudit.data import manifests
from tabaudit.data.columns import find_column
from tabaudit.data.roles import stack, target_values
from tabaudit.data.table import Table
from tabaudit.data.writing import whole_or_nothing, write_context
from tabaudit.defenses.registry import settings_of
from tabaudit.errors import AuditError, without_quoting_data
from tabaudit.models import nesting
from tabaudit.models.identity import file_hash
from tabaudit.workflows import search
from tabaudit.workflows.audit import prepare
from tabaudit.workflows.defend import Defended
from tabaudit.workflows.rounds import Subject


def write(
    defended: Defended, context: pd.DataFrame, output: Path, data: Path, schema: Json | None
) -> None:
    summary, table = defended.report.summary, defended.table
    described = summary["defense"] | {"schema": schema}
    reserved = np.setdiff1d(np.arange(len(table.ids)), table.position[~table.held_out])
    # The manifest lands first, so the file never stands without one.
    with (
        whole_or_nothing(output) as file,
        whole_or_nothing(manifests.path_for(output)) as manifest_file,
    ):
        write_context(context, file)
        manifest = {
            "format": manifests.FORMAT,
            "data_sha256": file_hash(data),
            "context_sha256": file_hash(file),
            "model": summary["model"],
            "target": table.target,
            "task": table.task,
            "defense": described["name"],
            "settings": {
                name: described[name]
                for name in settings_of(described["name"])
                if name in described
            },
            "reserved_rows": reserved.tolist(),
        }
        manifest_file.write_text(json.dumps(manifest), encoding="utf-8")


def given_context(
    model: Any, defended: Any, table: Table, rows: pd.DataFrame, context: Path, data: Path
) -> tuple[Subject, Json, Table, tuple[str, ...]]:
    """`model` fitted on the file's `rows`; references pass through the defense that made it.

    `defended` is the model in the defense that the user named, if they named one. Returns the
    subject, its description, the table with its members marked, and any doubts.
    """
    manifest, doubts = manifests.read(context), []
    if manifest is not None:
        if manifest["data_sha256"] != file_hash(data):
            raise AuditError(
                f"{context.name} was not made from {data.name} as it is now. Give that very file "
                "as --data."
            )
        if manifest["context_sha256"] != file_hash(context):
            doubts.append(
                f"{context.name} has changed since it was written, so references can't imitate it."
            )
        defended = search.defended(model, manifest["defense"], manifest["settings"])
        table = replace(
            table, held_out=table.held_out | np.isin(table.position, manifest["reserved_rows"])
        )
        if not table.held_out.any():
            raise AuditError(f"{context.name} was made with a holdout. Give it as --holdout.")
    elif not table.held_out.any():
        raise AuditError(
            f"{context.name} has no manifest beside it, so give rows that never went into it as "
            "--holdout."
        )
    elif defended is None:
        doubts.append(
            f"It is not known how {context.name} was made, so references can't imitate it. Set "
            "--defense."
        )
    target = find_column(rows, table.target)
    columns = [name for name in rows if name != target]
    if extra := [name for name in columns if name not in table.X]:
        raise AuditError(f"{context.name} has columns that the audited data lacks: {extra}.")
    table = replace(table, X=table.X[columns])
    if rows[target].isna().any():
        raise AuditError(f"Every row of {context.name} needs a target.")
    whole = table.X.assign(**{table.target: table.y})
    X = stack(whole, rows, list(whole), context.name).iloc[len(table) :].reset_index(drop=True)
    y = target_values(X.pop(table.target), table.task)
    if table.classes is not None and not set(y) <= set(table.classes):
        raise AuditError(f"{context.name} has classes that the data lacks. Is it the right file?")
    with without_quoting_data(f"The model failed on {context.name}"):
        fitted = nesting.fit(model, X, y)
    subject, described = prepare(model if defended is None else defended, fitted, (X, y))
    return (
        subject,
        described | {"context_sha256": file_hash(context)},
        table.holding_out(table.held_out),
        tuple(doubts),
    )
