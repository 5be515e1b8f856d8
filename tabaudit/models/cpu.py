"""The same arithmetic, faster on a CPU. Each part stands aside where it is not available."""

import ctypes
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor, nn

from tabaudit.threads import shared

SMALLEST_PRODUCT = 2**21
"""In multiplications. Below this, setting up oneDNN takes longer than it saves."""
NUMBERS_PER_CHUNK = 800_000
"""About 3 MB, so that a chunk and what is computed from it stay in a CPU's cache."""
GPU_CHUNK_FACTOR = 256
"""On a GPU, chunks only bound the memory, and large ones are faster."""
MOST_WEIGHTS_TO_TURN = 200_000
"""Turning a layer's matrix copies it, which only pays for small layers that run on many chunks."""

# Options of glibc's mallopt, from malloc.h.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4
KEPT_FREE_BYTES = 2**30
# glibc's default, and the thresholds where its own tuning ends up.
USUAL_MMAP_MAX, USUAL_MMAP_THRESHOLD, USUAL_TRIM_THRESHOLD = 2**16, 2**25, 2**26


@cache
def onednn_is_faster() -> bool:
    """torch's float32 product uses MKL, which leaves AMD's AVX-512 idle. A private op does not.

    Without AVX-512, MKL is the faster of the two.
    """
    try:
        x = torch.arange(4.0).view(2, 2)
        return torch.backends.cpu.get_cpu_capability() == "AVX512" and all(
            torch.equal(_onednn(x, weight, None), x @ weight.T) for weight in (x, x.T)
        )
    except (AttributeError, RuntimeError):
        return False


def _onednn(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    result: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return result


def suits_onednn(x: Tensor, outputs: int) -> bool:
    return (
        x.device.type == "cpu"
        and x.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and x.numel() * outputs >= SMALLEST_PRODUCT
        and not x.requires_grad
        and onednn_is_faster()
    )


def product(left: Tensor, right: Tensor) -> Tensor:
    """left @ right.mT, with two leading axes. oneDNN takes one matrix at a time."""
    if left.shape[:2] == (1, 1) and suits_onednn(left[0, 0], right.shape[-2]):
        return _onednn(left[0, 0], right[0, 0], None)[None, None]
    return left @ right.mT


def fast_forward(layer: nn.Linear) -> Callable[[Tensor], Tensor]:
    usual, weight = layer.forward, layer.weight.detach()
    if weight.device.type != "cpu" or not onednn_is_faster():
        return usual
    if weight.numel() <= MOST_WEIGHTS_TO_TURN:
        # oneDNN reads columns, and would otherwise turn the matrix anew for each chunk.
        weight = weight.T.contiguous().T

    def forward(x: Tensor) -> Tensor:
        if weight.dtype == x.dtype and suits_onednn(x, layer.out_features):
            return _onednn(x.contiguous(), weight, layer.bias)
        return usual(x)

    return forward


def in_chunks(
    forward: Callable[..., Tensor], axis: int, *args: object, **options: object
) -> Tensor:
    """Splits every tensor among the arguments. On a CPU, a chunk stays in the cache."""
    tensors = [value for value in (*args, *options.values()) if isinstance(value, Tensor)]
    largest = max(tensors, key=Tensor.numel)
    numbers = NUMBERS_PER_CHUNK
    if largest.device.type != "cpu":
        numbers *= GPU_CHUNK_FACTOR
    total = largest.shape[axis]
    step = max(1, numbers * total // max(1, largest.numel()))

    def run(first: int) -> Tensor:
        def cut(value: object) -> object:
            length = min(step, total - first)
            return value.narrow(axis, first, length) if isinstance(value, Tensor) else value

        return forward(*map(cut, args), **{name: cut(value) for name, value in options.items()})

    return torch.cat([run(first) for first in range(0, max(1, total), step)], axis)


@shared
@contextmanager
def reusing_pages() -> Iterator[None]:
    """glibc hands freed tensors back to the kernel, and faulting them in again is slow."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, KEPT_FREE_BYTES)
    try:
        yield
    finally:
        libc.mallopt(M_MMAP_MAX, USUAL_MMAP_MAX)
        libc.mallopt(M_MMAP_THRESHOLD, USUAL_MMAP_THRESHOLD)
        libc.mallopt(M_TRIM_THRESHOLD, USUAL_TRIM_THRESHOLD)
