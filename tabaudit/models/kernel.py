"""Attention in tiles of queries, for every model family and device.

Shapes: G column groups (1 unless the model attends column by column), H heads, J key heads,
M queries, N keys, D head width.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from tabaudit.models.cpu import product, suits_onednn

CPU_TILE_WEIGHTS = 2**21
"""8 MB of weights, which stay in a CPU's cache between the two products."""
GPU_TILE_WEIGHTS = 2**24
FREE_BYTES_PER_WEIGHT = 64
"""A CUDA tile grows with the free memory. Readers and edits hold a few copies of each weight."""
FEWEST_QUERIES_PER_TILE = 32
"""With fewer, reading the keys would take longer than using them."""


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
    weights = CPU_TILE_WEIGHTS if device.type == "cpu" else GPU_TILE_WEIGHTS
    if device.type == "cuda":
        free_bytes, _ = torch.cuda.mem_get_info(device)
        weights = max(weights, free_bytes // FREE_BYTES_PER_WEIGHT)
    return max(FEWEST_QUERIES_PER_TILE, weights // weights_per_query)


class Tiles:
    """Fills `out_GHMD`. Iterating gives each tile's weights, averaged over G, on the way.

    The queries are already scaled. Like the fused kernels, this accumulates in float32.
    """

    def __init__(
        self,
        q_GHMD: Tensor,
        k_GJND: Tensor,
        v_GJND: Tensor,
        out_GHMD: Tensor,
        reweigh: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        self._q, self._out, self._reweigh = q_GHMD, out_GHMD, reweigh
        self._k, self._v = (tensor.to(q_GHMD.dtype).contiguous() for tensor in (k_GJND, v_GJND))
        self._tiles = _attend_in_tiles(self._q, self._k, self._v, out_GHMD, reweigh)
        self._queries_done = 0

    def __iter__(self) -> Iterator[Tile]:
        for tile in self._tiles:
            if tile.heads.stop == self._q.shape[1]:
                self._queries_done = tile.queries.stop
            yield tile

    def finish(self) -> None:
        """The output for the queries whose weights nobody has read."""
        q_GHmD = self._q[:, :, self._queries_done :]
        if not self._is_better_fused(q_GHmD):
            for _ in self._tiles:
                pass
            return
        by_key_head = q_GHmD.reshape(*self._k.shape[:2], -1, q_GHmD.shape[3])
        fused = scaled_dot_product_attention(by_key_head, self._k, self._v, scale=1.0)
        self._out[:, :, self._queries_done :] = fused.reshape(q_GHmD.shape)

    def _is_better_fused(self, q_GHmD: Tensor) -> bool:
        # Elsewhere, or with values of another width, torch may hold all weights at once.
        is_lean = q_GHmD.device.type == "cpu" and self._v.shape[3] == q_GHmD.shape[3]
        if self._reweigh is not None or not is_lean or not q_GHmD.numel():
            return False
        return not suits_onednn(q_GHmD[0, 0], self._k.shape[2])


def _attend_in_tiles(
    q_GHMD: Tensor,
    k_GJND: Tensor,
    v_GJND: Tensor,
    out_GHMD: Tensor,
    reweigh: Callable[[Tensor], Tensor] | None,
) -> Iterator[Tile]:
    groups, all_heads, queries, width = q_GHMD.shape
    key_heads, key_count = k_GJND.shape[1:3]
    heads_per_key_head = all_heads // key_heads

    # A CPU is fastest on one long product that stays in its cache, and a GPU on many at once.
    groups_at_once = 1 if q_GHMD.device.type == "cpu" else groups
    key_heads_at_once = 1 if suits_onednn(q_GHMD[0, :heads_per_key_head], key_count) else key_heads
    heads_at_once = key_heads_at_once * heads_per_key_head
    step = queries_per_tile(groups_at_once * heads_at_once * key_count, q_GHMD.device)

    tile_starts = itertools.product(range(0, queries, step), range(0, key_heads, key_heads_at_once))
    for first_query, first_key_head in tile_starts:
        rows = slice(first_query, first_query + step)
        own = slice(first_key_head, first_key_head + key_heads_at_once)
        heads = slice(own.start * heads_per_key_head, own.stop * heads_per_key_head)
        by_head = (groups_at_once, heads_at_once, min(step, queries - first_query), -1)
        total = None
        for first_group in range(0, groups, groups_at_once):
            part = slice(first_group, first_group + groups_at_once)
            # Heads that share a key head go through one product.
            asked = q_GHMD[part, heads, rows].reshape(groups_at_once, key_heads_at_once, -1, width)
            logits = product(asked, k_GJND[part, own])
            weights = logits.softmax(-1)
            if reweigh is not None:
                weights = reweigh(weights)
            out_GHMD[part, heads, rows] = product(weights, v_GJND[part, own].mT).view(by_head)
            total = weights if total is None else total.add_(weights)
        assert total is not None
        if groups == 1 and reweigh is None:
            yield Tile(heads, first_query, total.view(by_head)[0], logits.view(by_head)[0])
        else:
            yield Tile(heads, first_query, sum_over(total.view(by_head), 0).div_(groups))


def sum_over(values: Tensor, dim: int) -> Tensor:
    """A sum of one entry is that entry, which torch would copy slowly."""
    return values.squeeze(dim) if values.shape[dim] == 1 else values.sum(dim)
