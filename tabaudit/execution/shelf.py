"""Finished jobs on disk, so that an interrupted run can go on.

A model's exact answer can be a cell of the table, so they are encrypted with the user's key.
"""

import secrets
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tabaudit.arrays import Array
from tabaudit.data.fingerprints import fingerprint, key_for
from tabaudit.data.writing import whole_or_nothing

Arrays = dict[str, Array]
NONCE_BYTES = 12


@dataclass
class Shelf:
    folder: Path
    _used: set[Path] = field(default_factory=set)
    _proven: set[Path] = field(default_factory=set)

    def is_proven(self, name: str) -> bool:
        """Whether all that is kept of this job's game is known to come from today's model."""
        return self._path(name).parent in self._proven

    def mark_proven(self, name: str) -> None:
        self._proven.add(self._path(name).parent)

    def load(self, name: str) -> Arrays | None:
        path, cipher = self._path(name), _cipher()
        self._used.add(path.parent)
        with suppress(OSError, ValueError, InvalidTag):  # Then the job is simply done again.
            sealed = path.read_bytes()
            plain = cipher.decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], name.encode())
            return dict(np.load(BytesIO(plain)))
        return None

    def store(self, name: str, result: Arrays) -> None:
        plain, nonce = BytesIO(), secrets.token_bytes(NONCE_BYTES)
        np.savez(plain, allow_pickle=False, **result)
        # Another run may just have cleared the folder, or it may be read-only or full: no loss.
        with suppress(OSError), whole_or_nothing(self._path(name)) as path:
            path.write_bytes(nonce + _cipher().encrypt(nonce, plain.getvalue(), name.encode()))

    def discard(self, names: Iterable[str]) -> None:
        """Removes these jobs, and all others of the same games."""
        for folder in {self._path(name).parent for name in names}:
            shutil.rmtree(folder, ignore_errors=True)

    def clear(self) -> None:
        """Removes what this run used, and leaves the jobs of other runs."""
        for folder in self._used:
            shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            self.folder.rmdir()

    def _path(self, name: str) -> Path:
        """A game's name is a hash of the table, among other things."""
        game, _, job = name.rpartition("/")
        return self.folder / fingerprint(game) / f"{job}.npz"


def _cipher() -> AESGCM:
    return AESGCM(key_for("kept jobs"))
