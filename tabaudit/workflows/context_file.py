"""A defended context with its manifest: writing it, and gating those very rows."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from tabaudit.arrays import Rows
from tabaudit.data.cells import Spelling
from tabaudit.data.columns import find_column
from tabaudit.data.encoding import is_quantity
from tabaudit.data.files import Layout, content_hash, read_table
from tabaudit.data.frames import as_frame
from tabaudit.data.roles import stack, target_values
from tabaudit.data.sameness import value_hashes
from tabaudit.data.table import Table
from tabaudit.data.writing import all_or_nothing, write_context
from tabaudit.defenses import Defense, make_defense
from tabaudit.errors import AuditError, without_quoting_data
from tabaudit.game.subject import Subject
from tabaudit.models import nesting
from tabaudit.results.envelope import FORMAT, ModelInfo
from tabaudit.results.manifest import Manifest, manifest_path, read_manifest
from tabaudit.workflows.requests import Inputs


class DefendedContext(pd.DataFrame):  # type: ignore[misc]
    """The rows that `defend` made. The manifest goes into no copy or file made from them."""

    _metadata = ["manifest"]  # noqa: RUF012
    manifest: Manifest


@dataclass(frozen=True)
class Gated:
    """What an audit is about."""

    subject: Subject
    table: Table
    """With the members marked, where there is one real context."""
    doubts: tuple[str, ...] = ()


def with_manifest(
    rows: pd.DataFrame, inputs: Inputs, members: Table, defense: Defense, model: ModelInfo
) -> DefendedContext:
    context = DefendedContext(rows)
    context.manifest = Manifest(
        format=FORMAT,
        data_sha256=content_hash(inputs.source) if inputs.source else None,
        rows_sha256=_values_hash(inputs.table),
        context_sha256=_rows_hash(rows),
        model=model,
        target=members.target,
        task=members.task,
        defense=defense.name,
        settings=defense.settings(),
        reserved_rows=np.setdiff1d(np.arange(len(members.ids)), members.position).tolist(),
    )
    return context


def write(context: DefendedContext, output: Path) -> None:
    with all_or_nothing([manifest_path(output), output]) as (manifest_file, file):
        write_context(context, file)
        manifest = context.manifest.changed(context_sha256=content_hash(file))
        manifest_file.write_text(manifest.model_dump_json(exclude_unset=True), encoding="utf-8")


def gated_context(inputs: Inputs, context: Path | pd.DataFrame, named: Defense | None) -> Gated:
    """The model fitted on the context's rows. References pass through the defense that made it.

    `named` is the model in the defense that the user named, if they named one.
    """
    table, defense, doubts = inputs.table, named, []
    if isinstance(context, Path):
        name, manifest = context.name, read_manifest(context)
        rows, digest = _read_like(table, context), content_hash(context)
    else:
        name = "The context"
        manifest = context.manifest if isinstance(context, DefendedContext) else None
        rows, digest = as_frame(context), _rows_hash(context)
    if manifest is not None:
        doubts += _doubts_about_origin(manifest, inputs, name)
        if manifest.context_sha256 != digest:
            doubts.append(f"{name} has changed since it was made, so references can't imitate it.")
        defense = make_defense(manifest.defense, inputs.model, manifest.settings)
        reserved = np.isin(table.position, manifest.reserved_rows)
        table = replace(table, held_out=table.held_out | reserved)
        if not table.held_out.any():
            raise AuditError(f"{name} was made with a holdout. Give it as --holdout.")
    elif not table.held_out.any():
        raise AuditError(
            f"{name} has no manifest beside it, so give rows that never went into it as --holdout."
        )
    elif defense is None:
        doubts.append(
            f"It is not known how {name} was made, so references can't imitate it. Set --defense."
        )
    release = _typed_like(table, rows, name)
    with without_quoting_data(f"The model failed on {name}"):
        fitted = nesting.fit(inputs.model, *release)
    subject = Subject.of(inputs.model if defense is None else defense, fitted, release)
    subject = replace(subject, info=subject.info.changed(context_sha256=digest))
    table = replace(table, X=table.X[list(release.X)])
    return Gated(subject, table.holding_out(table.held_out), tuple(doubts))


def _doubts_about_origin(manifest: Manifest, inputs: Inputs, name: str) -> list[str]:
    """Row numbers mean nothing in another table, so that is an error."""
    if inputs.source and manifest.data_sha256:
        same = manifest.data_sha256 == content_hash(inputs.source)
    elif manifest.rows_sha256:
        same = manifest.rows_sha256 == _values_hash(inputs.table)
    else:
        return [f"Only the command line can tell whether {name} was made from these rows."]
    if not same:
        given = inputs.source.name if inputs.source else "this table"
        raise AuditError(f"{name} was not made from {given} as it is now. Give those very rows.")
    return []


def _values_hash(table: Table) -> str:
    """The same for a file and for a frame that was read from it. A holdout has no part in it."""
    own = table.take(np.flatnonzero(table.position >= 0))
    labels = pd.factorize(own.y)[0]
    hashes = value_hashes(np.c_[own.encoding.encode(own.X), labels, own.position])
    return hashlib.sha256(hashes.tobytes()).hexdigest()


def _rows_hash(rows: pd.DataFrame) -> str:
    hashes = pd.util.hash_pandas_object(rows, index=False)
    return hashlib.sha256(hashes.to_numpy().tobytes()).hexdigest()


def _read_like(table: Table, path: Path) -> pd.DataFrame:
    whole = table.X.assign(**{table.target: table.y})
    text = tuple(str(name) for name, column in whole.items() if not is_quantity(column))
    return read_table(path, Layout(header=True), Spelling(text=text))


def _typed_like(table: Table, rows: pd.DataFrame, name: str) -> Rows:
    """The context's rows, with the table's column names and types."""
    own_name = {str(column): column for column in (*table.X, table.target)}
    target = find_column(rows, table.target)
    rows = rows.rename(columns={target: table.target})
    extra = [column for column in rows if str(column) not in own_name]
    if extra:
        raise AuditError(f"{name} has {len(extra)} columns that the audited data lacks.")
    if rows[table.target].isna().any():
        raise AuditError(f"Every row of {name} needs a target.")
    rows = rows.rename(columns=lambda column: own_name[str(column)])
    whole = table.X.assign(**{table.target: table.y})[list(rows)]
    X = stack(whole, rows, list(whole), name).iloc[len(table) :].reset_index(drop=True)
    y = target_values(X.pop(table.target), table.task)
    if table.classes is not None and not set(y) <= set(table.classes):
        raise AuditError(f"{name} has classes that the data lacks. Is it the right file?")
    return Rows(X, y)
