"""Which candidate has a key of its own in the context? No row of any member is known for this.

The map from a query to its key is learned from the best guesses so far, and then improves them.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.metrics.pairwise import euclidean_distances

from tabaudit.arrays import Array
from tabaudit.threats.key_map import KeyMap, main_directions, unit_length

STEPS = 4
KEYS_TRIED = 4
# Half of the people are members, and only their pairs are true.
PAIRED_SHARE = 0.5
# The log-likelihood of a distance, for each axis. Independent axes would give 0.5.
SHARPNESS = 0.15
# Before any map is learned, the distances deserve less trust.
FIRST_TRUST = 0.3


@dataclass(frozen=True)
class Match:
    """For each person and candidate, the nearest key."""

    key: Array
    closeness: Array
    """Minus the log of the squared distance."""
    lead: Array
    """How much closer it is than the next key."""


def match_keys(queries: Array, labels: Array, keys: Array, log_prior: Array) -> tuple[Match, Array]:
    """The match, and each candidate's chance by it and the prior.

    `queries` and `labels` are (people, candidates, axes).
    """
    sharpness = SHARPNESS * keys.shape[1]
    belief = softmax(log_prior, axis=1).astype(np.float32)
    directions = main_directions(_mean(queries, belief))
    match = _nearest(unit_length(queries), unit_length(keys), belief)
    belief = softmax(log_prior + FIRST_TRUST * sharpness * match.closeness, axis=1)
    for _ in range(STEPS):
        belief = belief.astype(np.float32)
        people, own_keys = _likely_pairs(match, belief)
        key_map = KeyMap.learn(
            _mean(queries, belief)[people],
            _mean(labels, belief)[people],
            keys[own_keys],
            directions,
        )
        expected = key_map.expected(np.concatenate(queries), np.concatenate(labels))
        match = _nearest(expected.reshape(queries.shape), keys @ key_map.of_key, belief)
        belief = softmax(log_prior + sharpness * match.closeness, axis=1)
    return match, belief


def _mean(points: Array, belief: Array) -> Array:
    return np.asarray(np.einsum("pc,pca->pa", belief, points))


def _nearest(points: Array, keys: Array, belief: Array) -> Match:
    """A person's candidates lie close together, so they share a short list of keys."""
    listed = euclidean_distances(_mean(points, belief), keys).argsort(1)[:, :KEYS_TRIED]
    near = keys[listed]
    squares = np.square(points).sum(2)[:, :, None] + np.square(near).sum(2)[:, None]
    closeness = -np.log(np.maximum(squares - 2 * points @ near.transpose(0, 2, 1), 1e-6))
    best_two = np.sort(closeness, axis=2)[:, :, -2:]
    key = np.take_along_axis(listed, closeness.argmax(2), axis=1)
    return Match(key, best_two[:, :, -1], best_two[:, :, -1] - best_two[:, :, 0])


def _likely_pairs(match: Match, belief: Array) -> tuple[Array, Array]:
    """The people whose key is clearest, with one person to a key."""
    best = np.arange(len(belief)), belief.argmax(1)
    clearest_first = np.argsort(-match.lead[best], kind="stable")
    keys = match.key[best][clearest_first]
    first_claims = np.sort(np.unique(keys, return_index=True)[1])
    kept = first_claims[: int(PAIRED_SHARE * len(belief))]
    return clearest_first[kept], keys[kept]
