"""Runs independent jobs, shows their progress, and keeps the finished ones."""

from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import numpy as np

from tabaudit.execution.progress import Meter
from tabaudit.execution.shelf import Arrays, Shelf
from tabaudit.execution.workers import Workers

__all__ = ["Arrays", "Runner"]

Task = TypeVar("Task")
Audit = Callable[["Runner"], str]
"""A whole audit, which returns its figures as JSON."""


@dataclass(frozen=True)
class Runner:
    workers: Workers = field(default_factory=Workers)
    shelf: Shelf | None = None
    meter: Meter = field(default_factory=lambda: Meter(quiet=True))

    def run(
        self,
        label: str,
        key: str,
        work: Callable[[Task], Arrays],
        tasks: Mapping[int, Callable[[], Task]],
        proofs: Collection[int] = (),
    ) -> dict[int, Arrays]:
        """`work(task())` for each task. Arguments are built late, so that few exist at once.

        Kept jobs are used only if `proofs`, or else the first of them, come out the same again.
        """
        named = {f"{key}/{number}": task for number, task in tasks.items()}
        done = self._run_named(label, work, named, [f"{key}/{number}" for number in proofs])
        return dict(zip(tasks, done, strict=True))

    def run_audits(self, label: str, audits: Mapping[str, Audit]) -> list[str]:
        """Whole audits go to the workers if there are enough for all; otherwise their fits do."""
        if 1 < self.workers.count() <= len(audits):
            for_audits, for_fits = replace(self, meter=Meter(quiet=self.meter.quiet)), Runner()
        else:
            for_audits, for_fits = replace(self, workers=Workers(), meter=Meter(quiet=True)), self
        tasks = {
            f"{key}/figures": partial(_AuditJob, audit, for_fits) for key, audit in audits.items()
        }
        return [str(done["json"]) for done in for_audits._run_named(label, _AuditJob.run, tasks)]

    def _run_named(
        self,
        label: str,
        work: Callable[[Task], Arrays],
        tasks: Mapping[str, Callable[[], Task]],
        proofs: Collection[str] = (),
    ) -> list[Arrays]:
        results = self._kept(work, tasks, proofs)
        waiting = [name for name in tasks if name not in results]
        finished = self.workers.map(work, (tasks[name]() for name in waiting))
        with self.meter.stage(label, len(tasks), len(results)) as advance, closing(finished):
            for name, result in zip(waiting, finished, strict=True):
                results[name] = result
                if self.shelf:
                    self.shelf.store(name, result)
                advance()
        return [results[name] for name in tasks]

    def _kept(
        self,
        work: Callable[[Task], Arrays],
        tasks: Mapping[str, Callable[[], Task]],
        proofs: Collection[str],
    ) -> dict[str, Arrays]:
        """No hash can cover all the code and files that a model reads, so a repeat is the proof."""
        if self.shelf is None:
            return {}
        loaded = {name: self.shelf.load(name) for name in tasks}
        kept = {name: result for name, result in loaded.items() if result}
        first = next(iter(kept), None)
        names = [name for name in kept if name in proofs]
        if first is None or (self.shelf.is_proven(first) and not names):
            return kept
        names = names or [first]
        results = self.workers.map(work, (tasks[name]() for name in names))
        repeated = dict(zip(names, results, strict=True))
        self.shelf.mark_proven(first)
        if all(_agree(result, kept[name]) for name, result in repeated.items()):
            return kept
        self.shelf.discard(list(tasks))
        for name, result in repeated.items():
            self.shelf.store(name, result)
        return repeated


def _agree(one: Arrays, other: Arrays) -> bool:
    """Exactly: a leak can hide in the last digits. A run that can't be repeated starts over."""
    return one.keys() == other.keys() and all(
        np.array_equal(one[name], other[name], equal_nan=one[name].dtype.kind == "f")
        for name in one
    )


@dataclass(frozen=True)
class _AuditJob:
    audit: Audit
    runner: Runner

    def run(self) -> Arrays:
        return {"json": np.array(self.audit(self.runner))}
