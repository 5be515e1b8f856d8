"""The result of `defend` as lines of text. The page shows the same sentences and tables."""

from collections.abc import Sequence

from tabaudit.reporting import wording
from tabaudit.reporting.text import as_table, leak_cells, verdict_lines
from tabaudit.results.base import Interval
from tabaudit.results.defend import DefendResult, GroupCost, Losses
from tabaudit.results.probes import Line

MOST_NAMES = 8
GROUP_FIGURES = {"recall": "Recall", "accuracy": "Accuracy", "mae": "Mean absolute error"}


def defend_lines(result: DefendResult) -> list[str]:
    lines = ["", *what_was_done(result), "", *as_table(costs(result)), ""]
    if groups := costs_by_group(result):
        lines += [*as_table(groups), ""]
    if lost := what_was_lost(result):
        lines += [*lost, ""]
    lines += [*as_table(_leaks(result)), ""]
    if result.before.cut_short:
        lines += ["The figures before are lower bounds: that audit stopped at a certain fail.", ""]
    lines += verdict_lines(result.after)
    if result.advice:
        lines += ["What you can change:", *(f"  - {advice}" for advice in result.advice)]
    return lines


def what_was_done(result: DefendResult) -> list[str]:
    what = "Defense" if result.verdict == "pass" else "The defense that came closest"
    details = result.defense.details
    lines = [f"{what}: {result.defense.explanation or wording.defense(result.defense)}"]
    written, real = details.get("rows_written"), details.get("rows_left_as_they_were")
    if isinstance(written, int) and real:
        lines.append(f"Of the context's {written:,} rows, {real:,} are real. Don't pass it on.")
    elif isinstance(written, int):
        lines.append(f"The context has {written:,} rows. All are made up, and none is a person.")
    return lines


def what_was_lost(result: DefendResult) -> list[str]:
    lost = result.losses or _losses_of_an_earlier_release(result)
    lines = []
    if lost.ignored_columns:
        lines.append(
            f"The model will ignore {len(lost.ignored_columns)} of {result.data.columns} columns, "
            f"which hold one value: {_some(lost.ignored_columns)}."
        )
    if lost.classes:
        unnamed = lost.classes - len(lost.named_classes)
        names = (
            [*lost.named_classes, f"{unnamed} that few people hold"]
            if unnamed
            else lost.named_classes
        )
        lines.append(f"Lost classes, which the model never predicts: {_some(names)}.")
    if lost.categories:
        counts = [f"{c.column}: {c.count} ({c.share:.1%} of rows)" for c in lost.categories]
        lines.append(f"Lost categories, which the model treats as unknown: {_some(counts, '; ')}.")
    return lines


def costs(result: DefendResult) -> list[Line]:
    lines: list[Line] = []
    for name, change in result.utility_change.figures.items():
        cost = result.costs.get(name)
        after = result.after.utility.figures[name]
        lines.append(
            {
                "On unseen rows": wording.UTILITY[name],
                "Real rows": result.before.utility.figures[name],
                "Defended": _with_interval(after, cost.after_interval if cost else None),
                "Change": _with_interval(change, cost.change_interval if cost else None, sign="+"),
            }
        )
    return lines


def costs_by_group(result: DefendResult) -> list[Line]:
    return [_group_line(group) for group in result.costs_by_group]


def _group_line(group: GroupCost) -> Line:
    after = "too few people"
    if group.after is not None:
        after = _with_interval(group.after, group.after_interval)
    return {
        "Group": f"{group.column} = {group.group}",
        "People": group.people,
        "Figure": GROUP_FIGURES[group.figure],
        "Real rows": group.before,
        "Defended": after,
    }


def _leaks(result: DefendResult) -> list[Line]:
    return [
        {"Access": level, "When": when, **leak_cells(audit.strongest[level])}
        for level in result.after.strongest
        for when, audit in (("before", result.before), ("after", result.after))
        if level in audit.strongest
    ]


def _losses_of_an_earlier_release(result: DefendResult) -> Losses:
    constant = result.defense.details.get("constant_columns")
    names = tuple(map(str, constant)) if isinstance(constant, list) else ()
    return Losses(ignored_columns=names, classes=0, named_classes=(), categories=())


def _with_interval(value: float, interval: Interval | None, sign: str = "") -> str:
    # A mean error has the target's own scale, which may be far from 1.
    style = f"{sign},.0f" if abs(value) >= 100 else f"{sign}.3f"
    if interval is None:
        return f"{value:{style}}"
    return f"{value:{style}} ({interval[0]:{style}} to {interval[1]:{style}})"


def _some(names: Sequence[str], between: str = ", ") -> str:
    rest = len(names) - MOST_NAMES
    shown = between.join(names[:MOST_NAMES])
    return f"{shown} and {rest} more (see report.json)" if rest > 0 else shown
