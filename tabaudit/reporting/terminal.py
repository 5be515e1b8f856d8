"""A report as a few lines of plain text."""

from tabaudit.reporting import wording
from tabaudit.reporting.defend_text import defend_lines
from tabaudit.reporting.exposure_text import exposure_lines
from tabaudit.reporting.text import as_table, leak_cells, printable, verdict_lines, widest_intervals
from tabaudit.results.audit import AuditResult
from tabaudit.results.defend import DefendResult
from tabaudit.results.doctor import Diagnosis
from tabaudit.results.files import AnyResult
from tabaudit.results.probes import Line, ProbeResult
from tabaudit.results.sweep import SweepResult


def as_text(result: AnyResult) -> str:
    data = result.data
    size = "" if isinstance(result, ProbeResult) else f", contexts of {result.context_size:,}"
    lines = [
        f"Model: {wording.model(result.model)}",
        f"Data: {data.rows:,} rows{size}, target {data.target!r} ({data.task})",
        *_body(result),
        *(f"Note: {note}" for note in wording.notes(result)),
    ]
    return "\n".join(map(printable, lines))


def diagnosis_text(found: Diagnosis) -> str:
    software = ", ".join(f"{name} {version}" for name, version in found.versions.items())
    settings = ", ".join(f"{name} {value}" for name, value in found.model.settings.items())
    lines = [
        f"Model: {wording.model(found.model)}",
        f"Settings: {settings}",
        f"Software: {software}",
        "",
    ]
    lines += [
        f"  {'ok    ' if check.held else 'FAILED'}  {check.sentence}" for check in found.checks
    ]
    verb = "can" if found.trusted else "can't"
    lines += ["", f"An audit of this model {verb} be trusted on this device."]
    return "\n".join(map(printable, lines))


def _body(result: AnyResult) -> list[str]:
    match result:
        case AuditResult():
            return _audit(result)
        case DefendResult():
            return defend_lines(result)
        case SweepResult():
            return _sweep(result)
        case _:
            return _probe(result)


def _audit(audit: AuditResult) -> list[str]:
    lines = []
    if audit.defense:
        lines.append(f"Defense: {audit.defense.explanation or wording.defense(audit.defense)}")
    leaks: list[Line] = [
        {"Access": level, **leak_cells(leak)} for level, leak in audit.strongest.items()
    ]
    if "amia" in audit.attacks:
        leaks.append({"Access": "attention, AMIA alone", **leak_cells(audit.attacks["amia"])})
    if audit.without_context:
        alone = f"{audit.access}, knowing no other member"
        leaks.append({"Access": alone, **leak_cells(audit.without_context)})
    leaks += widest_intervals(audit)
    lines += [
        "",
        wording.finding(audit),
        *filter(None, [wording.stakes(audit)]),
        "",
        *as_table(leaks),
        "",
    ]
    if audit.by_context_size:
        sizes: list[Line] = [
            {"Context": size.context_size, **leak_cells(size.strongest[audit.access])}
            for size in audit.by_context_size
        ]
        lines += [*as_table(sizes), ""]
    lines += [*exposure_lines(audit), *_details(audit)]
    if audit.baseline:
        lines += ["", *as_table([change.model_dump() for change in audit.baseline]), ""]
    what = "Deploy" if audit.verdict == "pass" else "Audited"
    return [*lines, f"{what} as: {audit.model.constructor}", "", *verdict_lines(audit)]


def _details(audit: AuditResult) -> list[str]:
    lines = []
    worst = audit.groups[0] if audit.groups else None
    if worst and worst.leak:
        lines.append(f"Worst group: {worst.label}, AUC {wording.auc(worst.leak.area)}")
    lines.append("Controls held." if audit.controls_held else "Controls did not hold.")
    return [*lines, f"On unseen rows: {wording.utility(audit.utility)}"]


def _sweep(sweep: SweepResult) -> list[str]:
    rows: list[Line] = []
    for setting in sweep.settings:
        name, value = setting.utility.headline
        rows.append(
            {
                "Setting": setting.label,
                wording.UTILITY[name]: value,
                **leak_cells(setting.strongest[sweep.access]),
                "Pareto front": "*" if setting.pareto else "",
            }
        )
    lines = ["", f"Leakage at {sweep.access} access:", "", *as_table(rows), ""]
    lines += [wording.recommendation(sweep.recommended), wording.NO_VERDICT]
    if sweep.recommended.command:
        lines.append(f"Apply it with: {sweep.recommended.command}")
    return lines


def _probe(probe: ProbeResult) -> list[str]:
    lines = ["", *probe.findings]
    for title, records in probe.tables.items():
        lines += ["", f"{title}:", *as_table(records)]
    return lines
