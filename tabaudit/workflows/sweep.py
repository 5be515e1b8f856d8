"""`sweep`: utility against leakage over a grid of defenses, all on the same splits."""

from collections.abc import Sequence
from functools import partial

import joblib

from tabaudit.access import Access
from tabaudit.defenses.description import Settings, Situation
from tabaudit.defenses.registry import DEFENSES, defense_named, make_defense, settings_of
from tabaudit.errors import AuditError, flag_of
from tabaudit.execution.runner import AuditJob, Runner
from tabaudit.game.subject import Subject
from tabaudit.gate.findings import Circumstances
from tabaudit.gate.outlook import standing
from tabaudit.gate.policy import WantedLimits, defend_policy, gate_policy
from tabaudit.results.audit import AuditResult
from tabaudit.results.sweep import (
    UNDEFENDED,
    NamedSetting,
    Recommendation,
    SweepResult,
    SweptSetting,
)
from tabaudit.version import __version__
from tabaudit.workflows.outcome import Outcome, envelope
from tabaudit.workflows.pace import take_pace
from tabaudit.workflows.planning import context_size, situation
from tabaudit.workflows.requests import Inputs, SweepRequest
from tabaudit.workflows.single_audit import Audit


def run_sweep(inputs: Inputs, request: SweepRequest) -> Outcome[SweepResult]:
    table, undefended = inputs.table.sample(request.rows, request.seed), Subject.of(inputs.model)
    policy = gate_policy(request.access or undefended.default_access, request.limits)
    size = context_size(table, request.context_size, gate=False)
    runner = request.runner(inputs)
    named, jobs = [], {}
    for name, settings in _grid(request, situation(undefended, table, policy.access)):
        subject = undefended
        if name != UNDEFENDED:
            subject = Subject.of(make_defense(name, inputs.model, settings))
        if policy.access not in subject.levels_for(policy.access):
            continue
        audit = Audit(
            subject=subject,
            table=table,
            size=size,
            policy=policy,
            seed=request.seed,
            circumstances=Circumstances(full_strength=False),
            top_k=request.top_k,
            membership_only=True,
        )
        key = joblib.hash(
            (
                __version__,
                subject.key,
                table.digest,
                table.by,
                size,
                policy,
                audit.seed,
                audit.top_k,
            )
        )
        named.append(_named(name, settings))
        jobs[key] = AuditJob(partial(_audit_as_json, audit, named[-1].label), audit.work())
    if not jobs:
        raise AuditError(
            f"None of these settings can be attacked at {policy.access} access with this model. "
            "Choose another --access or --defense."
        )
    runner.meter.expected = sum(job.work for job in jobs.values())
    take_pace(undefended, table, runner)
    done = runner.run_audits("Settings", jobs)
    swept = _compared(named, [AuditResult.model_validate_json(text) for text in done])
    result = SweepResult(
        kind="sweep",
        **envelope(undefended.info, table, request.seed),
        context_size=size,
        access=policy.access,
        limits=policy.limits,
        settings=swept,
        recommended=recommended(swept, policy.access, request.limits),
        notes=table.notes,
    )
    return Outcome(result)


def recommended(
    swept: Sequence[SweptSetting], access: Access, wanted: WantedLimits
) -> Recommendation:
    """The most useful setting that surely keeps the limits, or seems to; else the least leaky."""

    def standing_of(setting: SweptSetting) -> str:
        # `defend` applies what changes rows, and has limits of its own.
        policy_of = defend_policy if _changes_rows(setting) else gate_policy
        return standing(
            setting.verdict, setting.strongest[access], policy_of(access, wanted).limits
        )

    within = [setting for setting in swept if standing_of(setting) == "surely within"]
    within = within or [setting for setting in swept if standing_of(setting) == "seems within"]
    if within:
        best = max(within, key=lambda setting: setting.utility.headline[1])
    else:
        best = min(swept, key=lambda setting: setting.strongest[access].auc)
    return Recommendation(
        label=best.label,
        name=best.name,
        settings=best.settings,
        within_limits=bool(within),
        changes_rows=_changes_rows(best),
    )


def _grid(request: SweepRequest, known: Situation) -> list[tuple[str, Settings]]:
    values = {name: tried for name, tried in request.values.items() if tried}
    names = [name for name in request.defenses if name != UNDEFENDED]
    if not request.defenses:
        names = [name for name, kind in DEFENSES.items() if kind.in_default_sweep(known, values)]
    unused = sorted(set(values) - {setting for name in names for setting in settings_of(name)})
    if unused:
        raise AuditError(f"None of these defenses has the setting {flag_of(unused[0])}.")
    points: list[tuple[str, Settings]] = [(UNDEFENDED, {})]
    for name in names:
        own = {setting: tried for setting, tried in values.items() if setting in settings_of(name)}
        for settings in defense_named(name).sweep_points(own):
            if (name, settings) not in points:
                points.append((name, settings))
    return points


def _named(name: str, settings: Settings) -> NamedSetting:
    """A setting that is a whole JSON object may hold cell values, so it is not shown."""
    shown = {key: value for key, value in settings.items() if not isinstance(value, dict)}
    label = " ".join([name, *(f"{key}={value}" for key, value in shown.items())])
    return NamedSetting(label=label, name=name, settings=shown)


def _audit_as_json(audit: Audit, label: str, runner: Runner) -> str:
    return audit.run(runner, label).result.model_dump_json(exclude_unset=True)


def _compared(
    named: Sequence[NamedSetting], audits: Sequence[AuditResult]
) -> tuple[SweptSetting, ...]:
    front = _pareto_front(audits)
    return tuple(
        SweptSetting(
            **dict(setting),
            defense=audit.defense,
            utility=audit.utility,
            strongest=audit.strongest,
            verdict=audit.verdict,
            reasons=audit.reasons,
            pareto=number in front,
        )
        for number, (setting, audit) in enumerate(zip(named, audits, strict=True))
    )


def _pareto_front(audits: Sequence[AuditResult]) -> set[int]:
    """The numbers of the audits that no other beats on both utility and leakage."""
    utility = [audit.utility.headline[1] for audit in audits]
    safest_first = sorted(range(len(audits)), key=lambda n: (audits[n].leak.auc, -utility[n]))
    front, best = set(), float("-inf")
    for number in safest_first:
        if utility[number] > best:
            front.add(number)
            best = utility[number]
    return front


def _changes_rows(setting: NamedSetting) -> bool:
    return setting.name in DEFENSES and DEFENSES[setting.name].changes_rows
