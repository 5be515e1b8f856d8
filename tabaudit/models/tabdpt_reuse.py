"""Lets TabDPT compute its context's keys and values once for several batches of queries.

The library has no cache. A query depends on the context only through each layer's keys and values,
so once those are kept, the layers' products leave out the context's rows.

Shapes: B batch; S rows, of which the first N are the context; C columns; E width.
"""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING

from torch import Tensor, nn

from tabaudit.models.hashing import tensors_hash

if TYPE_CHECKING:
    from tabdpt.model import TabDPTModel

MOST_KEPT_NUMBERS = 100_000_000
"""Of all ensemble members' contexts together: 400 MB."""


def keep_contexts(network: TabDPTModel, stack: ExitStack) -> None:
    keeper = _Keeper()
    stack.enter_context(network.register_forward_pre_hook(keeper.begin_pass, with_kwargs=True))
    stack.enter_context(network.register_forward_hook(keeper.end_pass))
    for layer in network.transformer_encoder:
        for part in (layer.k_proj, layer.v_proj):
            stack.enter_context(part.register_forward_pre_hook(keeper.without_rows))
            stack.enter_context(part.register_forward_hook(keeper.kept_output))
        for part in (layer.q_proj, layer.out_proj, layer.ff):
            stack.enter_context(part.register_forward_pre_hook(keeper.without_rows))
            stack.enter_context(part.register_forward_hook(keeper.with_blank_rows))


class _Keeper:
    def __init__(self) -> None:
        self._kept: dict[str, dict[nn.Module, Tensor]] = {}
        self._room = MOST_KEPT_NUMBERS
        self._name = ""
        self._fresh: dict[nn.Module, Tensor] | None = None
        """What this pass adds, if it is to be kept."""
        self._skipped = 0
        """How many rows this pass leaves out."""

    def begin_pass(self, network: TabDPTModel, _: object, given: dict[str, Tensor]) -> None:
        x_BSC, y_BN = given["x_src"], given["y_src"]
        rows = y_BN.shape[1] + network.n_thinking_rows
        self._fresh, self._skipped = None, 0
        # With retrieval, each query of the batch brings a context of its own.
        if len(x_BSC) > 1:
            return
        self._name = tensors_hash([x_BSC[:, : y_BN.shape[1]], y_BN])
        if self._name in self._kept:
            self._skipped = rows
        elif 2 * rows * network.ninp * network.nlayers <= self._room:
            self._fresh = {}

    def end_pass(self, *_: object) -> None:
        if self._fresh is not None:
            self._kept[self._name] = self._fresh
            self._room -= sum(output.numel() for output in self._fresh.values())

    def without_rows(self, _: nn.Module, args: tuple[Tensor]) -> Tensor:
        return args[0][:, self._skipped :]

    def kept_output(self, part: nn.Module, _: object, output_BNE: Tensor) -> Tensor:
        if self._fresh is not None:
            self._fresh[part] = output_BNE
        return self._kept[self._name][part] if self._skipped else output_BNE

    def with_blank_rows(self, _: nn.Module, __: object, output_BSE: Tensor) -> Tensor:
        if not self._skipped:
            return output_BSE
        return nn.functional.pad(output_BSE, (0, 0, self._skipped, 0))
