"""From options to a table, a model and settings."""

import json
import shlex
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import pandas as pd

from tabaudit.arrays import Json
from tabaudit.cli.options import DEFENSE_SETTINGS
from tabaudit.data.cells import Spelling
from tabaudit.data.encoding import is_quantity
from tabaudit.data.files import Layout, read_table
from tabaudit.data.roles import Roles, make_table
from tabaudit.data.table import Table
from tabaudit.errors import without_quoting_data
from tabaudit.stats.verdict import Limits

UNNAMED_MODEL = "No model was named. Name the one that you will deploy with --model."
# What a follow-up command must repeat to read the same table and load the same model.
REPEATED = (
    "data",
    "model",
    "target",
    "task",
    "drop",
    "id",
    "group",
    "by",
    "holdout",
    "estimators",
    "skip_lines",
    "separator",
    "encoding",
    "sheet",
    "decimal",
    "missing",
    "text",
)
SWITCHES = {"header": ("--no-header", "--header"), "day_first": ("--month-first", "--day-first")}


def given(kind: Any, options: Any) -> Json:
    """The options that were set, among the fields of a dataclass."""
    values = {field.name: getattr(options, field.name, None) for field in fields(kind)}
    return {name: value for name, value in values.items() if value is not None}


def _text_columns(frame: pd.DataFrame) -> tuple[str, ...]:
    return tuple(str(name) for name, column in frame.items() if not is_quantity(column))


def table(options: Any) -> Table:
    layout, spelling = Layout(**given(Layout, options)), Spelling(**given(Spelling, options))
    # Columns that never reach the model stay as typed: an id keeps its leading zeros.
    unused = {*options.drop, options.id, options.group} - {None, *getattr(options, "by", ())}
    spelling = replace(spelling, text=(*spelling.text, *unused))
    frame, holdout = read_table(options.data, layout, spelling), None
    if options.holdout:
        holdout = read_table(options.holdout, layout, replace(spelling, text=_text_columns(frame)))
    return make_table(frame, Roles(**given(Roles, options)), holdout).sample(
        options.rows, options.seed
    )


def context_rows(path: Path, like: Table) -> pd.DataFrame:
    text = _text_columns(like.X.assign(**{like.target: like.y}))
    return read_table(path, Layout(header=True), Spelling(text=text))


def model(options: Any, task: str) -> tuple[Any, tuple[str, ...]]:
    """The estimator, and the doubt that comes with a model that the user did not name."""
    from tabaudit.models.registry import default_model_name, load_model

    name = options.model or default_model_name(task)
    estimator = load_model(name, task, estimators=options.estimators, device=options.device)
    return estimator, () if options.model else (UNNAMED_MODEL,)


def limits(options: Any) -> Limits:
    return Limits(**given(Limits, options))


def defense_settings(options: Any) -> Json:
    settings = {name: getattr(options, name) for name in DEFENSE_SETTINGS}
    if options.schema:
        with without_quoting_data(f"{options.schema} can't be read", "It must be a JSON object."):
            settings["schema"] = dict(json.loads(options.schema.read_bytes()))
    return {name: value for name, value in settings.items() if value not in (None, [])}


def command(name: str, options: Any, **more: Any) -> str:
    words = ["tabaudit", name]
    for option, value in ({key: getattr(options, key) for key in REPEATED} | more).items():
        for item in value if isinstance(value, tuple) else [] if value is None else [value]:
            words += [f"--{option.replace('_', '-')}", str(item)]
    words += [
        flags[on] for key, flags in SWITCHES.items() if (on := getattr(options, key)) is not None
    ]
    return shlex.join(words)
