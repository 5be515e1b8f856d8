"""One measure of work for a whole command: a bar on a terminal, and an estimate if it is long."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

LONG_SECONDS = 60
# A first job also loads libraries, so the pace is trusted only after this long.
SECONDS_FOR_A_PACE = 12
# The estimate is given anew only if the work grows by more than it promises to be good within.
TOLERANCE = 2
Advance = Callable[[float, float], None]
"""Takes a finished job's work and seconds."""


@dataclass
class Meter:
    """Work may be in any unit. Jobs that are cheap beside the rest may count as none."""

    quiet: bool = False
    expected: float = 0
    """About how much work the command takes in all."""
    done: float = 0
    _timed_work: float = 0
    _timed_seconds: float = 0
    _first_pace: float | None = None
    _announced: float = 0
    _resumes: bool = False

    @property
    def seconds_left(self) -> float | None:
        pace = self._first_pace
        if self._timed_work and self._timed_seconds >= SECONDS_FOR_A_PACE:
            pace = self._timed_seconds / self._timed_work
        return None if pace is None else pace * max(0, self.expected - self.done)

    @property
    def is_long(self) -> bool:
        return (self.seconds_left or 0) > LONG_SECONDS

    def start_with_pace(self, seconds_per_work: float) -> None:
        """Where one job is too long to wait for, a small trial gives the first estimate."""
        self._first_pace = seconds_per_work

    def say(self, text: str) -> None:
        self._console().print(text, markup=False, highlight=False, soft_wrap=True)

    def skip(self, label: str, kept: int, jobs: int, work: float) -> None:
        self.say(f"{label}: {kept} of {jobs} jobs are kept from an earlier run.")
        self.done, self._resumes = self.done + work, True

    @contextmanager
    def stage(self, label: str, work: float, workers: int = 1) -> Iterator[Advance]:
        """Yields the function to call for each finished job. Stages share one bar."""
        self.expected = max(self.expected, self.done + work)
        self._announce()
        console = self._console()
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[left]}"),
        )
        # A notebook asks for colors too, but would keep every frame of the bar.
        live = console.file.isatty() and not self.quiet
        with Progress(*columns, console=console, transient=True, disable=not live) as bar:
            task = bar.add_task(label, total=self.expected, left=self._left())
            bar.update(task, completed=self.done)

            def advance(work: float, seconds: float) -> None:
                self.done += work
                self._record(work, seconds / workers)
                bar.update(task, completed=self.done, left=self._left())
                self._announce()

            yield advance

    def _record(self, work: float, seconds: float) -> None:
        if work:
            self._timed_work += work
            self._timed_seconds += seconds

    def _announce(self) -> None:
        if self.is_long and self.expected > TOLERANCE * self._announced:
            start = "There is more to do than expected" if self._announced else "This is a long run"
            less = ", or less if more jobs are kept" if self._resumes else ""
            self.say(f"{start}: {self._left()}{less}.")
            self._announced = self.expected

    def _left(self) -> str:
        seconds = self.seconds_left
        if seconds is None:
            return ""
        return f"about {seconds / 60:.0f} min left" if self.is_long else f"{seconds:.0f} s left"

    def _console(self) -> Console:
        return Console(stderr=True, force_jupyter=False, quiet=self.quiet)
