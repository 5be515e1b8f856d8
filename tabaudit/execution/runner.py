"""Runs independent jobs, shows their progress, and keeps the finished ones."""

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from tabaudit.execution.progress import Meter
from tabaudit.execution.shelf import Arrays, Shelf
from tabaudit.execution.workers import Workers

__all__ = ["Arrays", "AuditJob", "Job", "Runner"]

Task = TypeVar("Task")


@dataclass(frozen=True)
class Job(Generic[Task]):
    task: Callable[[], Task]
    """Arguments are built late, so that few exist at once."""
    work: float = 0
    """For the meter."""


@dataclass(frozen=True)
class AuditJob:
    run: Callable[["Runner"], str]
    """A whole audit, which returns its figures as JSON."""
    work: float


@dataclass(frozen=True)
class Runner:
    workers: Workers = field(default_factory=Workers)
    shelf: Shelf | None = None
    meter: Meter = field(default_factory=lambda: Meter(quiet=True))

    def run(
        self,
        label: str,
        key: str,
        do: Callable[[Task], Arrays],
        jobs: Mapping[int, Job[Task]],
        proofs: Collection[int] = (),
    ) -> dict[int, Arrays]:
        """`do(job.task())` for each job.

        Kept jobs are used only if `proofs`, or else the first of them, come out the same again.
        """
        named = {f"{key}/{number}": job for number, job in jobs.items()}
        runner = replace(self, workers=self.workers.for_stage(len(jobs)))
        done = runner._run_named(label, do, named, [f"{key}/{number}" for number in proofs])
        return dict(zip(jobs, done, strict=True))

    def run_audits(self, label: str, audits: Mapping[str, AuditJob]) -> list[str]:
        """Whole audits go to the workers if there are enough for all; otherwise their fits do."""
        # A worker keeps no finished fits, so whole audits go only to those that were asked for.
        if not self.workers.unasked and 1 < self.workers.count <= len(audits):
            for_audits, for_fits = self, Runner()
        else:
            for_audits = replace(self, workers=Workers())
            for_fits = replace(self, meter=Meter(quiet=True))
        jobs = {
            f"{key}/figures": Job(partial(_AuditTask, audit, for_fits), audit.work)
            for key, audit in audits.items()
        }
        return [str(done["json"]) for done in for_audits._run_named(label, _AuditTask.run, jobs)]

    def _run_named(
        self,
        label: str,
        do: Callable[[Task], Arrays],
        jobs: Mapping[str, Job[Task]],
        proofs: Collection[str] = (),
    ) -> list[Arrays]:
        results = self._kept(label, do, jobs, proofs)
        waiting = [name for name in jobs if name not in results]
        finished = self.workers.map(partial(_timed, do), (jobs[name].task() for name in waiting))
        stage = self.meter.stage(label, _work(jobs, waiting), self.workers.count)
        with stage as advance, closing(finished):
            for name, (result, seconds) in zip(waiting, finished, strict=True):
                results[name] = result
                if self.shelf:
                    self.shelf.store(name, result)
                advance(jobs[name].work, seconds)
        return [results[name] for name in jobs]

    def _kept(
        self,
        label: str,
        do: Callable[[Task], Arrays],
        jobs: Mapping[str, Job[Task]],
        proofs: Collection[str],
    ) -> dict[str, Arrays]:
        """No hash can cover all the code and files that a model reads, so a repeat is the proof."""
        if self.shelf is None:
            return {}
        loaded = {name: self.shelf.load(name) for name in jobs}
        kept = {name: result for name, result in loaded.items() if result}
        if not kept:
            return {}
        names = _to_repeat(self.shelf, kept, proofs)
        repeated = {}
        if names:
            results = self.workers.map(do, (jobs[name].task() for name in names))
            repeated = dict(zip(names, results, strict=True))
            self.shelf.mark_proven(names[0])
        if all(_agree(result, kept[name]) for name, result in repeated.items()):
            self.meter.skip(label, len(kept), len(jobs), _work(jobs, kept))
            return kept
        self.meter.say(f"{label}: the answers differ from the earlier run, so it starts over.")
        self.meter.done += _work(jobs, repeated)
        self.shelf.discard(list(jobs))
        for name, result in repeated.items():
            self.shelf.store(name, result)
        return repeated


def _timed(do: Callable[[Task], Arrays], task: Task) -> tuple[Arrays, float]:
    """Where the job runs, so that the start of a worker does not count for the pace."""
    started = time.monotonic()
    return do(task), time.monotonic() - started


def _to_repeat(shelf: Shelf, kept: Collection[str], proofs: Collection[str]) -> list[str]:
    names, first = [name for name in kept if name in proofs], next(iter(kept))
    if names or shelf.is_proven(first):
        return names
    return [first]


def _work(jobs: Mapping[str, Job[Task]], names: Collection[str]) -> float:
    return sum(jobs[name].work for name in names)


def _agree(one: Arrays, other: Arrays) -> bool:
    """Exactly: a leak can hide in the last digits. A run that can't be repeated starts over."""
    return one.keys() == other.keys() and all(
        np.array_equal(one[name], other[name], equal_nan=one[name].dtype.kind == "f")
        for name in one
    )


@dataclass(frozen=True)
class _AuditTask:
    audit: AuditJob
    runner: Runner

    def run(self) -> Arrays:
        return {"json": np.array(self.audit.run(self.runner))}
