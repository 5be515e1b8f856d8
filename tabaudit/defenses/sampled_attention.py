"""The Gaussian sampling mechanism for attention (Gao, Song and Yang, arXiv 2305.04701)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from pydantic import JsonValue
from scipy.special import softmax

from tabaudit.arrays import Array
from tabaudit.defenses.base import Defense, require
from tabaudit.defenses.description import Option, Settings, Situation
from tabaudit.estimators import Estimator, TableLike
from tabaudit.models.capture import Observation, Request, observe
from tabaudit.models.edits import Call

if TYPE_CHECKING:
    from torch import Tensor

LARGEST_ENTRY = 0.1
"""The paper's error bound needs every entry of A = XX' below this."""
LARGEST_GAP = 0.1
"""It also needs the sample to be spectrally this close to A."""
SMALLEST_EIGENVALUE_RATIO = 1e-12
"""Below this share of the largest, an eigenvalue is rounding noise and A counts as singular."""
CHECKED_QUERIES = 32
"""Enough to find a logit that is too large, since real heads miss the condition by far."""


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

    Args:
        X: One row for each token.
        samples: The number of draws. More draws give less error and less privacy.
        epsilon: The privacy loss to stay within.
        delta: The chance that the loss is larger.
        move: The most that one record changes XX'.
        least_eigenvalue: The least eigenvalue that XX' can have.
        seed: Makes the draws repeatable, which forfeits the guarantee.

    Returns:
        The attention, its error, and the conditions of the guarantee that are not met.

    Example:
        >>> X = 0.2 * np.eye(3)
        >>> private_attention(X, 1000, 1, 1e-6, move=1e-5, least_eigenvalue=0.03).private
        True
        >>> private_attention(X, 1000, 1, 1e-6, move=1e-2, least_eigenvalue=0.03).unmet
        ["one record moves XX' too far for this many samples"]
    """
    require(
        samples > 0 and epsilon > 0 and 0 < delta < 1,
        "Samples and epsilon must be positive, and delta in (0, 1).",
    )
    gram = X @ X.T
    draws = X @ np.random.default_rng(seed).standard_normal((X.shape[1], samples))
    sampled = draws @ draws.T / samples
    unmet = []
    if least_eigenvalue <= 0 or np.linalg.eigvalsh(gram)[0] < least_eigenvalue:
        unmet.append("XX' has an eigenvalue below the least that was stated")
    elif move / least_eigenvalue > largest_safe_move(epsilon, delta, samples):
        unmet.append("one record moves XX' too far for this many samples")
    if seed is not None:
        unmet.append("the draws are seeded")
    attention = softmax(sampled, axis=1)
    error = float(np.abs(attention - softmax(gram, axis=1)).max())
    return SampledAttention(attention, error, _error_bound(gram, sampled), unmet)


def _error_bound(gram: Array, sampled: Array) -> float | None:
    eigenvalues, directions = np.linalg.eigh(gram)
    largest = np.abs(gram).max()
    if eigenvalues[0] <= SMALLEST_EIGENVALUE_RATIO * eigenvalues[-1] or largest >= LARGEST_ENTRY:
        return None
    inverse_root = directions / np.sqrt(eigenvalues)
    ratios = np.linalg.eigvalsh(inverse_root.T @ sampled @ inverse_root)
    if ratios[0] <= 0:
        return None
    gap = np.abs(1 / ratios - 1).max()
    return float(4 * (1 + gap + 2 * largest) * largest) if gap < LARGEST_GAP else None


class PrivateAttention(Defense):
    """Applies the mechanism to the attention that is shown. Predictions stay as they were.

    X stacks a head's queries and keys. Real heads have more rows than dimensions, so XX' is
    singular and no guarantee follows; `achieved` reports how many layers meet the conditions.
    """

    name = "private-attention"
    edits_attention = True
    options = (Option("samples", "whole", "Gaussian samples", lowest=1),)

    def __init__(
        self, estimator: Estimator, samples: int = 16, random_state: int | None = None
    ) -> None:
        self.estimator, self.samples, self.random_state = estimator, samples, random_state

    @classmethod
    def in_default_sweep(
        cls, situation: Situation, values: Mapping[str, Sequence[JsonValue]]
    ) -> bool:
        return False

    def explain(self) -> str:
        return "The real rows and the predictions stay, and the attention that is shown is noisy."

    def observe(self, X: TableLike, request: Request) -> Observation:
        require(self.samples > 0, "The number of samples must be positive.")
        rng = np.random.default_rng(self.random_state)

        def sample(call: Call) -> Tensor:
            # The draws are Xz, so the query-key block of their covariance is Q (zz' / samples) K'.
            groups, heads, _, width = call.k_GJND.shape
            z = call.k_GJND.new_tensor(rng.standard_normal((groups, heads, width, self.samples)))
            return call.k_GJND @ (z @ z.mT / self.samples)

        # Two passes, so that the predictions keep the edits of other defenses and lack this one.
        served = observe(self.estimator_, X, request.without_attention())
        if not request.reads_attention:
            return served
        shown = observe(self.estimator_, X, request.with_keys(sample))
        return replace(served, attention=shown.attention, top=shown.top)

    def achieved(self) -> Settings:
        checks: list[tuple[bool, bool]] = []

        def check(call: Call) -> Tensor:
            _, key_heads, keys, width = call.k_GJND.shape
            queries_by_key_head = call.q_GHMD.unflatten(1, (key_heads, -1))
            logits = queries_by_key_head @ call.k_GJND[:, :, None].mT
            rows = keys + call.q_GHMD.shape[2]
            checks.append((bool(logits.abs().max() < LARGEST_ENTRY), rows <= width))
            return call.k_GJND

        observe(self.estimator_, self.context_[0].head(CHECKED_QUERIES), Request().with_keys(check))
        small, full_rank = np.mean(checks, axis=0)
        return {
            "share_of_layers_with_small_logits": float(small),
            "share_of_layers_with_full_rank": float(full_rank),
            "guarantee": False,
        }
