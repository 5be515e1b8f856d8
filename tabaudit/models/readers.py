"""What is kept of attention weights while they are computed."""

from collections.abc import Iterable

import torch
from torch import Tensor

from tabaudit.models.kernel import Tile
from tabaudit.models.matching import Sketch
from tabaudit.models.tap import Call


class Summary:
    """For each layer, head and query: the peak and the entropy, averaged over ensemble members.

    Only the first `queries` are kept.
    """

    def __init__(self, queries: int) -> None:
        self.queries = queries
        self.sketch: Sketch | None = None
        self._sums: dict[str, Tensor] = {}

    def read(self, call: Call, tiles: Iterable[Tile]) -> None:
        heads = call.q_GHMD.shape[1]
        if call.layer not in self._sums:
            self._sums[call.layer] = call.q_GHMD.new_zeros(heads + 3, self.queries)
        for tile in tiles:
            sums = self._sums[call.layer][:, tile.first_query :][:, : tile.weights_HmN.shape[1]]
            if sums.shape[1]:
                sums += _reduce(tile)[:, : sums.shape[1]]
        self.sketch = self.sketch or Sketch(self.queries, call.q_GHMD.device)
        self.sketch.add(call)

    def by_layer(self) -> dict[str, tuple[Tensor, Tensor, Tensor]]:
        """Peaks (heads, queries), mean entropy, and the peak of the heads' product."""
        means = {layer: (sums[:-1] / sums[-1]).cpu() for layer, sums in self._sums.items()}
        return {layer: (mean[:-2], mean[-2], mean[-1]) for layer, mean in means.items()}


def _reduce(tile: Tile) -> Tensor:
    weights = tile.weights_HmN
    logits = weights.add(1e-30).log_() if tile.logits_HmN is None else tile.logits_HmN
    peak, agreement = weights.amax(-1), logits.sum(0).div_(len(logits)).log_softmax(-1).amax(-1)
    entropy = (logits.amax(-1) - peak.add(1e-30).log() - logits.mul_(weights).sum(-1)).mean(0)
    return torch.vstack([peak, entropy, agreement, torch.ones_like(entropy)])


class Maps:
    """Whole weights (heads, queries, context rows) for each layer, averaged over members."""

    def __init__(self, queries: int, context_rows: int) -> None:
        self.shape = (queries, context_rows)
        self._sums: dict[str, Tensor] = {}

    def read(self, call: Call, tiles: Iterable[Tile]) -> None:
        if call.layer not in self._sums:
            self._sums[call.layer] = call.q_GHMD.new_zeros(call.q_GHMD.shape[1], *self.shape)
        rows = slice(None) if call.rows is None else call.rows
        for tile in tiles:
            queries = slice(tile.first_query, tile.first_query + tile.weights_HmN.shape[1])
            self._sums[call.layer][:, queries, rows] += tile.weights_HmN

    def by_layer(self) -> dict[str, Tensor]:
        return {layer: (s / s.sum(-1, keepdim=True)).cpu() for layer, s in self._sums.items()}
