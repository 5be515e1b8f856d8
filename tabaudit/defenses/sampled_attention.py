"""The Gaussian sampling mechanism for attention (Gao, Song and Yang, arXiv 2305.04701)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from pydantic import JsonValue
from scipy.special import softmax
from torch import Tensor

from tabaudit.arrays import Array
from tabaudit.defenses.base import Defense, require
from tabaudit.defenses.description import Option, Settings, Situation
from tabaudit.models.capture import Observation, Request, observe
from tabaudit.models.tap import Call

LARGEST_ENTRY = 0.1


@dataclass(frozen=True)
class SampledAttention:
    attention: Array
    error: float
    """The largest change of an attention weight. It is computed from the data: don't release it."""
    error_bound: float | None
    """None unless every |A_ij| < 0.1 and the sample is spectrally close to A."""
    unmet: list[str]
    """Why the release has no privacy guarantee; empty if it has one."""

    @property
    def private(self) -> bool:
        return not self.unmet


def largest_safe_move(epsilon: float, delta: float, samples: int) -> float:
    """The most that one record may move A, as the Frobenius norm of A^-1/2 A' A^-1/2 - I.

    With eigenvalues d_i of that matrix, the privacy loss is a centred sum of d_i / 2 times
    chi-squares, plus a mean of at most samples * |d|^2 / 2. The Laurent-Massart tail bound gives
    mean + |d| * (sqrt(samples * t) + t) with t = log(1 / delta). Swapping A and A' turns |d| into
    at most |d| / (1 - |d|).
    """
    t = np.log(1 / delta)
    slope = np.sqrt(samples * t) + t
    move = min(0.5, (np.sqrt(slope**2 + 2 * samples * epsilon) - slope) / samples)
    return float(move / (1 + move))


def private_attention(
    X: Array,
    samples: int,
    epsilon: float,
    delta: float,
    *,
    move: float,
    least_eigenvalue: float,
    seed: int | None = None,
) -> SampledAttention:
    """Release softmax(B), where B is the covariance of `samples` draws from N(0, XX').

    You vouch that, for all data sets that could occur, one record changes XX' by at most `move`
    in Frobenius norm, and that its eigenvalues are at least `least_eigenvalue`.
    """
    require(
        samples > 0 and epsilon > 0 and 0 < delta < 1,
        "Samples and epsilon must be positive, and delta in (0, 1).",
    )
    gram = X @ X.T
    draws = X @ np.random.default_rng(seed).standard_normal((X.shape[1], samples))
    sampled = draws @ draws.T / samples
    eigenvalues, directions = np.linalg.eigh(gram)
    unmet, bound = [], None
    if least_eigenvalue <= 0 or eigenvalues[0] < least_eigenvalue:
        unmet.append("XX' has an eigenvalue below the least that was stated")
    elif move / least_eigenvalue > largest_safe_move(epsilon, delta, samples):
        unmet.append("one record moves XX' too far for this many samples")
    if seed is not None:
        unmet.append("the draws are seeded")
    if eigenvalues[0] > 1e-12 * eigenvalues[-1] and (r := np.abs(gram).max()) < LARGEST_ENTRY:
        root = directions / np.sqrt(eigenvalues)
        gap = np.abs(1 / np.maximum(np.linalg.eigvalsh(root.T @ sampled @ root), 1e-300) - 1).max()
        bound = float(4 * (1 + gap + 2 * r) * r) if gap < 0.1 else None
    attention = softmax(sampled, axis=1)
    return SampledAttention(
        attention, float(np.abs(attention - softmax(gram, axis=1)).max()), bound, unmet
    )


class PrivateAttention(Defense):
    """Applies the mechanism to the attention that is shown. Predictions stay as they were.

    X stacks a head's queries and keys. Real heads have more rows than dimensions, so XX' is
    singular and no guarantee follows; `achieved` reports how many layers meet the conditions.
    """

    name = "private-attention"
    edits_attention = True
    options = (Option("samples", "whole", "Gaussian samples", lowest=1),)

    def __init__(self, estimator: Any, samples: int = 16, random_state: int | None = None) -> None:
        self.estimator, self.samples, self.random_state = estimator, samples, random_state

    @classmethod
    def in_default_sweep(
        cls, situation: Situation, values: Mapping[str, Sequence[JsonValue]]
    ) -> bool:
        return False

    def explain(self) -> str:
        return "The real rows and the predictions stay, and the attention that is shown is noisy."

    def observe(self, X: Any, request: Request) -> Observation:
        require(self.samples > 0, "The number of samples must be positive.")
        rng = np.random.default_rng(self.random_state)

        def sample(call: Call) -> Tensor:
            # The draws are Xz, so the query-key block of their covariance is Q (zz' / samples) K'.
            groups, heads, _, width = call.k_GJND.shape
            z = torch.tensor(rng.standard_normal((groups, heads, width, self.samples))).to(
                call.k_GJND
            )
            return call.k_GJND @ (z @ z.mT / self.samples)

        # Two passes, so that the predictions keep the edits of other defenses and lack this one.
        served = observe(self.estimator_, X, replace(request, watched=0, reader=None))
        if not request.watched and request.reader is None:
            return served
        shown = observe(self.estimator_, X, request.with_keys(sample))
        return replace(served, attention=shown.attention)

    def achieved(self) -> Settings:
        checks: list[tuple[bool, bool]] = []

        def check(call: Call) -> Tensor:
            logits = (
                call.q_GHMD.unflatten(1, (call.k_GJND.shape[1], -1)) @ call.k_GJND[:, :, None].mT
            )
            rows, width = call.k_GJND.shape[2] + call.q_GHMD.shape[2], call.k_GJND.shape[3]
            checks.append((bool(logits.abs().max() < LARGEST_ENTRY), rows <= width))
            return call.k_GJND

        observe(self.estimator_, self.context_[0].head(32), Request().with_keys(check))
        small, full_rank = np.mean(checks, axis=0)
        return {
            "share_of_layers_with_small_logits": float(small),
            "share_of_layers_with_full_rank": float(full_rank),
            "guarantee": False,
        }
