"""`score` and `check`."""

from dataclasses import replace

from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from tabaudit.defenses import Defense
from tabaudit.defenses.registry import default_defense, make_defense
from tabaudit.estimators import Estimator
from tabaudit.game.subject import Subject
from tabaudit.gate.findings import Circumstances
from tabaudit.gate.policy import gate_policy
from tabaudit.results.audit import AuditResult, SizeResult
from tabaudit.workflows import drawn_file
from tabaudit.workflows.baseline import changes_since, read_baseline
from tabaudit.workflows.context_file import Gated, gated_context
from tabaudit.workflows.outcome import Outcome
from tabaudit.workflows.pace import take_pace
from tabaudit.workflows.planning import context_size, deployed_size
from tabaudit.workflows.requests import AuditRequest, Inputs
from tabaudit.workflows.single_audit import Audit


def run_audit(inputs: Inputs, request: AuditRequest) -> Outcome[AuditResult]:
    """The outcome for the largest context size, with the figures for all."""
    earlier = read_baseline(request.baseline) if request.baseline else None
    runner = request.runner(inputs)
    gated = _what_to_audit(inputs, request)
    sizes: list[int | None] = [*sorted(set(request.context_sizes), reverse=True)]
    audits = [_audit_at(size, gated, inputs, request) for size in sizes or [None]]
    work = drawn_file.work if gated.judged_on_draws else Audit.work
    runner.meter.expected = sum(map(work, audits))
    take_pace(gated.subject, gated.table, runner)
    run = drawn_file.gate if gated.judged_on_draws else Audit.run
    largest, *smaller = (run(audit, runner) for audit in audits)
    result = largest.result
    if smaller:
        by_size = [_size_result(outcome.result) for outcome in (*reversed(smaller), largest)]
        result = result.changed(by_context_size=by_size)
    if earlier:
        result = result.changed(baseline=changes_since(earlier, result))
    return replace(largest, result=result)


def _what_to_audit(inputs: Inputs, request: AuditRequest) -> Gated:
    defense: Defense | None = None
    if request.defense or request.settings:
        name = request.defense or default_defense()
        defense = make_defense(name, inputs.model, request.settings)
    if request.context is not None:
        return gated_context(inputs, request.context, defense)
    table = inputs.table.sample(request.rows, request.seed)
    if defense is not None:
        return Gated(Subject.of(defense), table)
    as_it_is = table.held_out.any() and _is_fitted(inputs.model)
    return Gated(Subject.of(inputs.model, inputs.model if as_it_is else None), table)


def _audit_at(wanted: int | None, gated: Gated, inputs: Inputs, request: AuditRequest) -> Audit:
    subject, table = gated.subject, gated.table
    size = context_size(table, wanted, request.gate)
    full = request.gate or bool(table.held_out.any())
    # Unless the user says where a context file goes, it may go anywhere.
    may_travel = request.context is not None and request.access is None
    return Audit(
        subject=subject,
        table=table,
        size=size,
        policy=gate_policy(request.access or subject.default_access, request.limits, may_travel),
        seed=request.seed,
        top_k=request.top_k,
        prior=request.prior,
        sensitive=request.sensitive_columns(table),
        tries_remedies=not request.gate and wanted == max(request.context_sizes, default=None),
        stops_early=request.gate and not request.thorough,
        circumstances=Circumstances(
            model_named=inputs.model_named,
            full_strength=full,
            other_context_size=size if full and size != deployed_size(table) else None,
            access_named=request.access is not None,
            doubts_about_input=gated.doubts,
        ),
    )


def _is_fitted(model: Estimator) -> bool:
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def _size_result(audit: AuditResult) -> SizeResult:
    return SizeResult(
        context_size=audit.context_size,
        strongest=audit.strongest,
        utility=audit.utility,
        verdict=audit.verdict,
    )
