"""Runs independent jobs here or on other workers, and keeps finished work."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import joblib
import numpy as np

from tabaudit.arrays import Array, Json
from tabaudit.data.writing import whole_or_nothing
from tabaudit.errors import AuditError, without_quoting_data
from tabaudit.workflows.progress import progress

Arrays = dict[str, Array]
Audit = Callable[["Runner"], Json]


@dataclass
class Runner:
    jobs: int = 1
    scheduler: str | None = None
    keep_in: Path | None = None
    """Finished jobs wait here until `forget`. They hold scores and no cell values."""
    quiet: bool = False
    _used: set[Path] = field(default_factory=set)

    def run(
        self, label: str, key: str, work: Callable[..., Arrays], tasks: Sequence[Callable[[], Any]]
    ) -> list[Arrays]:
        """`work(task())` for each task. Arguments are built late, so that few exist at once."""
        return self._spread(label, work, {f"{key}/{n}": task for n, task in enumerate(tasks)})

    def run_audits(self, label: str, audits: Mapping[str, Audit]) -> list[Json]:
        """Whole audits go to the workers if there are enough for all; otherwise their fits do."""
        with self._workers() as parallel:
            whole = 1 < joblib.effective_n_jobs(parallel.n_jobs) <= len(audits)
        here = replace(self, jobs=1, scheduler=None, quiet=True)
        outer, inner = (self, Runner(quiet=True)) if whole else (here, self)
        tasks = {f"{key}/figures": partial(partial, audit, inner) for key, audit in audits.items()}
        return [json.loads(str(done["json"])) for done in outer._spread(label, _as_arrays, tasks)]

    def forget(self) -> None:
        for folder in self._used:
            shutil.rmtree(folder, ignore_errors=True)
        if self.keep_in:
            with suppress(OSError):
                self.keep_in.rmdir()

    def _spread(
        self, label: str, work: Callable[..., Arrays], tasks: Mapping[str, Callable[[], Any]]
    ) -> list[Arrays]:
        results = {name: kept for name in tasks if (kept := self._load(name))}
        waiting = [name for name in tasks if name not in results]
        shown = progress(label, len(tasks), len(results), self.quiet)
        with self._workers() as parallel, shown as advance:
            job = partial(_on_one_worker, work) if self.scheduler else work
            finished = parallel(joblib.delayed(job)(tasks[name]()) for name in waiting)
            for name, result in zip(waiting, finished, strict=True):
                results[name] = result
                self._store(name, result)
                advance()
        return [results[name] for name in tasks]

    def _load(self, name: str) -> Arrays | None:
        if self.keep_in is not None:
            path = self.keep_in / f"{name}.npz"
            self._used.add(path.parent)
            with suppress(OSError, BadZipFile), np.load(path) as kept:
                return dict(kept)
        return None

    def _store(self, name: str, result: Any) -> None:
        if self.keep_in is not None:
            # Another run may just have cleared the folder, or it may be read-only: no loss.
            with (
                suppress(OSError),
                whole_or_nothing(self.keep_in / f"{name}.npz") as path,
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


def _on_one_worker(work: Callable[..., Arrays], task: Any) -> Arrays:
    """scikit-learn's own small jobs would go back to the cluster, which is slow and can hang."""
    with joblib.parallel_config(backend="threading"):
        return work(task)


def _as_arrays(audit: Callable[[], Json]) -> Arrays:
    return {"json": np.array(json.dumps(audit()))}


def _dask_client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise AuditError(
            "--scheduler needs Dask: run `pip install '.[dask]'` in the tabaudit folder."
        ) from None
    with without_quoting_data(f"No Dask scheduler answers at {address}", "Check --scheduler."):
        return Client(address, timeout=10)
