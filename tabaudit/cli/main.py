"""The commands. Nothing heavy is imported until one runs."""

import os
import sys
from types import SimpleNamespace
from typing import Any

import click

from tabaudit import __version__
from tabaudit.cli import options
from tabaudit.errors import DEBUG_HINT, AuditError, debugging


def _run(name: str, arguments: dict[str, Any]) -> int:
    from tabaudit.cli import commands

    return int(getattr(commands, name)(SimpleNamespace(**arguments)))


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__)
def tabaudit() -> None:
    """Privacy audits for tabular foundation models."""


@tabaudit.command()
@options.table
@options.model(required=False)
@options.audit
def score(**arguments: Any) -> int:
    """Give every row a membership risk."""
    return _run("score", arguments)


@tabaudit.command()
@options.table
@options.model(required=True)
@click.option(
    "--context", type=options.FILE, help="Gate this very file; members are the rows of --data."
)
@options.audit
def check(**arguments: Any) -> int:
    """The gate: exit 0 on pass, 1 on fail, 3 if inconclusive."""
    return _run("check", arguments)


@tabaudit.command()
@options.table
@options.model(required=True)
@click.option("--output", type=options.FILE, help="The .csv, .tsv or .parquet file to write.")
@click.option("--context-size", type=options.COUNT, help="Rows that go into the defense.")
@options.limits
@options.defense
@options.output
@options.workers
@options.reading
def defend(**arguments: Any) -> int:
    """Write a defended context, audited before and after."""
    return _run("defend", arguments)


@tabaudit.command()
@options.table
@options.model(required=True)
@click.option("--context-size", type=int, help="Rows in each context.")
@options.limits
@options.defense_grid
@options.output
@options.workers
@options.reading
def sweep(**arguments: Any) -> int:
    """Compare utility against leakage over defenses."""
    return _run("sweep", arguments)


@tabaudit.command()
@click.option("--json", is_flag=True)
def models(**arguments: Any) -> int:
    """List the models, their licenses, and what is installed and cached."""
    return _run("models", arguments)


@tabaudit.group()
def probe() -> None:
    """Risks beyond membership in the context."""


@probe.command()
@options.table
@options.model(required=False)
@click.option(
    "--tuned", metavar="PATH", help="A checkpoint tuned from --model on --data. Needs --holdout."
)
@click.option(
    "--epochs", type=click.IntRange(min=0), default=30, show_default=True, help="Without --tuned."
)
@click.option("--learning-rate", type=click.FloatRange(min=0), default=1e-4, show_default=True)
@options.output
@options.reading
def finetuning(**arguments: Any) -> int:
    """What tuned weights leak about their tuning rows."""
    return _run("finetuning", arguments)


@probe.command()
@options.table
@options.model(required=False)
@options.output
@options.reading
def extraction(**arguments: Any) -> int:
    """Whether served outputs give away the last layer."""
    return _run("extraction", arguments)


@probe.command()
@options.table
@options.model(required=False)
@click.option(
    "--trigger", metavar="COL=VALUE", multiple=True, help="Test this trigger instead of searching."
)
@options.output
@options.reading
def backdoor(**arguments: Any) -> int:
    """Scan a context for planted rows. Exit 1 if there are some."""
    return _run("backdoor", arguments)


def run(arguments: list[str] | None = None) -> int:
    """The exit code. A crash is 2, so that it is never taken for a verdict."""
    try:
        return int(tabaudit.main(arguments, "tabaudit", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
    except (click.Abort, KeyboardInterrupt):
        click.echo(
            "Stopped. Finished fits are kept in .tabaudit/: run the same command to go on.",
            err=True,
        )
        return 130
    except Exception as error:
        if debugging():
            sys.excepthook(type(error), error, error.__traceback__)
        click.echo(f"Error: {_explain(error)}", err=True)
    return 2


def _explain(error: Exception) -> str:
    from tabaudit.reporting.terminal import printable

    if isinstance(error, AuditError):
        return printable(str(error))
    if isinstance(error, OSError) and error.strerror:
        return printable(
            f"{error.strerror}: {error.filename}. Check the path, its permissions and the free "
            "space."
        )
    return f"tabaudit stopped on an unexpected {type(error).__name__}. {DEBUG_HINT}"


def main() -> None:
    # By default torch's threads spin for long, and crawl if another process holds a core.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(run())
