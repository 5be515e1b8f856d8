"""`defend`: search for settings, audit them, draw one context, and judge that very one."""

from dataclasses import replace

from tabaudit.arrays import Rows
from tabaudit.data.table import Table
from tabaudit.data.writing import require_writable_context
from tabaudit.defenses import Defense
from tabaudit.defenses.base import defenses_in
from tabaudit.defenses.description import Ladder
from tabaudit.defenses.registry import default_defense, make_defense
from tabaudit.errors import AuditError, without_quoting_data
from tabaudit.estimators import Estimator
from tabaudit.execution.runner import Runner
from tabaudit.game.subject import Subject
from tabaudit.gate import outlook
from tabaudit.gate.policy import Policy, defend_policy
from tabaudit.models import nesting
from tabaudit.results.audit import AuditResult
from tabaudit.results.defend import DefendResult
from tabaudit.workflows import advice, context_file, cost, drawn_file
from tabaudit.workflows.losses import losses
from tabaudit.workflows.outcome import Outcome, envelope
from tabaudit.workflows.pace import take_pace
from tabaudit.workflows.preparing import columns_to_keep, with_reserve, without_identifiers
from tabaudit.workflows.requests import DefendRequest, Inputs
from tabaudit.workflows.search import Search, stronger
from tabaudit.workflows.single_audit import Audit
from tabaudit.workflows.write_up import Measured

# The search gets other splits than the audit that judges its choice.
SEARCH_SEED_OFFSET = 1_000_003
# Each full audit is of a stronger setting than the one before, and each is costly.
MOST_FULL_AUDITS = 3
# After a full audit that did not pass, the next setting aims at least this much lower in AUC.
LEAST_STEP = 0.015
# With the search, a retrial, and now and then a second full audit.
USUAL_WORK_IN_FULL_AUDITS = 1.2


def run_defend(inputs: Inputs, request: DefendRequest) -> Outcome[DefendResult]:
    """On a pass, the context is also written to `request.output`."""
    name, runner = request.defense or default_defense(), request.runner(inputs)
    wanted = make_defense(name, inputs.model, request.settings)
    table = without_identifiers(inputs.table)
    _require_writable(table, wanted, request)
    table = with_reserve(table, request)
    members, undefended = table.members(), Subject.of(inputs.model)
    usual_access = "context" if wanted.replaces_every_row() else undefended.default_access
    audit = Audit(
        subject=Subject.of(wanted),
        table=table,
        size=len(members),
        policy=defend_policy(request.access or usual_access, request.limits),
        seed=request.seed,
        top_k=request.top_k,
        prior=request.prior,
        sensitive=request.sensitive_columns(table),
    )
    fixed = {**request.settings, **columns_to_keep(table, wanted, request)}
    as_it_is = _undefended_audit(audit, undefended)
    search = Search(
        undefended, name, members, audit.policy, request.seed + SEARCH_SEED_OFFSET, runner
    )
    likeliest = Subject.of(make_defense(name, undefended.estimator, search.likeliest(fixed)))
    full_audit = drawn_file.work(replace(audit, subject=likeliest))
    runner.meter.expected = as_it_is.work() + USUAL_WORK_IN_FULL_AUDITS * full_audit
    take_pace(undefended, members, runner)
    before = as_it_is.run(runner, "Auditing before").result
    defense, draws = _audit_settings(audit, name, undefended, search.best(fixed), runner)
    # This is the only draw: a second one, after a verdict on the first, would bias the verdict.
    fitted = _fit(defense, members)
    drawn = defenses_in(fitted)[0]
    after, served = _judge(replace(audit, subject=Subject.of(defense)), drawn, draws, runner)
    assert after.result.defense is not None
    real = cost.Predictions.of(_fit(undefended.estimator, members), table)
    made = cost.Predictions.of(served, table)
    result = DefendResult(
        kind="defend",
        **envelope(undefended.info, table, request.seed),
        defense=after.result.defense,
        context_size=len(members),
        before=before.changed(utility=real.utility()),
        after=after.result,
        utility_change=made.utility().change_since(real.utility()),
        costs=cost.overall(real, made),
        costs_by_group=tuple(cost.by_group(real, made)),
        losses=losses(members, Rows(*drawn.context_)),
        search=tuple(search.candidates),
        search_model=search.scorer.info.name,
        verdict=after.result.verdict,
    )
    if result.verdict != "pass":
        leaks = outlook.leaks_too_much(draws.findings, audit.policy)
        result = result.changed(advice=tuple(advice.advice(after.result, request, leaks)))
        return Outcome(result, after.rows)
    if not defense.changes_rows:
        return Outcome(result, after.rows)
    context = context_file.with_manifest(drawn, inputs, table, undefended.info)
    if request.output:
        context_file.write(context, request.output)
    return Outcome(result, after.rows, context)


def _require_writable(table: Table, defense: Defense, request: DefendRequest) -> None:
    if not request.output:
        return
    if not defense.changes_rows:
        raise AuditError(
            f"The defense {defense.name!r} changes no rows, so there is no safer file to write. "
            "Leave out --output."
        )
    require_writable_context(table.X.assign(**{table.target: table.y}), request.output)


def _undefended_audit(after: Audit, undefended: Subject) -> Audit:
    """Undefended, the leak is usually plain before any reference is fitted."""
    access = after.policy.access
    if access not in undefended.levels:
        access = undefended.default_access
    limits = {**after.policy.limits_by_level, access: after.policy.limits}
    return replace(
        after,
        subject=undefended,
        table=drawn_file.everyone(after.table),
        policy=Policy(access, limits, max_advantage=after.policy.max_advantage),
        circumstances=replace(after.circumstances, full_strength=False),
        stops_early=True,
    )


def _audit_settings(
    audit: Audit, name: str, undefended: Subject, ladder: Ladder, runner: Runner
) -> tuple[Defense, Measured]:
    """The ladder's first setting, or a stronger one if the full audit finds that it leaks."""
    audits = 0
    while True:
        defense = make_defense(name, undefended.estimator, ladder[0])
        candidate = replace(audit, subject=Subject.of(defense))
        draws = drawn_file.measure_draws(candidate, runner, "Auditing after")
        audits += 1
        can_go_on = len(ladder) > 1 and audits < MOST_FULL_AUDITS
        if not can_go_on or not outlook.leaks_too_much(draws.findings, audit.policy):
            return defense, draws
        found, people = draws.findings, int(audit.table.unit.max()) + 1
        excess = outlook.excess(found.strongest, found.groups, audit.policy, people)
        ladder = stronger(ladder, max(excess, LEAST_STEP))


def _fit(estimator: Estimator, members: Table) -> Estimator:
    """A defense draws with fresh randomness: a seed that others know would let them replay it."""
    with without_quoting_data("The model failed on the context"):
        return nesting.fit(estimator, members.X, members.y, members.unit)


def _judge(
    audit: Audit, drawn: Defense, draws: Measured, runner: Runner
) -> tuple[Outcome[AuditResult], Estimator]:
    """The verdict on the one fitted defense, and the model that would be deployed."""
    facts = dict(drawn.achieved())
    if drawn.changes_rows:
        served, rows = drawn.estimator_, Rows(*drawn.context_)
        subject = Subject.of(audit.subject.estimator, served, rows)
        outcome = drawn_file.conclude(replace(audit, subject=subject), draws, runner)
        constant = [str(name) for name in rows.X if rows.X[name].nunique(dropna=False) == 1]
        facts["constant_columns"] = [*constant]
    else:
        served = drawn
        utility = cost.Predictions.of(drawn, audit.table).utility()
        outcome = audit.conclude(replace(draws, findings=replace(draws.findings, utility=utility)))
    result = outcome.result
    assert result.defense is not None
    result = result.changed(
        defense=result.defense.with_details(facts), rows_needed=advice.rows_within_reach(result)
    )
    return replace(outcome, result=result), served
