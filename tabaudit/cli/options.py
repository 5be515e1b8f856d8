"""Options that several commands share. Their names are those of the requests' fields."""

from pathlib import Path

import click

from tabaudit.access import DEFAULT_TOP_K, LEVELS

FILE = click.Path(path_type=Path)
TASK = click.Choice(["classification", "regression"])
COUNT = click.IntRange(min=1)


def option(flags: str, help: str | None = None, **settings: object) -> click.Option:
    return click.Option(flags.split(), help=help, **settings)  # type: ignore[arg-type]


def columns(flag: str, help: str) -> click.Option:
    return option(flag, f"{help} Repeatable.", metavar="COL", multiple=True)


def several(flags: str, kind: "click.ParamType[object]", help: str) -> click.Option:
    """An option that may be repeated, or given a list with commas."""

    def split(context: click.Context, own: click.Option, values: tuple[str, ...]) -> list[object]:
        parts = [part.strip() for value in values for part in value.split(",")]
        return [kind.convert(part, own, context) for part in parts]

    return option(flags, help, multiple=True, metavar=f"{kind.name.upper()},...", callback=split)


def model(required: bool) -> list[click.Option]:
    named = "See `tabaudit models`. Also package.module:factory."
    return [
        option("--model", named, required=required, metavar="NAME|PATH"),
        option("--estimators", "Ensemble size. Default: the library's.", type=COUNT),
        option("--device", "auto, cpu, cuda or mps.", default="auto"),
    ]


TABLE = [
    option("--data", "CSV, Excel, Parquet, Stata, SPSS, SAS and more.", type=FILE, required=True),
    option("--target", "Name, or position from 0. Default: the last column.", metavar="COL"),
    option(
        "--task",
        "Default: guessed from the target.",
        type=TASK,
    ),
    columns("--drop", "Leave a column out."),
    option("--id", "Labels rows.csv; never reaches the model.", metavar="COL"),
    option("--group", "Names the person behind each row.", metavar="COL"),
    option("--independent-rows", "Each row is a different person.", is_flag=True),
    option("--rows", "Use a random sample of this many rows.", type=COUNT),
    option("--holdout", "Rows of the same kind that are not in the context.", type=FILE),
]
READING = [
    option("--header/--no-header", "Whether the first line names the columns.", default=None),
    option("--skip-lines", "Lines above the table.", type=click.IntRange(min=0)),
    option("--separator", "Between fields."),
    option("--encoding", "Default: UTF-8, UTF-16 or Windows-1252."),
    option("--sheet", "Of an Excel file."),
    option("--decimal", "The decimal mark.", type=click.Choice([".", ","])),
    option("--day-first/--month-first", "How dates are written.", default=None),
    option("--missing", "Another mark for a missing value.", metavar="TEXT", multiple=True),
    columns("--number", "Read a column's leading zeros as padding."),
    columns("--text", "Keep a column as text."),
]
JSON = option("--json", "Print JSON, and nothing else.", is_flag=True)
OUTPUT = [
    option(
        "--seed", "Fixes the splits and the attacks. Default: 0.", type=click.IntRange(0, 2**31)
    ),
    option("--out", "Folder for the report. Default: a new one in audits/.", type=FILE),
    JSON,
    option("--no-track", "Don't log to MLflow.", is_flag=True),
]
GAME = [
    option("--access", "What the attacker sees.", type=click.Choice(LEVELS)),
    option("--top-k", f"The rows that `neighbors` shows. Default: {DEFAULT_TOP_K}.", type=COUNT),
    option(
        "--max-auc",
        "Limit on the attack's AUC. Default: 0.60, and in `defend` 0.55 below `context`.",
        type=float,
    ),
    option(
        "--max-tpr",
        "Limit on the share found at 1% false alarms. Default: 0.05, and in `defend` 0.03 below "
        "`context`.",
        type=float,
    ),
    option("--min-accuracy", "Fail below this accuracy (R² for regression).", type=float),
    columns("--by", "Also judge each group of this column."),
    option("--jobs", "Worker processes. Default: up to 4 for a long run on a CPU.", type=COUNT),
    option("--scheduler", "A Dask scheduler. Rows travel to its workers.", metavar="ADDRESS"),
    option(
        "--allow-upload",
        "Let rows go to a hosted model, or to another machine without TLS.",
        is_flag=True,
    ),
]
VERDICT = [
    *GAME,
    columns("--sensitive", "A column to infer. Default: the target and a few others."),
    option("--max-advantage", "One limit for all threats beyond membership.", type=float),
    option("--prior", "The share of members among those asked about. Default: 0.01.", type=float),
]
AUDIT = [
    several("--context-size context_sizes", click.INT, "Rows in each context."),
    option("--baseline", "An earlier report.json to compare with.", type=FILE),
]
