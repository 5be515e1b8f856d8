"""How closely each query's attention singles out one context row, over all heads together.

A head's log-attention is, up to a constant for each query, the product of queries and keys, so
whoever sees it can recover both up to a change of basis. Whitening removes that basis. All that is
computed here is therefore open to an attacker who sees the weights.
"""

import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from tabaudit.models.kernel import queries_per_tile, sum_over
from tabaudit.models.tap import Call

SKETCH_WIDTH = 256
FEWEST_QUERIES = 16
ALIGNMENT_STEPS = 2


class Sketch:
    """Whitened queries and keys of every head, hashed into one vector of fixed width for each."""

    def __init__(self, queries: int, device: torch.device) -> None:
        self.queries_WM = torch.zeros(SKETCH_WIDTH, queries, device=device)
        self.keys_WN = torch.zeros(SKETCH_WIDTH, 0, device=device)
        self._visits: Counter[tuple[str, int]] = Counter()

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
        missing = (
            hashed_WN.shape[1] if rows is None else int(rows.max()) + 1
        ) - self.keys_WN.shape[1]
        if missing > 0:
            self.keys_WN = torch.nn.functional.pad(self.keys_WN, (0, missing))
        self.keys_WN[:, slice(None) if rows is None else rows] += hashed_WN


@dataclass(frozen=True)
class _Nearest:
    row: Tensor
    best: Tensor
    runner_up: Tensor
    mutual: Tensor
    crowding: Tensor
    """How close other queries come to the same row."""


def match(sketch: Sketch, labels_MC: Tensor | None) -> dict[str, Tensor]:
    """A few numbers for each query; higher means more like a member."""
    if sketch.keys_WN.shape[1] < 2:
        return {}
    queries, keys = normalize(sketch.queries_WM.T), normalize(sketch.keys_WN.T)
    near = _nearest(queries, keys)
    signals = {
        "cosine": near.best,
        "cosine_gap": near.best - near.runner_up,
        "consensus": 2 * near.best - near.runner_up / 2 - near.crowding / 2,
    }
    # Mutual nearest neighbors are mostly true pairs. They teach a linear map from a row's query
    # to its own key, under which a member lands almost exactly on one.
    width = max(4, min(len(queries) // 12, len(keys) // 6, 96))
    source, target = _components(queries, width), _components(keys, 2 * width // 3)
    if labels_MC is not None:
        source = torch.cat([source, 3 * labels_MC.to(source)], dim=1)
    for _ in range(ALIGNMENT_STEPS):
        near = _nearest(*_aligned(source, target, near), by_distance=True)
    distance, second = ((-side).clamp(min=1e-6).log() for side in (near.best, near.runner_up))
    return signals | {
        "closeness": -distance,
        "closeness_gap": second - distance,
        "mutual": near.mutual.float(),
        "alignment": (second + (-near.crowding).clamp(min=1e-6).log()) / 4 - distance,
    }


def _whitener(values_BRD: Tensor) -> tuple[Tensor, Tensor]:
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
    (q_factor, q_inverse), (k_factor, k_inverse) = _whitener(q_BMD), _whitener(k_BND)
    left, _, right = torch.linalg.svd((k_factor.mT @ q_factor).float())
    return (left @ right @ q_inverse.float()).to(q_BMD) @ q_BMD.mT, k_inverse.to(k_BND) @ k_BND.mT


def _components(values: Tensor, count: int) -> Tensor:
    # The ramp parts the equal eigenvalues of unused slots, on which LAPACK may not converge.
    ramp = torch.linspace(1e-10, 2e-10, values.shape[1]).diag()
    variances, directions = torch.linalg.eigh(
        (values.T @ values / len(values)).cpu().double() + ramp
    )
    scale = (variances[-count:].clamp(min=0) + 1e-3 * variances.mean() + 1e-12).sqrt()
    return torch.mm(values, (directions[:, -count:] / scale).to(values))


def _aligned(source: Tensor, target: Tensor, near: _Nearest) -> tuple[Tensor, Tensor]:
    """Each query's predicted key and the real keys, scaled by the prediction's errors."""
    inputs, outputs = source[near.mutual], target[near.row[near.mutual]]
    inverse = torch.linalg.inv(inputs.T @ inputs + 5 * torch.eye(source.shape[1]).to(source))
    predicted = source @ (inverse @ (inputs.T @ outputs))
    # Leave-one-out, so that a wrong pair does not confirm itself.
    leverage = ((inputs @ inverse) * inputs).sum(1, keepdim=True)
    predicted[near.mutual] = (predicted[near.mutual] - leverage * outputs) / (1 - leverage)
    scale = _whitener(predicted[near.mutual] - outputs)[1].to(source).T
    return predicted @ scale, target @ scale


def _nearest(queries: Tensor, keys: Tensor, by_distance: bool = False) -> _Nearest:
    tops = []
    key_tops: list[Tensor] = []
    for similarity in _similarities(queries, keys, by_distance):
        tops.append(similarity.topk(2))
        both = torch.cat([*key_tops, similarity])
        key_tops = [both.topk(min(2, len(both)), dim=0).values]
    values, row = torch.cat([t.values for t in tops]), torch.cat([t.indices[:, 0] for t in tops])
    mutual = values[:, 0] >= key_tops[0][0, row]
    crowding = torch.where(mutual, key_tops[0][1, row], key_tops[0][0, row])
    return _Nearest(row, values[:, 0], values[:, 1], mutual, crowding)


def _similarities(queries: Tensor, keys: Tensor, by_distance: bool) -> Iterator[Tensor]:
    for tile in queries.split(queries_per_tile(len(keys), keys.device)):
        yield -torch.cdist(tile, keys).square() if by_distance else tile @ keys.T
