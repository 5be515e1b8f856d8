"""What is kept of attention weights while they are computed."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from tabaudit.models.edits import Call
from tabaudit.models.kernel import Tile, sum_over
from tabaudit.models.sketch import Sketch
from tabaudit.models.top_rows import LastLayer

# The lines of a layer's sums that follow the peak of each head.
ENTROPY, AGREEMENT, MEMBERS = -3, -2, -1


@dataclass(frozen=True)
class LayerSummary:
    peaks_HM: Tensor
    """Each head's largest weight."""
    entropy_M: Tensor
    """The mean over heads."""
    agreement_M: Tensor
    """The log of the largest weight in the heads' normalized geometric mean."""


class Summary:
    """For each layer, head and query: the peak and the entropy, averaged over ensemble members.

    Only the first `queries` are kept.
    """

    def __init__(self, queries: int, keeps_last_layer: bool = False) -> None:
        self.queries = queries
        self.last_layer = LastLayer() if keeps_last_layer else None
        self.shares_context = False
        """False where each query has a context of its own."""
        self.sketch: Sketch | None = None
        self._sums: dict[str, Tensor] = {}

    def read(self, call: Call, tiles: Iterable[Tile]) -> None:
        heads = call.q_GHMD.shape[1]
        if call.layer not in self._sums:
            self._sums[call.layer] = call.q_GHMD.new_zeros(heads + 3, self.queries)
        if call.queries.start < self.queries:
            self._add_up(self._sums[call.layer], tiles, heads)
        self.sketch = self.sketch or Sketch(self.queries, call.q_GHMD.device)
        self.sketch.add(call)
        self.shares_context |= call.q_GHMD.shape[2] > 1
        if self.last_layer:
            self.last_layer.add(call)

    def _add_up(self, of_layer: Tensor, tiles: Iterable[Tile], heads: int) -> None:
        for tile in tiles:
            sums = of_layer[:, tile.queries]
            kept = sums.shape[1]
            weights = tile.weights_HmN[:, :kept]
            logits = (
                weights.add(1e-30).log_() if tile.logits_HmN is None else tile.logits_HmN[:, :kept]
            )
            peak = weights.amax(-1)
            entropy = logits.amax(-1) - peak.add(1e-30).log() - weights.mul_(logits).sum(-1)
            sums[tile.heads] += peak
            sums[ENTROPY] += entropy.sum(0) / heads
            if tile.heads.start == 0:
                product = sum_over(logits, 0)
            else:
                product += sum_over(logits, 0)
            if tile.heads.stop == heads:
                sums[AGREEMENT] += product.div_(heads).log_softmax(-1).amax(-1)
                sums[MEMBERS] += 1
                if tile.queries.stop >= self.queries:
                    return

    def by_layer(self) -> dict[str, LayerSummary]:
        means = {layer: (sums / sums[MEMBERS]).cpu() for layer, sums in self._sums.items()}
        return {
            layer: LayerSummary(mean[:ENTROPY], mean[ENTROPY], mean[AGREEMENT])
            for layer, mean in means.items()
        }

    def mean_peak(self) -> Tensor:
        return torch.cat([layer.peaks_HM for layer in self.by_layer().values()]).mean(0)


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
            self._sums[call.layer][tile.heads, tile.queries, rows] += tile.weights_HmN

    def by_layer(self) -> dict[str, Tensor]:
        return {layer: (s / s.sum(-1, keepdim=True)).cpu() for layer, s in self._sums.items()}
