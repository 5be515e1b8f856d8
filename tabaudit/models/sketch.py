"""The attention of all heads together, as one short vector for each query and context row.

A head's log-attention is, up to a constant for each query, the product of queries and keys, so
whoever sees it can recover both up to a change of basis. Whitening removes that basis. All that is
computed here is therefore open to an attacker who sees the weights.
"""

import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from tabaudit.models.edits import Call
from tabaudit.models.kernel import queries_per_tile, sum_over

SKETCH_WIDTH = 256
# Fewer queries than this give no covariance to whiten by.
FEWEST_QUERIES = 16


class Sketch:
    """Whitened queries and keys of every head, hashed into one vector of fixed width for each."""

    def __init__(self, queries: int, device: torch.device) -> None:
        self.queries_WM = torch.zeros(SKETCH_WIDTH, queries, device=device)
        self.keys_WN = torch.zeros(SKETCH_WIDTH, 0, device=device)
        self._visits: Counter[tuple[str, int]] = Counter()

    @property
    def is_empty(self) -> bool:
        return self.keys_WN.shape[1] < 2

    @cached_property
    def unit_vectors(self) -> tuple[Tensor, Tensor]:
        """Of the queries and of the keys. Read it only after the last `add`."""
        return normalize(self.queries_WM.T), normalize(self.keys_WN.T)

    @cached_property
    def nearest(self) -> "Nearest":
        return nearest(*self.unit_vectors)

    def add(self, call: Call) -> None:
        first = call.queries.start
        q = call.q_GHMD[:, :, : max(0, self.queries_WM.shape[1] - first)].float()
        if q.shape[2] < FEWEST_QUERIES:
            return
        key_heads = call.k_GJND.shape[1]
        q_BMD = sum_over(q.unflatten(1, (key_heads, -1)), 2).flatten(0, 1)
        q_BDM, k_BDN = _whiten_pair(q_BMD, call.k_GJND.flatten(0, 1).float())
        # Queries that arrive in several batches must meet the same hash.
        self._visits[call.layer, first] += 1
        seed = zlib.crc32(f"{call.layer} {self._visits[call.layer, first]}".encode())
        random, count = torch.Generator().manual_seed(seed), q_BDM.shape[:2].numel()
        slot = (torch.randperm(max(count, SKETCH_WIDTH), generator=random)[:count]) % SKETCH_WIDTH
        sign = (torch.randint(2, (count, 1), generator=random) * 2.0 - 1).to(q.device)
        slot = slot.to(q.device)
        self.queries_WM[:, first : first + q.shape[2]].index_add_(
            0, slot, q_BDM.flatten(0, 1) * sign
        )
        if first == 0:
            hashed = q.new_zeros(SKETCH_WIDTH, k_BDN.shape[2])
            self._add_keys(hashed.index_add_(0, slot, k_BDN.flatten(0, 1) * sign), call.rows)

    def _add_keys(self, hashed_WN: Tensor, rows: Tensor | None) -> None:
        needed = hashed_WN.shape[1] if rows is None else int(rows.max()) + 1
        missing = needed - self.keys_WN.shape[1]
        if missing > 0:
            self.keys_WN = torch.nn.functional.pad(self.keys_WN, (0, missing))
        self.keys_WN[:, slice(None) if rows is None else rows] += hashed_WN


@dataclass(frozen=True)
class Nearest:
    """For each query, the context row that is most like it."""

    row: Tensor
    best: Tensor
    runner_up: Tensor
    mutual: Tensor
    """Whether no other query is more like that row."""
    crowding: Tensor
    """How close other queries come to the same row."""


def whitener(values_BRD: Tensor) -> tuple[Tensor, Tensor]:
    """The Cholesky factor of the covariance of centred values, and its inverse."""
    covariance = (values_BRD.mT @ values_BRD / values_BRD.shape[-2]).cpu().double()
    ridge = 1e-3 * covariance.diagonal(0, -2, -1).mean(-1) + 1e-12
    factor = torch.linalg.cholesky(
        covariance + ridge[..., None, None] * torch.eye(covariance.shape[-1])
    )
    return factor, torch.linalg.solve_triangular(
        factor, torch.eye(factor.shape[-1]).to(factor), upper=False
    )


def _whiten_pair(q_BMD: Tensor, k_BND: Tensor) -> tuple[Tensor, Tensor]:
    """Factors of each head's centred logits with every singular value set to one."""
    q_BMD, k_BND = q_BMD - q_BMD.mean(1, keepdim=True), k_BND - k_BND.mean(1, keepdim=True)
    (q_factor, q_inverse), (k_factor, k_inverse) = whitener(q_BMD), whitener(k_BND)
    left, _, right = torch.linalg.svd((k_factor.mT @ q_factor).float())
    return (left @ right @ q_inverse.float()).to(q_BMD) @ q_BMD.mT, k_inverse.to(k_BND) @ k_BND.mT


def nearest(queries: Tensor, keys: Tensor, by_distance: bool = False) -> Nearest:
    """By the inner product, or by the negative squared distance. It works tile by tile."""
    tops = []
    two_best_for_key = keys.new_zeros(0, len(keys))
    for similarity in _similarities(queries, keys, by_distance):
        tops.append(similarity.topk(2))
        both = torch.cat([two_best_for_key, similarity])
        two_best_for_key = both.topk(min(2, len(both)), dim=0).values
    values = torch.cat([top.values for top in tops])
    row = torch.cat([top.indices[:, 0] for top in tops])
    mutual = values[:, 0] >= two_best_for_key[0, row]
    crowding = torch.where(mutual, two_best_for_key[1, row], two_best_for_key[0, row])
    return Nearest(row, values[:, 0], values[:, 1], mutual, crowding)


def _similarities(queries: Tensor, keys: Tensor, by_distance: bool) -> Iterator[Tensor]:
    for tile in queries.split(queries_per_tile(len(keys), keys.device)):
        yield -torch.cdist(tile, keys).square() if by_distance else tile @ keys.T
