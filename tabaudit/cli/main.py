"""The commands. Nothing heavy is imported until one runs."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper

import click

from tabaudit.cli import options
from tabaudit.cli.defense_options import DefenseCommand, GridCommand
from tabaudit.cli.options import COUNT, FILE, option
from tabaudit.errors import DEBUG_HINT, AuditError, debugging
from tabaudit.version import __version__

ERROR, INTERRUPTED = 2, 130


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__)
def tabaudit() -> None:
    """Privacy audits for tabular foundation models."""


@tabaudit.group()
def probe() -> None:
    """Risks that an audit of the context does not cover."""


def _add(
    group: click.Group,
    name: str,
    help: str,
    params: Sequence[click.Parameter],
    kind: type[click.Command] = click.Command,
) -> None:
    """The command runs the function of its name in `commands`."""

    def call(**arguments: object) -> int:
        return int(getattr(import_module("tabaudit.cli.commands"), name)(arguments))

    group.add_command(kind(name, help=help, params=list(params), callback=call))


def _on_a_table(*own: click.Option, needs_model: bool) -> list[click.Option]:
    return [*options.TABLE, *options.model(needs_model), *own, *options.OUTPUT, *options.READING]


_add(
    tabaudit,
    "score",
    "Give every row a membership risk.",
    _on_a_table(*options.AUDIT, *options.VERDICT, needs_model=False),
    DefenseCommand,
)
_add(
    tabaudit,
    "check",
    "The gate: exit 0 on pass, 1 on fail, 3 if inconclusive.",
    _on_a_table(
        option("--context", "Gate this very file; members are the rows of --data.", type=FILE),
        option("--thorough", "Go on after a certain fail.", is_flag=True),
        *options.AUDIT,
        *options.VERDICT,
        needs_model=True,
    ),
    DefenseCommand,
)
_add(
    tabaudit,
    "defend",
    "Write a defended context, audited before and after.",
    _on_a_table(
        option("--output", "The .csv, .tsv or .parquet file to write.", type=FILE),
        option("--context-size", "Rows that go into the defense.", type=COUNT),
        *options.VERDICT,
        needs_model=True,
    ),
    DefenseCommand,
)
_add(
    tabaudit,
    "sweep",
    "Compare utility against leakage over defenses.",
    _on_a_table(
        option("--context-size", "Rows in each context.", type=int), *options.GAME, needs_model=True
    ),
    GridCommand,
)
_add(
    tabaudit,
    "models",
    "List the models, their licenses, and what is installed and cached.",
    [options.JSON],
)
_add(
    tabaudit,
    "doctor",
    "Test the audit on your weights and device, without data. Exit 1 if it can't be trusted.",
    [
        *options.model(required=True),
        option("--task", "Default: classification.", type=options.TASK, default="classification"),
        options.JSON,
    ],
)
_add(
    tabaudit,
    "fingerprint",
    "Print a file's fingerprint, to compare with the one in a report.",
    [click.Argument(["file"], type=FILE)],
)
_add(
    probe,
    "finetuning",
    "What tuned weights leak about their tuning rows.",
    _on_a_table(
        option(
            "--tuned", "A checkpoint tuned from --model on --data. Needs --holdout.", metavar="PATH"
        ),
        option("--epochs", "Without --tuned. Default: 30.", type=click.IntRange(min=0)),
        option("--learning-rate", "Without --tuned. Default: 1e-4.", type=click.FloatRange(min=0)),
        needs_model=False,
    ),
)
_add(
    probe,
    "extraction",
    "Whether served outputs give away the last layer.",
    _on_a_table(needs_model=False),
)
_add(
    probe,
    "reconstruction",
    "How many context rows can be rebuilt from attention.",
    _on_a_table(
        option(
            "--context-size", "Default: 500, or half of the people.", type=click.IntRange(min=1)
        ),
        needs_model=False,
    ),
)
_add(
    probe,
    "backdoor",
    "Scan a context for planted rows. Exit 1 if there are some.",
    _on_a_table(
        option(
            "--trigger",
            "Test this trigger instead of searching.",
            metavar="COL=VALUE",
            multiple=True,
        ),
        needs_model=False,
    ),
)


def run(arguments: list[str] | None = None) -> int:
    """The exit code. A crash is an error, so that it is never taken for a verdict."""
    try:
        return int(tabaudit.main(arguments, "tabaudit", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
    except (click.Abort, KeyboardInterrupt):
        stopped = "Stopped. Finished fits are kept in .tabaudit/: run the same command to go on."
        click.echo(stopped, err=True)
        return INTERRUPTED
    except Exception as error:
        if debugging():
            sys.excepthook(type(error), error, error.__traceback__)
        click.echo(f"Error: {_explain(error)}", err=True)
    return ERROR


def _explain(error: Exception) -> str:
    from tabaudit.reporting.text import printable

    if isinstance(error, AuditError):
        return printable(str(error))
    if isinstance(error, OSError) and error.strerror:
        mend = "Check the path, its permissions and the free space."
        return printable(f"{error.strerror}: {error.filename}. {mend}")
    return f"tabaudit stopped on an unexpected {type(error).__name__}. {DEBUG_HINT}"


def main() -> None:
    # By default torch's threads spin for long, and crawl if another process holds a core.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    # Worker processes would otherwise import any Python file that lies in the current folder.
    os.environ["PYTHONSAFEPATH"] = "1"
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    sys.exit(run())
