"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

FILE = click.Path(path_type=Path)
Decorator = Callable[[Any], Any]


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def several(name: str, kind: Any, text: str) -> Decorator:
    """An option that may be repeated, or given a list with commas."""

    def split(
        context: click.Context, option: click.Parameter, values: tuple[str, ...]
    ) -> list[Any]:
        return [
            kind.convert(part.strip(), option, context)
            for value in values
            for part in value.split(",")
        ]

    return click.option(
        name, multiple=True, metavar=f"{kind.name.upper()},...", callback=split, help=text
    )


COUNT = click.IntRange(min=1)
table = _together(
    click.option("--data", type=FILE, required=True, help="CSV, TSV, Parquet or Excel file."),
    click.option(
        "--target", metavar="COL", help="Name, or position from 0. Default: the last column."
    ),
    click.option(
        "--task",
        type=click.Choice(["classification", "regression"]),
        help="Default: guessed from the target.",
    ),
    click.option("--drop", metavar="COL", multiple=True, help="Leave a column out. Repeatable."),
    click.option("--id", metavar="COL", help="Labels rows.csv; never reaches the model."),
    click.option("--group", metavar="COL", help="Names the person behind each row."),
    click.option("--rows", type=COUNT, help="Use a random sample of this many rows."),
    click.option("--holdout", type=FILE, help="Rows of the same kind that are not in the context."),
)
reading = _together(
    click.option(
        "--header/--no-header", default=None, help="Whether the first line names the columns."
    ),
    click.option("--skip-lines", type=click.IntRange(min=0), help="Lines above the table."),
    click.option("--separator", help="Between fields."),
    click.option("--encoding", help="Default: UTF-8, UTF-16 or Windows-1252."),
    click.option("--sheet", help="Of an Excel file."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--day-first/--month-first", default=None, help="How dates are written."),
    click.option(
        "--missing", metavar="TEXT", multiple=True, help="Another mark for a missing value."
    ),
    click.option("--text", metavar="COL", multiple=True, help="Keep a column as text."),
)
output = _together(
    click.option("--seed", type=click.IntRange(0, 2**31), default=0, show_default=True),
    click.option("--out", type=FILE, help="Folder for the report. Default: a new one in audits/."),
    click.option("--json", is_flag=True, help="Print the report as JSON, and nothing else."),
    click.option("--no-track", is_flag=True, help="Don't log to MLflow."),
)
workers = _together(
    click.option("--jobs", type=COUNT, default=1, help="Worker processes."),
    click.option(
        "--scheduler", metavar="ADDRESS", help="A Dask scheduler. Rows travel to its workers."
    ),
)
limits = _together(
    click.option(
        "--access",
        type=click.Choice(["probabilities", "attention", "context"]),
        help="What the attacker sees.",
    ),
    click.option(
        "--max-auc", type=float, help="Limit on the attack's AUC. The gate's default: 0.60."
    ),
    click.option(
        "--max-tpr",
        type=float,
        help="Limit on the share found at 1% false alarms. The gate's default: 0.05.",
    ),
    click.option(
        "--min-accuracy", type=float, help="Fail below this accuracy (R² for regression)."
    ),
    click.option(
        "--by", metavar="COL", multiple=True, help="Also judge each group of this column."
    ),
)
DEFENSE_NAMES = (
    "k-anonymous, private, keys, gated-keys, dropout, hamp, rounding or private-attention."
)
DEFENSE_SETTINGS: dict[str, tuple[Any, str]] = {
    "k": (click.INT, "The fewest rows behind an aggregate or a key."),
    "share": (click.FLOAT, "k-anonymous: the riskiest share to aggregate."),
    "redraw": (COUNT, "k-anonymous: draw rows from groups of this size."),
    "columns": (COUNT, "k-anonymous: how many columns vary."),
    "alpha": (click.FLOAT, "keys: the share of each key to keep."),
    "quantile": (click.FloatRange(0, 1), "gated-keys: the threshold among members' scores."),
    "rate": (click.FLOAT, "dropout: the share of weights to drop."),
    "decimals": (click.IntRange(min=0), "rounding: places to keep."),
    "samples": (COUNT, "private-attention: Gaussian samples."),
    "epsilon": (click.FLOAT, "private: the privacy budget."),
    "delta": (click.FLOAT, "private: default 1e-6."),
}
schema = click.option(
    "--schema", type=FILE, help="private: JSON with public bounds and categories."
)
defense = _together(
    click.option("--defense", metavar="NAME", help=DEFENSE_NAMES),
    *(
        click.option(f"--{name}", type=kind, help=text)
        for name, (kind, text) in DEFENSE_SETTINGS.items()
    ),
    schema,
)
defense_grid = _together(
    several("--defense", click.STRING, DEFENSE_NAMES),
    *(several(f"--{name}", kind, text) for name, (kind, text) in DEFENSE_SETTINGS.items()),
    schema,
)
sizes = several("--context-size", click.INT, "Rows in each context.")
baseline = click.option("--baseline", type=FILE, help="An earlier report.json to compare with.")
audit = _together(sizes, limits, baseline, defense, output, workers, reading)


def model(required: bool) -> Decorator:
    return _together(
        click.option(
            "--model",
            required=required,
            metavar="NAME|PATH",
            help="See `tabaudit models`. Also package.module:factory.",
        ),
        click.option("--estimators", type=COUNT, help="Ensemble size. Default: the library's."),
        click.option("--device", default="auto", help="auto, cpu, cuda or mps."),
    )
