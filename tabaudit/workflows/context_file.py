"""A defended context with its manifest: writing it, and gating those very rows."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from tabaudit.arrays import Rows
from tabaudit.data.columns import find_column
from tabaudit.data.files import content_hash, read_table
from tabaudit.data.fingerprints import fingerprint, matches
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
from tabaudit.workflows.preparing import UNUSED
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
    judged_on_draws: bool = False
    """The context is one draw of the subject's defense, which can be repeated exactly."""


def with_manifest(
    drawn: Defense, inputs: Inputs, table: Table, model: ModelInfo
) -> DefendedContext:
    """The rows of a fitted defense. `table` has its members, and the reserved rows held out."""
    X, y = drawn.context_
    rows = pd.concat([X, pd.Series(y, name=table.target)], axis=1)
    own, context = table.position >= 0, DefendedContext(rows)
    given = inputs.table.position[inputs.table.position >= 0]
    context.manifest = Manifest(
        format=FORMAT,
        data_fingerprint=fingerprint(content_hash(inputs.source)) if inputs.source else None,
        rows_fingerprint=fingerprint(_values_hash(inputs.table)),
        data_rows=len(inputs.table.ids),
        data_columns=tuple(map(str, inputs.table.X)),
        context_sha256=_rows_hash(rows),
        model=model,
        target=table.target,
        task=table.task,
        defense=drawn.name,
        settings=drawn.settings(),
        reserved_rows=table.position[own & table.held_out].tolist(),
        unused_rows=np.setdiff1d(given, table.position).tolist(),
        text_columns=tuple(str(name) for name, column in rows.items() if _holds_text(column)),
    )
    return context


def _holds_text(column: pd.Series) -> bool:
    return bool(pd.api.types.is_string_dtype(column.dropna().astype(object)))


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
        table = _as_it_went_in(manifest, inputs, name)
        defense = make_defense(manifest.defense, inputs.model, manifest.settings)
        if manifest.context_sha256 != digest:
            doubts.append(f"{name} has changed since it was made, so references can't imitate it.")
        if manifest.data_sha256 and not inputs.source:
            doubts.append(
                f"Only the command line can tell whether {name} was made from these rows."
            )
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
    table = replace(table, X=table.X[list(release.X)]).holding_out(table.held_out)
    on_draws = not doubts and _can_be_repeated(manifest, defense, table)
    return Gated(subject, table, tuple(doubts), on_draws)


def _can_be_repeated(manifest: Manifest | None, defense: Defense | None, table: Table) -> bool:
    """Release 0.1.0 found people, ranked risky rows and made private rows in other ways."""
    if manifest is None or defense is None:
        return False
    if manifest.data_sha256 is None:
        return True
    return table.person is None and defense.replaces_every_row() and defense.guarantee() is None


def _as_it_went_in(manifest: Manifest, inputs: Inputs, name: str) -> Table:
    """The table without the rows that `defend` left aside, and with its reserved rows held out."""
    table, same = inputs.table, _is_its_data(manifest, inputs)
    if same is None and manifest.data_rows is not None:
        columns = tuple(map(str, table.X))
        same = (len(table.ids), columns) == (manifest.data_rows, manifest.data_columns)
        note = (
            f"{name} was made with another key, so only the number of rows and the columns' names "
            "show that it comes from this table. Share TABAUDIT_KEY to check every value."
        )
        table = replace(table, notes=(*table.notes, note))
    if same is False:
        # Row numbers mean nothing in another table.
        given = inputs.source.name if inputs.source else "this table"
        raise AuditError(f"{name} was not made from {given} as it is now. Give those very rows.")
    table = table.take(np.flatnonzero(~np.isin(table.position, manifest.unused_rows)), UNUSED)
    held_out = table.held_out | np.isin(table.position, manifest.reserved_rows)
    if not held_out.any():
        raise AuditError(f"{name} was made with a holdout. Give it as --holdout.")
    return replace(table, held_out=held_out)


def _is_its_data(manifest: Manifest, inputs: Inputs) -> bool | None:
    """None where there is no telling."""
    if inputs.source and manifest.data_sha256:
        return manifest.data_sha256 == content_hash(inputs.source)
    if inputs.source and manifest.data_fingerprint:
        return matches(manifest.data_fingerprint, content_hash(inputs.source))
    if manifest.rows_fingerprint:
        return matches(manifest.rows_fingerprint, _values_hash(inputs.table))
    return None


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
    return read_table(path, like=table.X.assign(**{table.target: table.y}).rename(columns=str))


def _typed_like(table: Table, rows: pd.DataFrame, name: str) -> Rows:
    """The context's rows, with the table's column names and types."""
    own_name = {str(column): column for column in (*table.X, table.target)}
    target = find_column(rows, table.target)
    rows = rows.rename(columns={target: table.target})
    spelled = {find_column(rows, own, required=False): own for own in own_name if not own.isdigit()}
    rows = rows.rename(columns=spelled)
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
