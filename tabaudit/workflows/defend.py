"""Make a defended context, and audit before and after."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tabaudit.arrays import Json
from tabaudit.data.splits import Block, reserve
from tabaudit.data.table import Table
from tabaudit.data.writing import require_writable_context
from tabaudit.defenses import Defense, KAnonymousContext, PrivateContext, make_defense
from tabaudit.errors import AuditError, without_quoting_data
from tabaudit.models import nesting
from tabaudit.stats.utility import change
from tabaudit.stats.verdict import Limits, levels_up_to
from tabaudit.workflows.audit import Settings, plan, prepare, run_audit, validate
from tabaudit.workflows.report import Report, describe_data, envelope
from tabaudit.workflows.rounds import Subject
from tabaudit.workflows.runner import Runner
from tabaudit.workflows.search import Search, defended

RESERVED_SHARE = 0.2
# A written file can be passed around, so the model built on it is held to more than the gate asks.
MODEL_LIMITS = Limits(max_auc=0.55, max_tpr=0.03)


@dataclass(frozen=True)
class Wish:
    defense: str = KAnonymousContext.name
    fixed: Json = field(default_factory=dict)
    """Settings of the defense that the search must leave as they are."""
    access: str | None = None
    limits: Json = field(default_factory=dict)
    """Fields of Limits that replace the defaults at every level."""
    seed: int = 0
    output: Path | None = None
    """Where the context will go, so that a file that can't be written is refused early."""


@dataclass(frozen=True)
class Defended:
    report: Report
    table: Table
    """With the rows that did not go into the context marked as held out."""


def _without_identifiers(table: Table) -> Table:
    names = table.identifiers
    if len(names) == table.X.shape[1]:
        raise AuditError("Every column looks like an identifier, so there is nothing to write.")
    notes = [note for note in table.notes if "identifiers" not in note]
    notes += [f"These columns look like identifiers and are left out: {names}."] * bool(names)
    return replace(table, X=table.X.drop(columns=names), notes=tuple(notes))


def run_defend(model: Any, table: Table, wish: Wish, runner: Runner) -> Defended:
    fixed = {name: value for name, value in wish.fixed.items() if value is not None}
    defense = make_defense(wish.defense, model, fixed)
    table = _prepared(table, defense, wish)
    members, pool = table.members(), replace(table, held_out=np.zeros(len(table), bool))
    undefended, described = prepare(model)
    all_rows_change = defense.changes_rows and fixed.get("share", 1) == 1
    access = wish.access or ("context" if all_rows_change else undefended.levels[:2][-1])
    limits = limits_by_level(wish.limits, access)
    settings = Settings(
        gate=True,
        context_size=len(members),
        size_is_deployed=True,
        access=access,
        limits=limits[access],
        lower_limits=limits,
        seed=wish.seed,
    )
    validate(prepare(defense)[0], pool, settings)
    blocks = plan(pool, len(members), True, wish.seed)
    before = _audit_before(undefended, described, pool, settings, runner, blocks)
    search = Search(model, members, limits, access, wish.seed + 1_000_003, runner)
    if isinstance(defense, KAnonymousContext):
        defense = defended(model, wish.defense, search.best(fixed))
    after = run_audit(
        *prepare(defense), pool, replace(settings, label="Auditing after"), runner, blocks
    )
    writes = after.verdict == "pass" and defense.changes_rows
    context, achieved = _context(defense, members) if writes else (None, {})
    if context is not None and members.classes is not None:
        after = _with_lost_classes(after, context[members.target].nunique(), len(members.classes))
        context = context if after.verdict == "pass" else None
    summary = envelope("defend", described, describe_data(table), wish.seed) | {
        "defense": after.summary["defense"] | achieved,
        "context_size": len(members),
        "before": before.summary,
        "after": after.summary,
        "utility_change": change(before.summary["utility"], after.summary["utility"]),
        "search": search.tried,
        "verdict": after.verdict,
    }
    return Defended(Report(summary, after.rows, context), table)


def _prepared(table: Table, defense: Defense, wish: Wish) -> Table:
    """The columns that may be written, and rows reserved for the gate."""
    # Which columns look like identifiers is a fact about the data, which no budget paid for.
    table = table if isinstance(defense, PrivateContext) else _without_identifiers(table)
    if wish.output:
        if not defense.changes_rows:
            raise AuditError(
                f"The defense {wish.defense!r} changes no rows, so there is no safer file to "
                "write. Leave out --output."
            )
        require_writable_context(table.X.assign(**{table.target: table.y}), wish.output)
    if table.held_out.any():
        return table
    return table.holding_out(reserve(table, RESERVED_SHARE, np.random.default_rng([wish.seed, 3])))


def limits_by_level(wanted: Json, access: str) -> dict[str, Limits]:
    given = {name: value for name, value in wanted.items() if value is not None}
    return {
        level: replace(Limits() if level == "context" else MODEL_LIMITS, **given)
        for level in levels_up_to(access)
    }


def _audit_before(
    subject: Subject,
    model: Json,
    pool: Table,
    settings: Settings,
    runner: Runner,
    blocks: list[Block],
) -> Report:
    """Undefended, one block of references shows the leak well enough."""
    access = settings.access if settings.access in subject.levels else None
    quick = replace(settings, gate=False, access=access, label="Auditing before")
    fewer = [blocks[0], *(block.target_only() for block in blocks[1:])]
    return run_audit(subject, model, pool, quick, runner, fewer)


def _with_lost_classes(audit: Report, kept: int, given: int) -> Report:
    """A context of one class leaks nothing and predicts nothing."""
    if kept == given:
        return audit
    lost = (
        f"The context keeps {kept} of the {given} classes; the others have too few rows for these "
        "settings, and can never be predicted."
    )
    if kept > 1:
        return replace(audit, summary=audit.summary | {"notes": [*audit.summary["notes"], lost]})
    return replace(audit, summary=audit.summary | {"verdict": "fail", "reasons": [lost]})


def _context(defense: Any, members: Table) -> tuple[pd.DataFrame, Json]:
    """Drawn with fresh randomness: a seed that others know would let them replay it."""
    with without_quoting_data("The model failed on the defended context"):
        fitted = nesting.fit(defense, members.X, members.y, members.person)
    X, y = fitted.context_
    constant = [str(name) for name in X if X[name].nunique(dropna=False) == 1]
    context = pd.concat([X, pd.Series(y, name=members.target)], axis=1)
    return context, fitted.achieved() | {"constant_columns": constant}
