"""The context rows that an "explain" feature would show: the most attended in the last layer."""

import torch
from torch import Tensor

from tabaudit.arrays import Array
from tabaudit.models.edits import Call
from tabaudit.models.kernel import queries_per_tile


class LastLayer:
    """Keeps that layer's queries and keys, since its weights, summed over the ensemble, would
    need memory for every pair of the two."""

    def __init__(self) -> None:
        self._layers: list[str] = []
        self._calls: list[Call] = []

    def add(self, call: Call) -> None:
        if call.layer not in self._layers:
            self._layers.append(call.layer)
            self._calls = []
        if call.layer == self._layers[-1]:
            self._calls.append(call)

    @torch.inference_mode()
    def top(self, count: int) -> tuple[Array, Array]:
        """Positions and weights, by the mean over heads and ensemble members.

        Keys that are no data, such as thinking rows, have no share in any column's weights.
        """
        queries = max(call.queries.stop for call in self._calls)
        rows = max(map(_rows_reached, self._calls))
        like = self._calls[0].q_GHMD
        step, tops = queries_per_tile(rows * like.shape[1], like.device), []
        for first in range(0, queries, step):
            total_mN = like.new_zeros(min(step, queries - first), rows)
            for call in self._calls:
                _add_weights(total_mN, first, call)
            tops.append((total_mN / total_mN.sum(1, keepdim=True)).topk(min(count, rows)))
        positions = torch.cat([top.indices for top in tops]).cpu().numpy()
        return positions, torch.cat([top.values for top in tops]).float().cpu().numpy()


def _rows_reached(call: Call) -> int:
    return call.k_GJND.shape[2] if call.rows is None else int(call.rows.max()) + 1


def _add_weights(total_mN: Tensor, first: int, call: Call) -> None:
    """`total_mN` is for the queries from `first` on, of which the call may hold only some."""
    start, stop = max(first, call.queries.start), min(first + len(total_mN), call.queries.stop)
    if start >= stop:
        return
    q_GHmD = call.q_GHMD[:, :, start - call.queries.start : stop - call.queries.start]
    rows = slice(call.k_GJND.shape[2]) if call.rows is None else call.rows
    for q_HmD, k_JND in zip(q_GHmD, call.k_GJND, strict=True):
        logits = q_HmD.reshape(len(k_JND), -1, q_HmD.shape[2]) @ k_JND.mT
        weights_HmN = logits.softmax(-1).view(len(q_HmD), stop - start, -1)
        total_mN[start - first : stop - first, rows] += weights_HmN.sum(0) / len(q_GHmD)
