"""Utility against leakage over a grid of defenses, all on the same splits."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import joblib

from tabaudit import __version__
from tabaudit.arrays import Json
from tabaudit.data.table import Table
from tabaudit.defenses import KAnonymousContext
from tabaudit.defenses.registry import settings_of
from tabaudit.errors import AuditError
from tabaudit.workflows.audit import Settings, prepare, run_audit, validate
from tabaudit.workflows.choosing import pareto, recommended
from tabaudit.workflows.report import Report, describe_data, envelope
from tabaudit.workflows.runner import Runner
from tabaudit.workflows.search import defended

NONE = "undefended"
ATTENTION_DEFENSES = ("keys", "gated-keys", "dropout")
DEFAULT_GRID: dict[str, dict[str, Sequence[Any]]] = {
    "k-anonymous": {"k": (5, 20), "share": (0.5, 1.0)},
    "keys": {"k": (5, 20)},
    "private": {"epsilon": (1.0, 4.0)},
}
KEPT = ("defense", "utility", "strongest", "verdict", "reasons")


def grid(
    defenses: Sequence[str], values: dict[str, Sequence[Any]], table: Table, attention: bool
) -> list[tuple[str, Json]]:
    names = list(defenses) or [
        "k-anonymous",
        *ATTENTION_DEFENSES * attention,
        *["hamp"] * (table.task == "classification"),
        "rounding",
        *["private"] * bool(values.get("epsilon")),
    ]
    known = {setting for name in names if name != NONE for setting in settings_of(name)}
    if unused := sorted(set(values) - known):
        raise AuditError(f"None of these defenses has the setting --{unused[0]}.")
    points: list[tuple[str, Json]] = [(NONE, {})]
    for name in dict.fromkeys(name for name in names if name != NONE):
        axes = DEFAULT_GRID.get(name, {}) | {
            k: v for k, v in values.items() if v and k in settings_of(name)
        }
        points += [(name, dict(zip(axes, point, strict=True))) for point in product(*axes.values())]
        if name == KAnonymousContext.name and not any(values.values()):
            points += [(name, {"k": 10, "redraw": size, "columns": 16}) for size in (50, 250)]
    return [point for index, point in enumerate(points) if point not in points[:index]]


def label(name: str, settings: Json) -> str:
    return " ".join(
        [name, *(f"{key}={value}" for key, value in settings.items() if key != "schema")]
    )


def run_sweep(
    model: Any,
    table: Table,
    defenses: Sequence[str],
    values: dict[str, Sequence[Any]],
    settings: Settings,
    runner: Runner,
) -> Report:
    plain, described = prepare(model)
    size, access = validate(
        plain,
        table,
        replace(settings, access=settings.access if settings.access != "context" else None),
    )
    settings = replace(settings, access=settings.access or access)
    points = grid(defenses, values, table, plain.shows_attention)
    subjects = [plain] + [prepare(defended(model, *point))[0] for point in points[1:]]
    named, audits = {}, {}
    for number, ((name, chosen), subject) in enumerate(zip(points, subjects, strict=True)):
        if settings.access in subject.levels:
            step = replace(settings, label=f"Setting {number + 1} of {len(points)}")
            key = joblib.hash((__version__, subject.key, table.digest, table.by, settings))
            audits[key] = partial(_figures, subject, described, table, step)
            shown = {k: v for k, v in chosen.items() if k != "schema"}
            named[key] = {"label": label(name, chosen), "name": name, "settings": shown}
    found = runner.run_audits("Settings", audits)
    results = [point | figures for point, figures in zip(named.values(), found, strict=True)]
    assert settings.access is not None
    front = pareto(results, settings.access)
    return Report(
        envelope("sweep", described, describe_data(table), settings.seed)
        | {
            "context_size": size,
            "access": settings.access,
            "limits": vars(settings.limits),
            "settings": [result | {"pareto": result in front} for result in results],
            "recommended": recommended(results, settings.access, settings.limits),
            "notes": list(table.notes),
        }
    )


def _figures(subject: Any, model: Json, table: Table, settings: Settings, runner: Runner) -> Json:
    summary = run_audit(subject, model, table, settings, runner).summary
    return {key: summary[key] for key in KEPT}
