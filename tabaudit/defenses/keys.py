"""The AMIA paper's defenses, which edit attention and leave the rows in place."""

from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from tabaudit.arrays import Array
from tabaudit.data.geometry import strata
from tabaudit.defenses.base import Defense, require
from tabaudit.defenses.description import Option
from tabaudit.models.capture import Observation, Request, observe
from tabaudit.models.tap import Call


class AggregatedKeys(Defense):
    """In each head, a key keeps `alpha` of itself; the rest is the mean of k keys of its class."""

    name = "keys"
    edits_attention = True
    options: ClassVar[tuple[Option, ...]] = (
        Option("k", "whole", "the fewest rows behind a key", lowest=2),
        Option("alpha", "number", "the share of each key to keep", lowest=0, highest=1),
    )
    usual_grid: ClassVar = {"k": (5, 20)}

    def __init__(self, estimator: Any, k: int = 5, alpha: float = 0.0) -> None:
        self.estimator, self.k, self.alpha = estimator, k, alpha

    def explain(self) -> str:
        return f"The real rows stay, but queries attend to averages of {self.k} of them."

    def observe(self, X: Any, request: Request) -> Observation:
        require(self.k >= 2 and 0 <= self.alpha < 1, "k must be at least 2, and alpha in [0, 1).")
        stratum = torch.tensor(strata(self.context_[1], self.task))
        edited = request.with_keys(lambda call: self._aggregate(call, stratum))
        return observe(self.estimator_, X, edited)

    def _aggregate(self, call: Call, stratum: Tensor) -> Tensor:
        keys = call.k_GJND
        stratum = stratum.to(keys.device)[slice(None) if call.rows is None else call.rows]
        # Classes too small for a group are pooled, and join the largest if that is still too few.
        small = stratum.bincount()[stratum] < self.k
        stratum = stratum.masked_fill(
            small, -1 if small.sum() >= self.k else int(stratum.mode().values)
        )
        means = torch.empty_like(keys)
        for value in stratum.unique():
            means[:, :, stratum == value] = _run_means(keys[:, :, stratum == value], self.k)
        return torch.lerp(means, keys, self.alpha)


def _run_means(keys_GJND: Tensor, k: int) -> Tensor:
    """Sort along the principal direction, and average runs of at least k."""
    count, centred = keys_GJND.shape[2], keys_GJND - keys_GJND.mean(2, keepdim=True)
    direction = torch.linalg.eigh((centred.mT @ centred).cpu().double())[1][..., -1:].to(centred)
    rank = (centred @ direction).argsort(2).argsort(2)
    run = (rank * max(1, count // k) // count).expand_as(keys_GJND)
    means = torch.zeros_like(keys_GJND).scatter_reduce_(
        2, run, keys_GJND, "mean", include_self=False
    )
    return means.gather(2, run)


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
        self, estimator: Any, k: int = 5, alpha: float = 0.0, quantile: float = 0.0
    ) -> None:
        self.estimator, self.k, self.alpha, self.quantile = estimator, k, alpha, quantile

    def explain(self) -> str:
        return (
            "The real rows stay, but queries that look like members attend to averages of "
            f"{self.k} of them."
        )

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        super().fit(X, y, groups)
        self.threshold_ = float(np.quantile(self.gate_scores(self.context_[0]), self.quantile))
        return self

    def gate_scores(self, X: Any) -> Array:
        return observe(self.estimator_, X, Request(watched=len(X))).amia

    def observe(self, X: Any, request: Request) -> Observation:
        require(request.reader is None, "Gated keys have no single set of attention maps.")
        # The margin keeps rounding from letting the lowest member through.
        gated = self.gate_scores(X) >= self.threshold_ - 1e-3 * abs(self.threshold_)
        return super().observe(X, request).where(gated, observe(self.estimator_, X, request))


class AttentionDropout(Defense):
    """Queries lose each attention weight with chance `rate`."""

    name = "dropout"
    edits_attention = True
    options = (Option("rate", "number", "the share of weights to drop", lowest=0, highest=1),)

    def __init__(self, estimator: Any, rate: float = 0.3, random_state: int | None = None) -> None:
        self.estimator, self.rate, self.random_state = estimator, rate, random_state

    def explain(self) -> str:
        return f"The real rows stay, but each query loses {self.rate:.0%} of its attention weights."

    def observe(self, X: Any, request: Request) -> Observation:
        require(0 < self.rate < 1, "The dropout rate must be between 0 and 1.")
        rng = np.random.default_rng(self.random_state)

        def drop(weights: Tensor) -> Tensor:
            kept = torch.from_numpy(rng.random(weights.shape, np.float32) >= self.rate)
            return torch.nn.functional.normalize(
                weights * kept.to(weights.device) + 1e-30, 1, -1, 0
            )

        return observe(self.estimator_, X, request.with_weights(drop))
