"""Where jobs run: here, in other processes, or on a Dask cluster."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import joblib

from tabaudit.errors import AuditError, without_quoting_data

SECONDS_FOR_SCHEDULER, SECONDS_FOR_WORKERS = 10, 60
Task = TypeVar("Task")
Done = TypeVar("Done")


@dataclass(frozen=True)
class Workers:
    jobs: int = 1
    scheduler: str | None = None

    def count(self) -> int:
        with self._parallel() as parallel:
            return int(joblib.effective_n_jobs(parallel.n_jobs))

    def map(
        self, work: Callable[[Task], Done], tasks: Iterable[Task]
    ) -> Generator[Done, None, None]:
        """In order. Tasks are drawn only a little ahead of the workers."""
        job = partial(_on_one_worker, work) if self.scheduler else work
        with self._parallel() as parallel:
            yield from parallel(joblib.delayed(job)(task) for task in tasks)

    @contextmanager
    def _parallel(self) -> Iterator[joblib.Parallel]:
        with ExitStack() as stack:
            if self.scheduler:
                stack.enter_context(_dask_client(self.scheduler))
                stack.enter_context(
                    joblib.parallel_config("dask", wait_for_workers_timeout=SECONDS_FOR_WORKERS)
                )
            # No memory-mapped arguments: they would put rows in a temporary folder.
            yield joblib.Parallel(
                -1 if self.scheduler else self.jobs,
                return_as="generator",
                batch_size=1,
                max_nbytes=None,
            )


def _on_one_worker(work: Callable[[Task], Done], task: Task) -> Done:
    """scikit-learn's own small jobs would go back to the cluster, which is slow and can hang."""
    with joblib.parallel_config(backend="threading"):
        return work(task)


def _dask_client(address: str) -> AbstractContextManager[object]:
    try:
        from distributed import Client
    except ImportError:
        raise AuditError(
            "--scheduler needs Dask: run `pip install '.[dask]'` in the tabaudit folder."
        ) from None
    with without_quoting_data(f"No Dask scheduler answers at {address}", "Check --scheduler."):
        client: AbstractContextManager[object] = Client(address, timeout=SECONDS_FOR_SCHEDULER)
    return client
