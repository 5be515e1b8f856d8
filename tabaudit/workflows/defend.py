"""`defend`: make a defended context, and audit before and after."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tabaudit.data.table import Table
from tabaudit.data.writing import require_writable_context
from tabaudit.defenses import Defense
from tabaudit.defenses.base import defenses_in
from tabaudit.defenses.description import Settings
from tabaudit.defenses.registry import default_defense, make_defense
from tabaudit.errors import AuditError, without_quoting_data
from tabaudit.execution.runner import Runner
from tabaudit.game.splits import Block, reserve
from tabaudit.game.subject import Subject
from tabaudit.gate.policy import Policy, defend_policy
from tabaudit.models import nesting
from tabaudit.results.audit import AuditResult
from tabaudit.results.defend import DefendResult
from tabaudit.workflows import context_file
from tabaudit.workflows.outcome import Outcome, envelope
from tabaudit.workflows.requests import DefendRequest, Inputs
from tabaudit.workflows.search import Search
from tabaudit.workflows.single_audit import Audit

RESERVED_SHARE = 0.2
# The search gets other splits than the audit that judges its choice.
SEARCH_SEED_OFFSET = 1_000_003


def run_defend(inputs: Inputs, request: DefendRequest) -> Outcome[DefendResult]:
    """On a pass, the context is also written to `request.output`."""
    name, runner = request.defense or default_defense(), request.runner(inputs)
    wanted = make_defense(name, inputs.model, request.settings)
    table = _prepared(inputs.table, wanted, request)
    members, undefended = table.members(), Subject.of(inputs.model)
    usual_access = "context" if wanted.replaces_every_row() else undefended.default_access
    audit = Audit(
        subject=Subject.of(wanted),
        table=replace(table, held_out=np.zeros(len(table), bool)),
        size=len(members),
        policy=defend_policy(request.access or usual_access, request.limits),
        seed=request.seed,
        top_k=request.top_k,
        sensitive=request.sensitive_columns(table),
    )
    blocks = audit.blocks()
    before = _audit_before(audit, undefended, runner, blocks)
    search = Search(
        undefended, name, members, audit.policy, request.seed + SEARCH_SEED_OFFSET, runner
    )
    defense = make_defense(name, inputs.model, search.best(request.settings))
    after = replace(audit, subject=Subject.of(defense)).run(runner, "Auditing after", blocks)
    described, context = after.result.defense, None
    assert described is not None
    if after.result.verdict == "pass" and defense.changes_rows:
        rows, achieved = _draw(defense, members)
        described = described.with_details(achieved)
        context = context_file.with_manifest(rows, inputs, members, defense, undefended.info)
        if request.output:
            context_file.write(context, request.output)
    result = DefendResult(
        kind="defend",
        **envelope(undefended.info, table, request.seed),
        defense=described,
        context_size=len(members),
        before=before,
        after=after.result,
        utility_change=after.result.utility.change_since(before.utility),
        search=tuple(search.tried),
        verdict=after.result.verdict,
    )
    return Outcome(result, after.rows, context)


def _prepared(table: Table, defense: Defense, request: DefendRequest) -> Table:
    """The rows and columns that may be used, with some rows reserved for the gate."""
    rows = request.rows
    if request.context_size:
        has_holdout = table.held_out.any()
        rows = request.context_size + (0 if has_holdout else request.context_size // 4)
    table = _without_identifiers(table.sample(rows, request.seed))
    if request.output:
        if not defense.changes_rows:
            raise AuditError(
                f"The defense {defense.name!r} changes no rows, so there is no safer file to "
                "write. Leave out --output."
            )
        require_writable_context(table.X.assign(**{table.target: table.y}), request.output)
    if table.held_out.any():
        return table
    rng = np.random.default_rng([request.seed, 3])
    return table.holding_out(reserve(table, RESERVED_SHARE, rng))


def _without_identifiers(table: Table) -> Table:
    names = table.identifiers
    if not names:
        return table
    if len(names) == table.X.shape[1]:
        raise AuditError("Every column looks like an identifier, so there is nothing to write.")
    notes = [note for note in table.notes if "identifiers" not in note]
    notes.append(f"These columns look like identifiers and are left out: {names}.")
    return replace(table, X=table.X.drop(columns=names), notes=tuple(notes))


def _audit_before(
    after: Audit, undefended: Subject, runner: Runner, blocks: list[Block]
) -> AuditResult:
    """Undefended, one block of references shows the leak well enough."""
    access = after.policy.access
    if access not in undefended.levels:
        access = undefended.default_access
    before = replace(
        after,
        subject=undefended,
        policy=Policy(access, {**after.policy.limits_by_level, access: after.policy.limits}),
        circumstances=replace(after.circumstances, full_strength=False),
    )
    fewer = [blocks[0], *(block.target_only() for block in blocks[1:])]
    return before.run(runner, "Auditing before", fewer).result


def _draw(defense: Defense, members: Table) -> tuple[pd.DataFrame, Settings]:
    """With fresh randomness: a seed that others know would let them replay it."""
    with without_quoting_data("The model failed on the defended context"):
        fitted = defenses_in(nesting.fit(defense, members.X, members.y, members.unit))[0]
    X, y = fitted.context_
    rows = pd.concat([X, pd.Series(y, name=members.target)], axis=1)
    constant = [str(name) for name in X if X[name].nunique(dropna=False) == 1]
    return rows, {**fitted.achieved(), "constant_columns": [*constant]}
