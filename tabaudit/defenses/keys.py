"""The AMIA paper's defenses, which edit attention and leave the rows in place."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from tabaudit.arrays import Array
from tabaudit.data.geometry import strata
from tabaudit.defenses.base import Defense, require
from tabaudit.defenses.description import Option
from tabaudit.estimators import Estimator, TableLike
from tabaudit.models.capture import Observation, Request, observe
from tabaudit.models.edits import Call

if TYPE_CHECKING:
    from torch import Tensor

GATE_MARGIN = 1e-3
"""A share of the threshold. It keeps rounding from letting the lowest member through."""
LEAST_WEIGHT = 1e-30
"""A query that loses all its weights attends to every row alike, and not to none."""


class AggregatedKeys(Defense):
    """In each head, a key keeps `alpha` of itself; the rest is the mean of k keys of its class."""

    name = "keys"
    edits_attention = True
    options: ClassVar[tuple[Option, ...]] = (
        Option("k", "whole", "the fewest rows behind a key", lowest=2),
        Option("alpha", "number", "the share of each key to keep", lowest=0, highest=1),
    )
    usual_grid: ClassVar = {"k": (5, 20)}

    def __init__(self, estimator: Estimator, k: int = 5, alpha: float = 0.0) -> None:
        self.estimator, self.k, self.alpha = estimator, k, alpha

    def explain(self) -> str:
        return f"The real rows stay, but queries attend to averages of {self.k} of them."

    def observe(self, X: TableLike, request: Request) -> Observation:
        require(self.k >= 2 and 0 <= self.alpha < 1, "k must be at least 2, and alpha in [0, 1).")
        _, targets = self.context_
        stratum = strata(targets, self.task)
        edited = request.with_keys(lambda call: self._aggregate(call, stratum))
        return observe(self.estimator_, X, edited)

    def _aggregate(self, call: Call, stratum: Array) -> Tensor:
        # On demand, so that listing the defenses does not load torch.
        from tabaudit.models.averaging import averaged_keys

        return averaged_keys(call, stratum, self.k).lerp(call.k_GJND, self.alpha)


class GatedKeys(AggregatedKeys):
    """Aggregates keys only for queries whose AMIA score reaches this `quantile` of the members'.

    Being defended can itself mark a member.
    """

    name = "gated-keys"
    options = (
        *AggregatedKeys.options,
        Option("quantile", "number", "the threshold among members' scores", lowest=0, highest=1),
    )
    usual_grid: ClassVar = {}

    def __init__(
        self, estimator: Estimator, k: int = 5, alpha: float = 0.0, quantile: float = 0.0
    ) -> None:
        self.estimator, self.k, self.alpha, self.quantile = estimator, k, alpha, quantile

    def explain(self) -> str:
        return (
            "The real rows stay, but queries that look like members attend to averages of "
            f"{self.k} of them."
        )

    def fit(self, X: TableLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        super().fit(X, y, groups)
        self.threshold_ = float(np.quantile(self.gate_scores(self.context_[0]), self.quantile))
        return self

    def gate_scores(self, X: TableLike) -> Array:
        return observe(self.estimator_, X, Request(watched=np.shape(X)[0])).amia

    def observe(self, X: TableLike, request: Request) -> Observation:
        require(request.reader is None, "Gated keys have no single set of attention maps.")
        gated = self.gate_scores(X) >= self.threshold_ - GATE_MARGIN * abs(self.threshold_)
        return super().observe(X, request).where(gated, observe(self.estimator_, X, request))


class AttentionDropout(Defense):
    """Queries lose each attention weight with chance `rate`."""

    name = "dropout"
    edits_attention = True
    options = (Option("rate", "number", "the share of weights to drop", lowest=0, highest=1),)

    def __init__(
        self, estimator: Estimator, rate: float = 0.3, random_state: int | None = None
    ) -> None:
        self.estimator, self.rate, self.random_state = estimator, rate, random_state

    def explain(self) -> str:
        return f"The real rows stay, but each query loses {self.rate:.0%} of its attention weights."

    def observe(self, X: TableLike, request: Request) -> Observation:
        require(0 < self.rate < 1, "The dropout rate must be between 0 and 1.")
        rng = np.random.default_rng(self.random_state)

        def drop(weights: Tensor) -> Tensor:
            is_kept = rng.random(weights.shape, np.float32) >= self.rate
            kept = weights * weights.new_tensor(is_kept) + LEAST_WEIGHT
            return kept / kept.sum(-1, keepdim=True)

        return observe(self.estimator_, X, request.with_weights(drop))
