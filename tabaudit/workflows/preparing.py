"""The rows and columns that go into `defend`, and the rows that it reserves for the gate."""

from dataclasses import replace

import numpy as np

from tabaudit.data.columns import find_column
from tabaudit.data.table import MIN_ROWS, Table, require_enough
from tabaudit.defenses import Defense
from tabaudit.defenses.description import Settings
from tabaudit.errors import AuditError
from tabaudit.game.splits import reserve
from tabaudit.workflows.requests import DefendRequest

RESERVED_SHARE = 0.2
UNUSED = "not_used"
"""The reason under which rows beyond `--rows` or `--context-size` are counted."""


def with_reserve(table: Table, request: DefendRequest) -> Table:
    """The reserved rows are marked as held out. No person is split."""
    rng = np.random.default_rng([request.seed, 3])
    size, has_holdout = request.context_size, bool(table.held_out.any())
    if request.rows:
        table = _at_most(table, request.rows, rng)
    most = len(table.members()) - (0 if has_holdout else MIN_ROWS)
    if size is not None and not MIN_ROWS <= size <= most:
        raise AuditError(f"--context-size must be from {MIN_ROWS} to {most:,} for these rows.")
    if has_holdout:
        return table if size is None else _at_most(table, size, rng)
    if size is None:
        return table.holding_out(reserve(table, RESERVED_SHARE, rng))
    # People differ in their number of rows, so rows for twice the fewest people are reserved.
    rows_per_person = len(table) / (table.unit.max() + 1)
    wanted = round(max(size / (1 - RESERVED_SHARE), size + 2 * MIN_ROWS * rows_per_person))
    table = _at_most(table, wanted, rng)
    return table.holding_out(~reserve(table, _share_for(size, len(table)), rng))


def columns_to_keep(table: Table, defense: Defense, request: DefendRequest) -> Settings:
    """The setting `keep`, where the defense has it: the columns of `--keep` and of `--by`."""
    if "keep" not in {option.name for option in defense.options}:
        return {}
    given = request.settings.get("keep") or []
    names = given if isinstance(given, list | tuple) else [given]
    kept = [find_column(table.X, str(name)) for name in names]
    kept += [name for name in table.by if name in table.X]
    return {"keep": [str(name) for name in dict.fromkeys(kept)] or None}


def _at_most(table: Table, rows: int, rng: np.random.Generator) -> Table:
    """No more than `rows` rows, beside any holdout."""
    own = np.flatnonzero(~table.held_out)
    if rows >= len(own):
        return table
    chosen = own[reserve(table.members(), _share_for(rows, len(own)), rng)]
    require_enough(table.unit[chosen], "The sample that --rows or --context-size asks for")
    return table.take(np.union1d(chosen, np.flatnonzero(table.held_out)), UNUSED)


def _share_for(rows: int, total: int) -> float:
    """Half a row is added, since `reserve` rounds down."""
    return (rows + 0.5) / total


def without_identifiers(table: Table) -> Table:
    names = table.identifiers
    if not names:
        return table
    if len(names) == table.X.shape[1]:
        raise AuditError("Every column looks like an identifier, so there is nothing to write.")
    notes = [note for note in table.notes if "identifiers" not in note]
    notes.append(f"These columns look like identifiers and are left out: {names}.")
    return replace(table, X=table.X.drop(columns=names), notes=tuple(notes))
