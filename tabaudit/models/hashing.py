"""Hashes that name a model's weights, or its input."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import joblib

if TYPE_CHECKING:
    from torch import Tensor, nn


def file_sha256(path: Path) -> str:
    """Reads each file once in a process, and again only if it has changed."""
    status = path.stat()
    return _file_sha256(path.resolve(), (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@cache
def _file_sha256(path: Path, version: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_sha256(paths: Iterable[Path]) -> str:
    """The hash of the files' hashes, in their order, one to a line."""
    lines = "".join(f"{file_sha256(path)}\n" for path in paths)
    return hashlib.sha256(lines.encode()).hexdigest()


def networks_sha256(networks: Iterable[nn.Module]) -> str:
    """The hash of every tensor's name, shape and values, wherever the tensors are held."""
    digest = hashlib.sha256()
    for network in networks:
        for name, tensor in sorted(network.state_dict().items()):
            digest.update(f"{name} {tuple(tensor.shape)}".encode())
            digest.update(tensor.cpu().double().numpy().tobytes())
    return digest.hexdigest()


def tensors_hash(tensors: Iterable[Tensor], options: object = None) -> str:
    """Of their shapes and values, however they lie in memory."""
    values = [(tuple(one.shape), one.cpu().double().numpy().tobytes()) for one in tensors]
    return str(joblib.hash((values, options)))


def same_weights(running: Sequence[nn.Module], stored: Sequence[nn.Module]) -> bool:
    """Whether `running` holds the `stored` weights, but for their device and precision."""
    return len(running) == len(stored) and all(map(_same_tensors, running, stored))


def _same_tensors(running: nn.Module, stored: nn.Module) -> bool:
    ours, theirs = running.state_dict(), stored.state_dict()
    return ours.keys() == theirs.keys() and all(
        tensor.equal(theirs[name].to(tensor)) for name, tensor in ours.items()
    )
