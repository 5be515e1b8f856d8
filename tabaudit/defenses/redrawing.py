"""New rows from the spread of groups: noisy histograms for each column, joined by a copula."""

import numpy as np
from scipy.special import ndtr

from tabaudit.arrays import Array
from tabaudit.defenses import copula
from tabaudit.defenses.levels import Levels, level_at

# The noise on a group's histogram has about this spread, as a share of the size asked for.
NOISE = 0.14
# No class falls below this part of its true share, nor below this many rows.
LEAST_PART, FEWEST_ROWS = 1 / 3, 2


def allot(sizes: Array, kinds: Array, count: int, rng: np.random.Generator) -> Array:
    """The group of each new row, in order. Each kind's total is blurred, and none is left out."""
    kind = np.unique(kinds, return_inverse=True)[1]
    totals = np.bincount(kind, sizes)
    blurred = np.maximum(rng.normal(totals, np.sqrt(totals)), LEAST_PART * totals)
    blurred = np.maximum(blurred, FEWEST_ROWS * totals.sum() / count)
    ends = (sizes * (blurred / totals)[kind]).cumsum()
    return np.searchsorted(ends / ends[-1], (np.arange(count) + rng.random()) / count)


def redrawn(
    matrix: Array,
    categorical: Array,
    groups: list[Array],
    owner: Array,
    size: int,
    k: int,
    rng: np.random.Generator,
) -> Array:
    """One new row for each entry of `owner`, a group number. `size` sets the noise."""
    sizes = np.array([len(group) for group in groups])
    source = np.repeat(np.arange(len(groups)), sizes)
    rows = np.nan_to_num(matrix[np.concatenate(groups)], nan=np.inf)
    quantiles = _correlated_quantiles(rows, source, len(owner), rng)
    used, place = np.unique(owner, return_inverse=True)
    slot = np.full(len(groups), -1)
    slot[used] = np.arange(len(used))
    result = np.empty_like(quantiles)
    for index, (column, quantile) in enumerate(zip(rows.T, quantiles.T, strict=True)):
        levels = Levels.of(column, categorical[index], k, rng)
        # The last line gathers the groups that no new row comes from.
        counts = np.zeros((len(used) + 1, len(levels.low)))
        np.add.at(counts, (slot[source], levels.of_row), 1)
        edges = _noisy_edges(counts[:-1], counts.sum(0), NOISE * size, rng)[place]
        result[:, index] = levels.values(*level_at(edges, quantile))
    return result


def _noisy_edges(counts: Array, totals: Array, noise: float, rng: np.random.Generator) -> Array:
    """For each group, the share of its rows below each level: 0 first, and 1 last.

    All groups get the same noise, so it weighs most on small classes, which need it most. Where
    it drowns a group, its shares lean on those of the whole table.
    """
    shares, sizes = totals / totals.sum(), counts.sum(1, keepdims=True)
    errors = np.sqrt(shares) * rng.standard_normal((len(counts) + 1, len(shares)))
    errors -= shares * errors.sum(1, keepdims=True)
    whole = shares + errors[-1] * np.sqrt(totals.sum() + noise**2) / totals.sum()
    own, trust = (counts + noise * errors[:-1]) / sizes, sizes**2 / (sizes**2 + noise**2)
    below = (trust * own + (1 - trust) * whole).cumsum(1).clip(0, 1)[:, :-1]
    rising = np.maximum.accumulate(below, 1) + np.minimum.accumulate(below[:, ::-1], 1)[:, ::-1]
    return np.column_stack([np.zeros(len(counts)), rising / 2, np.ones(len(counts))])


def _correlated_quantiles(
    rows: Array, source: Array, count: int, rng: np.random.Generator
) -> Array:
    """A Gaussian copula with the correlations that clearly hold within groups."""
    scores = copula.normal_scores(rows)
    sums = np.stack([np.bincount(source, column) for column in scores.T], axis=1)
    scores -= (sums / np.bincount(source)[:, None])[source]
    correlation = copula.correlations(scores)
    correlation += copula.errors_of(correlation, len(rows), rng)
    correlation[~copula.is_clear(correlation, len(rows))] = 0
    np.fill_diagonal(correlation, 1)
    normal = copula.even_normals(correlation, count, rng)
    return np.asarray(np.minimum(ndtr(normal), 1 - copula.EDGE))
