"""Runs independent jobs, shows their progress, and keeps the finished ones."""

from collections.abc import Callable, Mapping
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
    ) -> dict[int, Arrays]:
        """`work(task())` for each task. Arguments are built late, so that few exist at once."""
        named = {f"{key}/{number}": task for number, task in tasks.items()}
        return dict(zip(tasks, self._run_named(label, work, named), strict=True))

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
        self, label: str, work: Callable[[Task], Arrays], tasks: Mapping[str, Callable[[], Task]]
    ) -> list[Arrays]:
        results = self._kept(work, tasks)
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
        self, work: Callable[[Task], Arrays], tasks: Mapping[str, Callable[[], Task]]
    ) -> dict[str, Arrays]:
        """The jobs of an earlier run, if the first of them comes out the same again.

        No hash can cover all the code and files that a model reads, so a repeat is the proof.
        """
        if self.shelf is None:
            return {}
        loaded = {name: self.shelf.load(name) for name in tasks}
        kept = {name: result for name, result in loaded.items() if result}
        first = next(iter(kept), None)
        if first is None or self.shelf.is_proven(first):
            return kept
        (repeated,) = self.workers.map(work, [tasks[first]()])
        self.shelf.mark_proven(first)
        if _agree(repeated, kept[first]):
            return kept
        self.shelf.discard(list(tasks))
        self.shelf.store(first, repeated)
        return {first: repeated}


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
