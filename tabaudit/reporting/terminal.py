"""A report as a few lines of plain text."""

import re
from collections.abc import Sequence

import pandas as pd

from tabaudit.arrays import Json
from tabaudit.reporting import wording
from tabaudit.stats.utility import headline


def printable(text: str) -> str:
    """Control characters in a column name or label must not steer the terminal."""
    return re.sub(
        r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda c: ascii(c[0])[1:-1], text
    )


def as_text(summary: Json) -> str:
    data = summary["data"]
    size = f", contexts of {summary['context_size']:,}" if "context_size" in summary else ""
    lines = [
        f"Model: {wording.model(summary)}",
        f"Data: {data['rows']:,} rows{size}, target {data['target']!r} ({data['task']})",
    ]
    lines += {"audit": _audit, "defend": _defend, "sweep": _sweep}.get(summary["kind"], _probe)(
        summary
    )
    lines += [f"Note: {note}" for note in wording.notes(summary.get("after", summary))]
    return "\n".join(map(printable, lines))


def as_table(records: Sequence[Json]) -> list[str]:
    frame = pd.DataFrame(records, dtype=object).map(wording.number).map(printable)
    rows = [list(frame.columns), *frame.to_numpy().tolist()]
    widths = [max(len(row[i]) for row in rows) for i in range(frame.shape[1])]
    return ["", *("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), ""]


def _leak(figures: Json) -> Json:
    return {"Found per 1,000": wording.per_thousand(figures), "AUC": wording.auc(figures)}


def _utility(utility: Json) -> str:
    return ", ".join(
        f"{wording.UTILITY[name]} {wording.number(value)}" for name, value in utility.items()
    )


def _verdict(audit: Json) -> list[str]:
    return [
        f"Verdict: {audit['verdict'].upper()} at {audit['access']} access. "
        f"{wording.VERDICTS[audit['verdict']]}.",
        *(f"  - {reason}" for reason in audit["reasons"]),
        f"Next: {wording.next_step(audit)}",
    ]


def _audit(audit: Json) -> list[str]:
    lines = [f"Defense: {wording.defense(audit['defense'])}"] if audit["defense"] else []
    rows = [{"Access": level} | _leak(figures) for level, figures in audit["strongest"].items()]
    rows += [
        {"Access": "attention, AMIA alone"} | _leak(audit["attacks"][n])
        for n in ("amia",)
        if n in audit["attacks"]
    ]
    lines += ["", wording.finding(audit), *as_table(rows)]
    if sizes := audit.get("by_context_size"):
        lines += as_table(
            [{"Context": s["context_size"]} | _leak(s["strongest"][audit["access"]]) for s in sizes]
        )[1:]
    if audit["groups"] and (worst := audit["groups"][0])["judged"]:
        lines.append(f"Worst group: {worst['column']} = {worst['group']}, AUC {wording.auc(worst)}")
    held = all(control["held"] for control in audit["controls"].values())
    epsilon = (
        f" Epsilon is at least {bound:.2f}." if (bound := audit["epsilon"]["lower_bound"]) else ""
    )
    lines.append(f"Controls {'held' if held else 'did not hold'}.{epsilon}")
    lines.append(f"On unseen rows: {_utility(audit['utility'])}")
    if baseline := audit.get("baseline"):
        lines += as_table(baseline)
    what = "Deploy" if audit["verdict"] == "pass" else "Audited"
    return [*lines, f"{what} as: {audit['model']['constructor']}", "", *_verdict(audit)]


def _defend(summary: Json) -> list[str]:
    before, after = summary["before"], summary["after"]
    rows = [
        {"Access": level, "When": when} | _leak(audit["strongest"][level])
        for level in after["strongest"]
        for when, audit in (("before", before), ("after", after))
        if level in audit["strongest"]
    ]
    costs = [
        {
            "On unseen rows": wording.UTILITY[name],
            "Before": before["utility"][name],
            "After": after["utility"][name],
            "Change": f"{change:+.3f}",
        }
        for name, change in summary["utility_change"].items()
    ]
    what = "Defense" if after["verdict"] == "pass" else "The defense that came closest"
    lines = [
        f"{what}: {wording.defense(summary['defense'])}",
        *as_table(rows),
        *as_table(costs)[1:],
    ]
    if constant := summary["defense"].get("constant_columns"):
        lines.append(
            f"{len(constant)} of {summary['data']['columns']} columns hold one typical value; "
            "report.json names them."
        )
    return [*lines, *_verdict(after)]


def _sweep(summary: Json) -> list[str]:
    rows = [
        {
            "Setting": s["label"],
            wording.UTILITY[headline(s["utility"])[0]]: headline(s["utility"])[1],
        }
        | _leak(s["strongest"][summary["access"]])
        | {"Pareto front": "*" * s["pareto"]}
        for s in summary["settings"]
    ]
    best = summary["recommended"]
    what = "Recommended" if best["within_limits"] else "No setting keeps the limits. Least leaky"
    command = [f"Apply it with: {best['command']}"] if "command" in best else []
    return [
        "",
        f"Leakage at {summary['access']} access:",
        *as_table(rows),
        f"{what}: {best['label']}",
        wording.NO_VERDICT,
        *command,
    ]


def _probe(summary: Json) -> list[str]:
    lines = ["", *summary["findings"]]
    for title, records in summary["tables"].items():
        lines += ["", f"{title}:", *as_table(records)[1:-1]]
    return lines
