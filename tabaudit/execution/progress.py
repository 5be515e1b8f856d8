"""One count of jobs for a whole command: a bar on a terminal, and one estimate if it is long."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from statistics import median

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

LONG_SECONDS = 60
# The first two fits also carry the threats beyond membership, so they say little about the rest.
UNUSUAL_JOBS, JOBS_FOR_AN_ESTIMATE = 2, 4


@dataclass
class Meter:
    expected: int = 0
    """About how many jobs the command takes in all."""
    quiet: bool = False
    done: int = 0
    _seconds: list[float] = field(default_factory=list)

    @property
    def seconds_left(self) -> float | None:
        usual = self._seconds[UNUSUAL_JOBS:] or self._seconds
        if not usual:
            return None
        # Workers finish in bursts, so pairs are timed.
        pairs = [
            sum(usual[at : at + 2]) / len(usual[at : at + 2]) for at in range(0, len(usual), 2)
        ]
        return median(pairs) * max(0, self.expected - self.done)

    @property
    def is_long(self) -> bool:
        return (self.seconds_left or 0) > LONG_SECONDS

    def say(self, text: str) -> None:
        self._console().print(text, markup=False, highlight=False, soft_wrap=True)

    @contextmanager
    def stage(self, label: str, jobs: int, kept: int) -> Iterator[Callable[[], None]]:
        """Yields the function to call after each job. Each stage goes on with the same bar."""
        if kept:
            self.say(f"{label}: {kept} of {jobs} jobs are kept from an earlier run.")
        self.expected = max(self.expected, self.done + jobs)
        self.done += kept
        console, last = self._console(), time.monotonic()
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[left]}"),
        )
        # A notebook asks for colors too, but would keep every frame of the bar.
        live = console.file.isatty() and not self.quiet
        with Progress(*columns, console=console, transient=True, disable=not live) as bar:
            task = bar.add_task(label, total=self.expected, completed=self.done, left=self._left())

            def advance() -> None:
                nonlocal last
                self._seconds.append(time.monotonic() - last)
                self.done, last = self.done + 1, time.monotonic()
                bar.update(task, completed=self.done, left=self._left())
                if len(self._seconds) == JOBS_FOR_AN_ESTIMATE and self.is_long and not live:
                    self.say(f"Up to about {self.expected} fits in all, {self._left()}.")

            yield advance

    def _left(self) -> str:
        seconds = self.seconds_left
        if seconds is None or len(self._seconds) < JOBS_FOR_AN_ESTIMATE:
            return ""
        return f"about {seconds / 60:.0f} min left" if self.is_long else f"{seconds:.0f} s left"

    def _console(self) -> Console:
        return Console(stderr=True, force_jupyter=False, quiet=self.quiet)
