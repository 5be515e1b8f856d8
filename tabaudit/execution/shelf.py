"""Finished jobs on disk, so that an interrupted run can go on. They hold no cell values."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tabaudit.arrays import Array
from tabaudit.data.writing import whole_or_nothing

Arrays = dict[str, Array]


@dataclass
class Shelf:
    folder: Path
    _used: set[Path] = field(default_factory=set)
    _proven: set[Path] = field(default_factory=set)

    def is_proven(self, name: str) -> bool:
        """Whether all that is kept of this job's game is known to come from today's model."""
        return (self.folder / name).parent in self._proven

    def mark_proven(self, name: str) -> None:
        self._proven.add((self.folder / name).parent)

    def load(self, name: str) -> Arrays | None:
        path = self.folder / f"{name}.npz"
        self._used.add(path.parent)
        # A damaged file can fail in the zip, zlib or NumPy reader. The job is simply done again.
        with suppress(Exception), np.load(path) as kept:
            return dict(kept)
        return None

    def store(self, name: str, result: Arrays) -> None:
        # Another run may just have cleared the folder, or it may be read-only or full: no loss.
        with (
            suppress(OSError),
            whole_or_nothing(self.folder / f"{name}.npz") as path,
            path.open("wb") as file,
        ):
            np.savez(file, allow_pickle=False, **result)

    def discard(self, names: Iterable[str]) -> None:
        """Removes these jobs, and all others of the same games."""
        for folder in {(self.folder / name).parent for name in names}:
            shutil.rmtree(folder, ignore_errors=True)

    def clear(self) -> None:
        """Removes what this run used, and leaves the jobs of other runs."""
        for folder in self._used:
            shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            self.folder.rmdir()
