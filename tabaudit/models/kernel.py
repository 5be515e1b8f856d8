"""Attention in tiles of queries, for every model family and device.

Shapes: G column groups (1 unless the model attends column by column), H heads, J key heads,
M queries, N keys, D head width.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from tabaudit.models.cpu import product, suits_onednn

CPU_TILE_WEIGHTS = 2**21


@dataclass(frozen=True)
class Tile:
    """Some heads' weights for some queries. All heads of these queries follow one another."""

    heads: slice
    first_query: int
    weights_HmN: Tensor
    logits_HmN: Tensor | None = None
    """The logarithms of the weights up to a constant for each query, if they come for free."""

    @property
    def queries(self) -> slice:
        return slice(self.first_query, self.first_query + self.weights_HmN.shape[1])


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
    groups, all_heads, queries, width = q_GHMD.shape
    key_heads, count = k_GJND.shape[1:3]
    shared = all_heads // key_heads
    keys, values = (t.to(q_GHMD.dtype).contiguous() for t in (k_GJND, v_GJND))
    # A CPU is fastest on one long product that stays in its cache, and a GPU on many at once.
    some_groups = 1 if q_GHMD.device.type == "cpu" else groups
    some_keys = 1 if suits_onednn(q_GHMD[0, :shared], count) else key_heads
    step = queries_per_tile(some_groups * some_keys * shared * count, q_GHMD.device)
    for first, key in itertools.product(range(0, queries, step), range(0, key_heads, some_keys)):
        rows, own, total = slice(first, first + step), slice(key, key + some_keys), None
        heads = slice(own.start * shared, own.stop * shared)
        shape = (some_groups, some_keys * shared, min(step, queries - first), -1)
        for group in range(0, groups, some_groups):
            part = slice(group, group + some_groups)
            # Heads that share a key head go through one product.
            asked = q_GHMD[part, heads, rows].reshape(some_groups, some_keys, -1, width)
            logits = product(asked, keys[part, own])
            weights = logits.softmax(-1) if reweigh is None else reweigh(logits.softmax(-1))
            out_GHMD[part, heads, rows] = product(weights, values[part, own].mT).view(shape)
            total = weights if total is None else total.add_(weights)
        assert total is not None
        if groups == 1 and reweigh is None:
            yield Tile(heads, first, total.view(shape)[0], logits.view(shape)[0])
        else:
            yield Tile(heads, first, sum_over(total.view(shape), 0).div_(groups))


def sum_over(values: Tensor, dim: int) -> Tensor:
    """A sum of one entry is that entry, which torch would copy slowly."""
    return values.squeeze(dim) if values.shape[dim] == 1 else values.sum(dim)


def exhaust(tiles: Iterator[Tile]) -> None:
    """For rows whose weights nobody reads."""
    for _ in tiles:
        pass
