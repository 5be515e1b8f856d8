"""Runs independent jobs here or on other workers, shows progress, and keeps finished work."""

import json
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import joblib
import numpy as np
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from tabaudit.arrays import Array, Json
from tabaudit.data.writing import whole_or_nothing
from tabaudit.errors import AuditError, without_quoting_data

Arrays = dict[str, Array]
ANNOUNCE_AFTER_SECONDS = 60


@dataclass
class Runner:
    jobs: int = 1
    scheduler: str | None = None
    keep_in: Path | None = None
    """Finished jobs wait here until `forget`. They hold scores and no cell values."""
    _used: set[Path] = field(default_factory=set, init=False)

    def run(
        self, label: str, key: str, work: Callable[..., Arrays], tasks: Sequence[Callable[[], Any]]
    ) -> list[Arrays]:
        """`work(task())` for each task. Arguments are built late, so that few exist at once."""
        results = {index: kept for index in range(len(tasks)) if (kept := self._load(key, index))}
        waiting = [index for index in range(len(tasks)) if index not in results]
        with self._workers() as parallel, _progress(label, len(tasks), len(results)) as advance:
            finished = parallel(joblib.delayed(work)(tasks[index]()) for index in waiting)
            for index, result in zip(waiting, finished, strict=True):
                results[index] = result
                self._store(key, index, result)
                advance()
        return [results[index] for index in range(len(tasks))]

    def remember(self, key: str, compute: Callable[[], Json]) -> Json:
        if not (kept := self._load(key, "result")):
            self._store(key, "result", kept := {"json": np.array(json.dumps(compute()))})
        return dict(json.loads(str(kept["json"])))

    def forget(self) -> None:
        for folder in self._used:
            shutil.rmtree(folder, ignore_errors=True)
        if self.keep_in:
            with suppress(OSError):
                self.keep_in.rmdir()

    def _load(self, key: str, name: int | str) -> Arrays | None:
        if self.keep_in is not None:
            self._used.add(self.keep_in / key)
            with suppress(OSError, BadZipFile), np.load(self.keep_in / key / f"{name}.npz") as kept:
                return dict(kept)
        return None

    def _store(self, key: str, name: int | str, result: Any) -> None:
        if self.keep_in is not None:
            # Another run may just have cleared the folder, or it may be read-only: no loss.
            with (
                suppress(OSError),
                whole_or_nothing(self.keep_in / key / f"{name}.npz") as path,
                path.open("wb") as file,
            ):
                np.savez(file, **result)

    @contextmanager
    def _workers(self) -> Iterator[Any]:
        with ExitStack() as stack:
            if self.scheduler:
                stack.enter_context(_dask_client(self.scheduler))
                stack.enter_context(
                    joblib.parallel_config(backend="dask", wait_for_workers_timeout=60)
                )
            # No memory-mapped arguments: they would put rows in a temporary folder.
            yield joblib.Parallel(
                -1 if self.scheduler else self.jobs,
                return_as="generator",
                batch_size=1,
                max_nbytes=None,
            )


def _dask_client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise AuditError(
            "--scheduler needs Dask: run `pip install '.[dask]'` in the tabaudit folder."
        ) from None
    with without_quoting_data(f"No Dask scheduler answers at {address}", "Check --scheduler."):
        return Client(address, timeout=10)


@contextmanager
def _progress(label: str, total: int, done: int) -> Iterator[Callable[[], None]]:
    console, started = Console(stderr=True, force_jupyter=False), time.monotonic()
    live = console.is_terminal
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
                    console.print(f"{label}: {total} fits, about {left / 60:.0f} min left.")

        yield advance
