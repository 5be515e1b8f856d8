"""A simulated serving interface, and the attacks that read logits back through it.

The attacks are those of Carlini et al., arXiv 2403.06634. Nothing here touches a network.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch

from tabaudit.arrays import Array

TOP_K, BIASED_AT_ONCE, LARGEST_BIAS = 5, 300, 100.0
QUERIES_PER_LOGIT = 4.0
# An entry this far below the last one shown changes no digit of the answer.
OUT_OF_REACH = 35.0


class Refused(Exception):
    """The server would not answer."""


@dataclass
class Server:
    """Answers for all inputs at once; `queries` counts those for one input."""

    logits: Array
    takes_bias: bool = True
    bias_with_log_probabilities: bool = True
    noise: float = 0.0
    decimals: int | None = None
    most_repeats: float = float("inf")
    """A monitor refuses an input that comes back more often."""
    queries: int = 0
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    @cached_property
    def _range(self) -> tuple[Array, Array]:
        return self.logits.min(0), self.logits.max(0)

    def _biased(self, bias: Array | None, entries: Array | slice = slice(None)) -> Array:
        if self.queries >= self.most_repeats or (bias is not None and not self.takes_bias):
            raise Refused
        self.queries += 1
        biased = self.logits[:, entries] + (0 if bias is None else bias[entries])
        if self.noise:
            biased += self.noise * self.rng.standard_normal(biased.shape, np.float32)
        return np.asarray(biased)

    def _shown(self, values: Array) -> Array:
        shown = values.astype(np.float32) if self.decimals is None else values.round(self.decimals)
        return shown.astype(float)

    def full(self) -> Array:
        return self._shown(self._biased(None))

    def top(self, bias: Array) -> tuple[Array, Array]:
        """For each input, the likeliest entries and their log-probabilities."""
        if not self.bias_with_log_probabilities:
            raise Refused
        low, high = self._range
        near = np.flatnonzero(high + bias > np.sort(low + bias)[-TOP_K] - OUT_OF_REACH)
        logs, places = torch.from_numpy(self._biased(bias, near)).log_softmax(1).topk(TOP_K)
        return near[places.numpy()], self._shown(logs.numpy())

    def argmax(self, bias: Array) -> int:
        return int(self._biased(bias)[0].argmax())


def through_top_k(server: Server) -> Array:
    """Lift K - 1 entries at a time beside entry 0, and read their distance from it."""
    found: Array = np.zeros(server.logits.shape)
    for start in range(1, found.shape[1], TOP_K - 1):
        bias, batch = np.zeros(found.shape[1]), slice(start, start + TOP_K - 1)
        bias[0] = bias[batch] = LARGEST_BIAS
        entries, logs = server.top(bias)
        shown = np.take_along_axis(logs, entries.argsort(1), 1)
        lifted = found[:, batch].shape[1]
        # In a last, short batch, entries without a bias fill the places between.
        found[:, batch] = shown[:, -lifted:] - shown[:, [0]]
    return found


def through_argmax(server: Server, span: float = 40.0) -> Array:
    """One input's logits, known only to lie within `span` of the largest."""
    count = server.logits.shape[1]
    top, found = server.argmax(np.zeros(count)), np.zeros(count)
    others = np.delete(np.arange(count), top)
    for batch in np.array_split(others, -(-len(others) // BIASED_AT_ONCE)):
        found[batch] = _narrow(server, np.append(top, batch), span)[1:]
    return found[None]


def _narrow(server: Server, entries: Array, span: float) -> Array:
    """Each answer says that one entry beat all the rest; shortest paths join these bounds."""
    size = len(entries)
    # most[i, j] bounds logit j less logit i from above.
    most = np.full((size, size), span)
    most[0], most[np.diag_indices(size)] = 0, 0
    bias, lean = np.full(server.logits.shape[1], -LARGEST_BIAS), size ** (-1 / (size - 1))
    for _ in range(int(QUERIES_PER_LOGIT * (size - 1)) - 1):
        # This bias makes every entry about as likely to win.
        bias[entries] = offsets = (1 - lean) * most[:, 0] - lean * most[0]
        winner = int((entries == server.argmax(bias)).argmax())
        reach = ((offsets[winner] - offsets)[:, None] + most).min(0)
        if reach[winner] < -1e-9:
            continue  # A noisy answer that contradicts earlier ones.
        np.minimum(most, most[:, [winner]] + reach, out=most)
    return np.asarray((most[0] - most[:, 0]) / 2)


def bits_of_precision(found: Array, logits: Array) -> float:
    """-log2 of the mean error, up to the constant that a softmax ignores."""
    error = found - logits
    return float(-np.log2(np.abs(error - np.median(error, axis=1, keepdims=True)).mean() + 2**-40))
