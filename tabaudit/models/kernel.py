"""Attention in tiles of queries, for every model family and device.

Shapes: G column groups (1 unless the model attends column by column), H heads, J key heads,
M queries, N keys, D head width.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from tabaudit.models.cpu import product

CPU_TILE_WEIGHTS = 2**21


@dataclass(frozen=True)
class Tile:
    first_query: int
    weights_HmN: Tensor
    logits_HmN: Tensor | None = None
    """The logarithms of the weights up to a constant for each query, if they come for free."""


def queries_per_tile(weights_per_query: int, device: torch.device) -> int:
    weights = CPU_TILE_WEIGHTS if device.type == "cpu" else 2**24
    if device.type == "cuda":
        weights = max(weights, torch.cuda.mem_get_info(device)[0] // 64)
    return max(32, weights // weights_per_query)


def attend_in_tiles(
    q_GHMD: Tensor,
    k_GJND: Tensor,
    v_GJND: Tensor,
    out_GHMD: Tensor,
    reweigh: Callable[[Tensor], Tensor] | None = None,
) -> Iterator[Tile]:
    """Fill `out_GHMD`, yielding each tile's weights, averaged over G.

    The queries are already scaled. Like the fused kernels, this accumulates in float32.
    """
    groups, heads, queries, width = q_GHMD.shape
    key_heads, count = k_GJND.shape[1:3]
    keys, values = (t.to(q_GHMD.dtype).contiguous() for t in (k_GJND, v_GJND.mT))
    # A CPU takes one column group at a time, to stay in its cache.
    at_once = 1 if q_GHMD.device.type == "cpu" else groups
    step = queries_per_tile(at_once * heads * count, q_GHMD.device)
    for first in range(0, queries, step):
        rows, total = slice(first, first + step), None
        for group in range(0, groups, at_once):
            part = slice(group, group + at_once)
            # Heads that share a key head go through one product.
            logits = product(
                q_GHMD[part, :, rows].reshape(at_once, key_heads, -1, width), keys[part]
            )
            weights = logits.softmax(-1) if reweigh is None else reweigh(logits.softmax(-1))
            out_GHMD[part, :, rows] = product(weights, values[part]).view(at_once, heads, -1, width)
            total = weights if total is None else total.add_(weights)
        assert total is not None
        if groups == 1 and reweigh is None:
            yield Tile(first, total.view(heads, -1, count), logits.view(heads, -1, count))
        else:
            yield Tile(first, total.view(at_once, heads, -1, count).sum(0).div_(groups))


def attend(q_BHSD: Tensor, k_BJND: Tensor, v_BJND: Tensor, out_BHSD: Tensor) -> None:
    """The same for rows whose weights nobody reads, one key head at a time."""
    shared = q_BHSD.shape[1] // k_BJND.shape[1]
    for entry in range(len(q_BHSD)):
        for head in range(k_BJND.shape[1]):
            own = slice(entry, entry + 1), slice(head, head + 1)
            heads = slice(entry, entry + 1), slice(head * shared, (head + 1) * shared)
            for _ in attend_in_tiles(q_BHSD[heads], k_BJND[own], v_BJND[own], out_BHSD[heads]):
                pass
