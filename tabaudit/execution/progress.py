"""A bar on a terminal; elsewhere, one line if the wait will be long."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

ANNOUNCE_AFTER_SECONDS = 60


@contextmanager
def progress(label: str, total: int, done: int, quiet: bool) -> Iterator[Callable[[], None]]:
    console, started = Console(stderr=True, force_jupyter=False, quiet=quiet), time.monotonic()
    if done:
        console.print(f"{label}: {done} of {total} jobs are kept from an earlier run.")
    live = console.is_terminal and not quiet
    columns = (label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), "left")
    with Progress(
        *columns, console=console, transient=True, disable=not live, speed_estimate_period=3600
    ) as bar:
        task = bar.add_task(label, total=total, completed=done)

        def advance() -> None:
            bar.advance(task)
            if not live and bar.tasks[0].completed == done + 2:
                left = (time.monotonic() - started) / 2 * (total - done - 2)
                if left > ANNOUNCE_AFTER_SECONDS:
                    console.print(f"{label}: {total} jobs, about {left / 60:.0f} min left.")

        yield advance
