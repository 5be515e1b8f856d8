"""Where jobs run: here, in other processes, or on a Dask cluster."""

import ipaddress
import os
import socket
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

import joblib
from joblib.externals.loky import process_executor

from tabaudit.errors import AuditError, debugging, without_quoting_data

if TYPE_CHECKING:
    from distributed import Client

ENCRYPTED, IN_PROCESS = ("tls", "wss"), "inproc"
SECONDS_FOR_SCHEDULER, SECONDS_FOR_WORKERS = 10, 60
# A new process loads torch, which takes about as long as this many small fits save.
JOBS_THAT_REPAY_A_START = 12
GROWTH_THAT_IS_A_LEAK = 2 * 2**30
Task = TypeVar("Task")
Done = TypeVar("Done")


@dataclass(frozen=True)
class Workers:
    jobs: int = 1
    scheduler: str | None = None
    may_send_in_the_clear: bool = False
    unasked: bool = False
    """If so, the processes are used only where they repay their start."""

    def for_stage(self, jobs: int) -> "Workers":
        return Workers() if self.unasked and jobs < JOBS_THAT_REPAY_A_START else self

    @cached_property
    def count(self) -> int:
        with self._parallel() as parallel:
            return int(joblib.effective_n_jobs(parallel.n_jobs))

    def map(
        self, work: Callable[[Task], Done], tasks: Iterable[Task]
    ) -> Generator[Done, None, None]:
        """In order. Tasks are drawn only a little ahead of the workers."""
        if self.scheduler:
            job = partial(_on_one_worker, work)
        else:
            job = partial(_in_a_process, os.getpid(), work)
        try:
            with self._parallel() as parallel:
                yield from parallel(joblib.delayed(job)(task) for task in tasks)
        except BrokenProcessPool as error:
            raise AuditError(
                "A worker process died, most likely for lack of memory. Give --jobs 1."
            ) from (error if debugging() else None)

    @contextmanager
    def _parallel(self) -> Iterator[joblib.Parallel]:
        with ExitStack() as stack:
            if self.scheduler:
                client = stack.enter_context(_dask_client(self.scheduler))
                # A scheduler on this machine may still have workers on others.
                if not self.may_send_in_the_clear and any(map(is_exposed, client.nthreads())):
                    raise AuditError(
                        "A Dask worker is on another machine, and the rows would travel to it "
                        "unencrypted. Set up TLS, or give --allow-upload."
                    )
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


def is_exposed(address: str) -> bool:
    """Whether rows sent there would leave this machine unencrypted. No name is looked up."""
    parts = urlsplit(address if "://" in address else f"tcp://{address}")
    if parts.scheme in (*ENCRYPTED, IN_PROCESS):
        return False
    return not _is_this_machine(parts.hostname or "localhost")


def _is_this_machine(host: str) -> bool:
    if host in ("localhost", socket.gethostname().lower()):
        return True
    try:
        family = socket.AF_INET if ipaddress.ip_address(host).version == 4 else socket.AF_INET6
        # Only an address of this machine can be bound, and binding sends nothing.
        with socket.socket(family) as unused:
            unused.bind((host, 0))
    except (ValueError, OSError):
        return False
    return True


def _in_a_process(command: int, work: Callable[[Task], Done], task: Task) -> Done:
    if os.getpid() != command:
        _set_up_process()
    return work(task)


@cache
def _set_up_process() -> None:
    # joblib takes growth by 300 MB for a leak, and would start the process and torch anew.
    process_executor._MAX_MEMORY_LEAK_SIZE = GROWTH_THAT_IS_A_LEAK
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()


def _end_with(parent: int) -> None:
    """If the command is killed, its workers would otherwise stay for minutes, with the rows."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def _on_one_worker(work: Callable[[Task], Done], task: Task) -> Done:
    """scikit-learn's own small jobs would go back to the cluster, which is slow and can hang."""
    with joblib.parallel_config(backend="threading"):
        return work(task)


def _dask_client(address: str) -> "Client":
    try:
        from distributed import Client
    except ImportError:
        raise AuditError(
            "--scheduler needs Dask: run `pip install '.[dask]'` in the tabaudit folder."
        ) from None
    with without_quoting_data(f"No Dask scheduler answers at {address}", "Check --scheduler."):
        return Client(address, timeout=SECONDS_FOR_SCHEDULER)
