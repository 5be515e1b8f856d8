"""Routes a model's attention calls: those of query rows are edited and read on the way."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from tabaudit.models import cpu
from tabaudit.models.edits import Call, Edit, Reader
from tabaudit.models.kernel import Tile, Tiles

Attention = Callable[[Tensor, Tensor, Tensor], Tensor]
Batch = Literal["members", "columns", "queries"]
"""What the batch axis of a pass holds."""

LEAST_TOTAL_WEIGHT = 1e-37
"""Near the least float32. It keeps a query that attends to thinking rows only from giving NaN."""


@dataclass
class _Visit:
    """One run of a watched layer, which may attend in several calls."""

    layer: str
    first_query: int
    rows: int
    thinking_rows: int
    rows_done: int = 0
    batch_size: int = 0


class Tap:
    """Adapters tell it which pass and which layer is running, and hand it the attention calls."""

    def __init__(self, queries: int, reader: Reader | None, edit: Edit) -> None:
        self.reader, self.edit, self.queries = reader, edit, queries
        self.visit: _Visit | None = None
        self.unseen: set[str] = set()
        self._first = self._queries_in_pass = 0
        self.begin_pass()

    def begin_pass(
        self,
        contexts: Sequence[Tensor] | None = None,
        batch: Batch = "members",
        repeat: bool = False,
    ) -> None:
        """`contexts` has the row numbers that each entry of the batch attends to.

        Passes take the queries in order and start over after the last, unless they `repeat` those
        of the pass before.
        """
        if not repeat:
            self._first = (self._first + self._queries_in_pass) % self.queries
        self._contexts, self._batch = contexts, batch
        self._entries_done: Counter[str] = Counter()

    def watch(
        self,
        stack: ExitStack,
        module: nn.Module,
        layer: str,
        layout: Callable[..., tuple[int, int]],
        thinking_rows: int = 0,
    ) -> None:
        """`layout` maps the module's arguments to its first query row and its number of rows."""

        def enter(_: nn.Module, args: tuple[object, ...], kwargs: dict[str, object]) -> None:
            self.visit = _Visit(layer, *layout(*args, **kwargs), thinking_rows)

        def leave(*_: object) -> None:
            if self.visit is not None:
                self._entries_done[layer] += self.visit.batch_size
            self.visit = None

        self.unseen.add(layer)
        stack.enter_context(module.register_forward_pre_hook(enter, with_kwargs=True))
        stack.enter_context(module.register_forward_hook(leave))

    def attend(
        self, q_BHSD: Tensor, k: Tensor, v: Tensor, scale: float, usual: Attention
    ) -> Tensor:
        """The attention's output. `usual` computes it for rows that are not queries."""
        visit = self.visit
        if visit is None or visit.rows_done >= visit.rows:
            return usual(q_BHSD, k, v)
        # Context rows come before this position, and queries from it on.
        split = max(0, visit.first_query - visit.rows_done)
        visit.rows_done += q_BHSD.shape[2]
        visit.batch_size = len(q_BHSD)
        out = _empty_output(q_BHSD, v)
        with torch.autocast(q_BHSD.device.type, enabled=False):
            scaled = q_BHSD.to(torch.promote_types(q_BHSD.dtype, torch.float32)) * scale
            if split < q_BHSD.shape[2]:
                self.unseen.discard(visit.layer)
                self._attend_queries(visit, scaled[:, :, split:], k, v, out[:, :, split:])
            # oneDNN in tiles beats the fused CPU kernel, so context rows take that way too.
            if split and cpu.suits_onednn(scaled[0, 0, :split], k.shape[2]):
                entries = zip(scaled[:, :, :split], k, v, out[:, :, :split], strict=True)
                for q_HND, k_JND, v_JND, out_HND in entries:
                    Tiles(q_HND[None], k_JND[None], v_JND[None], out_HND[None]).finish()
                split = 0
        if split:
            out[:, :, :split] = usual(q_BHSD[:, :, :split], k, v)
        return out

    def _attend_queries(self, visit: _Visit, q: Tensor, k: Tensor, v: Tensor, out: Tensor) -> None:
        groups = len(q) if self._batch == "columns" else 1
        for index in range(len(q) // groups):
            entry = 0 if self._batch == "columns" else self._entries_done[visit.layer] + index
            first = self._first + (entry if self._batch == "queries" else 0)
            queries = slice(first, first + q.shape[2])
            self._queries_in_pass = queries.stop - self._first
            part = slice(index * groups, (index + 1) * groups)
            rows = None if self._contexts is None else self._contexts[entry].to(q.device)
            thinking, keys = k[part].to(q.dtype).tensor_split([visit.thinking_rows], dim=2)
            call = Call(visit.layer, q[part], keys, queries, rows)
            if self.edit.keys is not None:
                call = replace(call, k_GJND=self.edit.keys(call))
            all_keys = torch.cat([thinking, call.k_GJND], dim=2)
            tiles = Tiles(q[part], all_keys, v[part], out[part], self.edit.weights)
            self._report(call, tiles, visit.thinking_rows)
            tiles.finish()

    def _report(self, call: Call, tiles: Tiles, thinking_rows: int) -> None:
        """Hand the reader weights over distinct data rows only."""
        if self.reader is None:
            return
        slot = None
        if call.rows is not None and len(call.rows.unique()) < len(call.rows):
            rows, slot = call.rows.unique(return_inverse=True)
            keys = _sum_into(call.k_GJND, 2, slot) / slot.bincount()[:, None]
            call = replace(call, k_GJND=keys, rows=rows)

        def over_rows(tile: Tile) -> Tile:
            weights, first = tile.weights_HmN, call.queries.start + tile.first_query
            if not thinking_rows and slot is None:
                return Tile(tile.heads, first, weights, tile.logits_HmN)
            on_data = weights[..., thinking_rows:]
            weights = nn.functional.normalize(on_data, p=1, dim=-1, eps=LEAST_TOTAL_WEIGHT)
            if slot is not None:
                weights = _sum_into(weights, 2, slot)
            return Tile(tile.heads, first, weights)

        self.reader.read(call, map(over_rows, tiles))


def _empty_output(q_BHSD: Tensor, v: Tensor) -> Tensor:
    if v.shape[-1] != q_BHSD.shape[-1]:
        return v.new_empty(*q_BHSD.shape[:-1], v.shape[-1])
    # In the queries' memory layout, which spares the model a copy.
    return torch.empty_like(q_BHSD, dtype=v.dtype)


def _sum_into(values: Tensor, dim: int, slot: Tensor) -> Tensor:
    shape = [*values.shape[:dim], int(slot.max()) + 1, *values.shape[dim + 1 :]]
    return values.new_zeros(shape).index_add_(dim, slot, values)


class TorchAttentionSeam(TorchFunctionMode):
    """For models that call torch's attention function directly. It acts on this thread only."""

    def __init__(self, tap: Tap) -> None:
        super().__init__()
        self.tap = tap

    def __torch_function__(
        self,
        func: Callable[..., Tensor],
        types: object,
        args: Sequence[Tensor] = (),
        kwargs: dict[str, float] | None = None,
    ) -> Tensor:
        kwargs = kwargs or {}
        if func is not nn.functional.scaled_dot_product_attention:
            return func(*args, **kwargs)
        q, k, v, *rest = args
        scale = float(kwargs.get("scale") or q.shape[-1] ** -0.5)
        return self.tap.attend(q, k, v, scale, lambda *qkv: func(*qkv, *rest, **kwargs))
