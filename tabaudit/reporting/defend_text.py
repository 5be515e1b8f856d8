"""The result of `defend` as lines of text."""

from tabaudit.reporting import wording
from tabaudit.reporting.text import as_table, leak_cells, verdict_lines
from tabaudit.results.defend import DefendResult
from tabaudit.results.probes import Line


def defend_lines(result: DefendResult) -> list[str]:
    what = "Defense" if result.verdict == "pass" else "The defense that came closest"
    lines = [f"{what}: {wording.defense(result.defense)}", ""]
    lines += [*as_table(_leaks(result)), "", *as_table(_costs(result)), ""]
    constant = result.defense.details.get("constant_columns")
    if isinstance(constant, list) and constant:
        lines.append(
            f"{len(constant)} of {result.data.columns} columns hold one typical value; "
            "report.json names them."
        )
    return [*lines, *verdict_lines(result.after)]


def _leaks(result: DefendResult) -> list[Line]:
    return [
        {"Access": level, "When": when, **leak_cells(audit.strongest[level])}
        for level in result.after.strongest
        for when, audit in (("before", result.before), ("after", result.after))
        if level in audit.strongest
    ]


def _costs(result: DefendResult) -> list[Line]:
    return [
        {
            "On unseen rows": wording.UTILITY[name],
            "Before": result.before.utility.figures[name],
            "After": result.after.utility.figures[name],
            "Change": f"{change:+.3f}",
        }
        for name, change in result.utility_change.figures.items()
    ]
