"""Queries and context rows as points of one space, from attention alone.

A head's log-attention is the product of its queries and keys, up to a constant for each query. The
singular vectors of that matrix give both in a basis that does not depend on the model's own, so
everything here is open to whoever sees the weights. Unlike a sketch, the space outlasts the call
that fixed it, so an attack can go on asking.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from tabaudit.arrays import Array
from tabaudit.errors import AuditError
from tabaudit.estimators import Estimator
from tabaudit.models.capture import Observation, Request, observe
from tabaudit.models.edits import Call
from tabaudit.models.kernel import Tile, sum_over
from tabaudit.models.sketch import FEWEST_QUERIES, whitener

# The axes of a larger model are added up, with random signs, into this many.
MOST_AXES = 1024
# An axis is damped when its singular value is below this share of its head's mean: it is noise.
DAMPING = 0.3
# Whole weights take memory in proportion to the context, so they are kept for no more queries.
MOST_WEIGHED_QUERIES = 2000


class UnreadableAttention(AuditError):
    """The queries do not all attend to one set of keys."""


@dataclass(frozen=True)
class Embedded:
    seen: Observation
    queries: Array
    """(queries, axes)"""


@dataclass(frozen=True)
class _Basis:
    """Takes the queries of one ensemble member's layer into the space."""

    mean_BD: Tensor
    turn_BDD: Tensor
    slots: Tensor
    signs: Tensor

    def add_into(self, points_AR: Tensor, values_BDR: Tensor) -> None:
        points_AR.index_add_(0, self.slots, values_BDR.flatten(0, 1) * self.signs)


class AttentionSpace:
    """Fixed by a first batch of queries, which should be like the context's rows.

    `shares` says how much each of these queries counts; by default they count alike.
    """

    def __init__(self, fitted: Estimator, X: pd.DataFrame, shares: Array | None = None) -> None:
        self._fitted = fitted
        self._survey = _Survey(np.ones(len(X)) if shares is None else shares)
        try:
            self.first = self.embed(X)
        except AuditError as error:
            raise UnreadableAttention(str(error)) from error
        self.keys: Array = self._points(self._survey.keys_AN)
        """(context rows, axes)"""
        weights_MN = self._survey.last_layer_MN
        self.last_layer: Array = (weights_MN / weights_MN.sum(1, keepdim=True)).numpy()
        """(queries, context rows): the last layer's weights, for the first of the first batch."""

    def embed(self, X: pd.DataFrame) -> Embedded:
        reader = _Reader(self._survey, len(X))
        seen = observe(self._fitted, X, Request(reader=reader))
        self._survey.is_finished = True
        return Embedded(seen, self._points(reader.queries_AM))

    def _points(self, points_AR: Tensor) -> Array:
        return points_AR[: self._survey.axes].T.contiguous().numpy()


class _Survey:
    """What the first batch teaches: a basis for each layer of each member, keys and weights."""

    def __init__(self, shares: Array) -> None:
        self.shares_M = torch.tensor(shares, dtype=torch.float32)
        self.bases: dict[tuple[str, int], _Basis] = {}
        self.keys_AN = torch.zeros(MOST_AXES, 0)
        self.last_layer_MN = torch.zeros(min(len(shares), MOST_WEIGHED_QUERIES), 0)
        self._layers: list[str] = []
        self.axes = 0
        self.is_finished = False
        self._random = torch.Generator().manual_seed(0)

    def learn(self, call: Call, q_BMD: Tensor) -> _Basis:
        if self.is_finished or q_BMD.shape[1] < FEWEST_QUERIES:
            raise AuditError("Each query attends to a context of its own.")
        shares_M1 = self.shares_M[call.queries, None] / self.shares_M[call.queries].mean()
        mean_BD = (q_BMD * shares_M1).mean(1)
        k_BND = call.k_GJND.flatten(0, 1).float().cpu()
        k_BND = k_BND - k_BND.mean(1, keepdim=True)
        q_factor, q_inverse = whitener((q_BMD - mean_BD[:, None]) * shares_M1.sqrt())
        k_factor, k_inverse = whitener(k_BND)
        left, values, right = torch.linalg.svd(q_factor.mT @ k_factor)
        damping = (values / (values + DAMPING * values.mean(1, keepdim=True))).sqrt()[..., None]

        count = values.numel()
        slots = torch.arange(self.axes, self.axes + count) % MOST_AXES
        signs = torch.randint(2, (count, 1), generator=self._random) * 2.0 - 1
        self.axes += count
        basis = _Basis(mean_BD, (damping * left.mT @ q_inverse).float(), slots, signs)
        keys_AN = torch.zeros(MOST_AXES, k_BND.shape[1])
        basis.add_into(keys_AN, (damping * right @ k_inverse).float() @ k_BND.mT)
        self.keys_AN = _add_by_row(self.keys_AN, keys_AN, call.rows)
        return basis

    def weigh(self, call: Call, tiles: Iterable[Tile]) -> None:
        if call.layer not in self._layers:
            self._layers.append(call.layer)
            self.last_layer_MN = self.last_layer_MN[:, :0]
        if call.layer != self._layers[-1]:
            return
        weights_MN = torch.zeros(len(self.last_layer_MN), call.k_GJND.shape[2])
        for tile in tiles:
            kept_mN = weights_MN[tile.queries]
            if not len(kept_mN):
                break
            kept_mN += tile.weights_HmN[:, : len(kept_mN)].sum(0).cpu()
        self.last_layer_MN = _add_by_row(self.last_layer_MN, weights_MN, call.rows)


class _Reader:
    def __init__(self, survey: _Survey, queries: int) -> None:
        self._survey = survey
        self.queries_AM = torch.zeros(MOST_AXES, queries)
        self._visits: Counter[tuple[str, int]] = Counter()

    def read(self, call: Call, tiles: Iterable[Tile]) -> None:
        # Queries that arrive in several batches meet the members in the same order.
        self._visits[call.layer, call.queries.start] += 1
        place = call.layer, self._visits[call.layer, call.queries.start]
        by_key_head = call.q_GHMD.unflatten(1, (call.k_GJND.shape[1], -1))
        q_BMD = sum_over(by_key_head, 2).flatten(0, 1).float().cpu()
        if place not in self._survey.bases:
            self._survey.bases[place] = self._survey.learn(call, q_BMD)
        basis = self._survey.bases[place]
        turned_BDM = basis.turn_BDD @ (q_BMD - basis.mean_BD[:, None]).mT
        basis.add_into(self.queries_AM[:, call.queries], turned_BDM)
        if not self._survey.is_finished:
            self._survey.weigh(call, tiles)


def _add_by_row(total_RN: Tensor, values_RN: Tensor, rows: Tensor | None) -> Tensor:
    """`rows` says which context row each column of the values belongs to."""
    rows = torch.arange(values_RN.shape[1]) if rows is None else rows.cpu()
    missing = max(0, int(rows.max()) + 1 - total_RN.shape[1])
    return torch.nn.functional.pad(total_RN, (0, missing)).index_add_(1, rows, values_RN)
