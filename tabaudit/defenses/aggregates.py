"""Rows that stand for groups. No value held by fewer than k rows comes through."""

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from tabaudit.arrays import Array

FEW_VALUES = 12


def _shared(column: Array, k: int) -> Array:
    """Whether at least k rows hold the cell's value. Being missing is a value too."""
    _, which, counts = np.unique(column, return_inverse=True, return_counts=True)
    return np.asarray(counts[which] >= k)


def _commonest(column: Array) -> float:
    values, counts = np.unique(column, return_counts=True)
    return float(values[counts.argmax()])


def without_rare_values(
    matrix: Array, categorical: Array, k: int, rng: np.random.Generator
) -> Array:
    """Rare categories and rare gaps become the column's typical value, and extremes are capped."""
    matrix = matrix.copy()
    for index, column in enumerate(matrix.T):
        gaps = np.isnan(column)
        if categorical[index]:
            shared = _shared(column, k)
            column[~shared] = _commonest(column[shared]) if shared.any() else np.nan
        elif (~gaps).sum() < k:
            column[:] = np.nan
        else:
            column[~gaps] = capped(column[~gaps], k, rng)
            if 0 < gaps.sum() < k:
                column[gaps] = typical(column, False, k)
    return matrix


def capped(values: Array, k: int, rng: np.random.Generator) -> Array:
    """At least k rows share each end, so that no mean is one outlier in disguise.

    How many is random, or the ends of two releases would show that an extreme row had left.
    """
    counts = k + rng.integers(min(k, len(values) // 20) + 1, size=2).clip(max=len(values) - k)
    low, high = -_ceiling(-values, counts[0], k), _ceiling(values, counts[1], k)
    return np.asarray(
        values.clip(low, high) if low <= high else np.full(len(values), values.mean())
    )


def _ceiling(values: Array, count: int, k: int) -> float:
    kth = np.sort(values)[-count]
    below = values[values < kth]
    if (values == kth).sum() >= k:
        return float(kth)
    return float(kth + below.max()) / 2 if len(below) else -np.inf


def typical(column: Array, categorical: bool, k: int) -> float:
    known = column[~np.isnan(column)]
    if categorical or len(known) < k:
        return _commonest(column)
    common = _commonest(known)
    if (known == common).sum() >= max(k, len(known) / 4):
        return common
    # Coarsely rounded: an exact mean, in two releases, would give away the row between them.
    low, middle, high = np.quantile(known, [0.25, 0.5, 0.75])
    step = 10 ** np.floor(np.log10(high - low or np.ptp(known)))
    return float((np.floor(middle / step) + 0.5) * step)


def centroids(matrix: Array, categorical: Array, groups: list[Array]) -> Array:
    """Each group's means and commonest categories."""
    sizes = np.array([len(group) for group in groups])
    owner, rows = np.repeat(np.arange(len(groups)), sizes), matrix[np.concatenate(groups)]
    result = np.empty((len(groups), matrix.shape[1]))
    for index, column in enumerate(rows.T):
        gaps = np.isnan(column)
        if categorical[index]:
            values, code = np.unique(column, return_inverse=True)
            cells, counts = np.unique(owner * len(values) + code, return_counts=True)
            winners = cells[np.argsort(counts, kind="stable")]
            result[winners // len(values), index] = values[winners % len(values)]
        else:
            # Gaps are filled first, or a group with one known value would copy it.
            filled = np.where(gaps, column[~gaps].mean() if (~gaps).any() else np.nan, column)
            mostly_missing = np.bincount(owner, gaps) > sizes / 2
            result[:, index] = np.where(mostly_missing, np.nan, np.bincount(owner, filled) / sizes)
    return result


def redrawn(
    matrix: Array,
    categorical: Array,
    groups: list[Array],
    owner: Array,
    own_share: Array,
    k: int,
    rng: np.random.Generator,
) -> Array:
    """One new row for each entry of `owner`, a group number.

    Each cell follows its group's spread in that column, or with chance 1 - `own_share` the whole
    table's. A Gaussian copula keeps the correlations that clearly hold within groups.
    """
    sizes = np.array([len(group) for group in groups])
    starts, source = sizes.cumsum() - sizes, np.repeat(np.arange(len(groups)), sizes)
    rows = np.nan_to_num(matrix[np.concatenate(groups)], nan=np.inf)
    quantiles = _correlated_quantiles(rows, source, len(owner), rng)
    result = np.empty_like(quantiles)
    for index, (column, quantile) in enumerate(zip(rows.T, quantiles.T, strict=True)):
        overall = np.sort(column)
        own = column[np.lexsort((column, source))][
            starts[owner] + (quantile * sizes[owner]).astype(int)
        ]
        drawn = np.where(
            rng.random(len(owner)) < own_share[owner],
            own,
            overall[(quantile * len(column)).astype(int)],
        )
        result[:, index] = drawn if categorical[index] else _blur_rare(drawn, overall, k, rng)
    return np.where(np.isinf(result), np.nan, result)


def _correlated_quantiles(
    rows: Array, source: Array, count: int, rng: np.random.Generator
) -> Array:
    scores = ndtri(rankdata(rows, axis=0) / (len(rows) + 1))
    sums = np.stack([np.bincount(source, column) for column in scores.T], axis=1)
    scores -= (sums / np.bincount(source)[:, None])[source]
    scores /= scores.std(0) + 1e-9
    correlation = scores.T @ scores / len(rows)
    # A correlation within sampling noise carries only the members' own marks.
    correlation[np.abs(correlation) < 4 / np.sqrt(len(rows))] = 0
    np.fill_diagonal(correlation, 1)
    variances, directions = np.linalg.eigh(correlation)
    factor = directions * np.sqrt(np.maximum(variances, 0.02))
    normal = rng.standard_normal((count, len(factor))) @ factor.T / np.linalg.norm(factor, axis=1)
    return np.asarray(np.minimum(ndtr(normal), 1 - 1e-12))


def _knots(ordered: Array, k: int) -> tuple[Array, Array]:
    """The middle rank of each run of at least k sorted values, and its mean without outliers."""
    runs = max(1, len(ordered) // k)
    edges = np.arange(runs + 1) * len(ordered) // runs
    trim = np.diff(edges) // 5
    bounds = np.c_[edges[:-1] + trim, edges[1:] - trim]
    sums = np.add.reduceat(np.append(ordered, 0), bounds.ravel())[::2]
    return (edges[:-1] + edges[1:]) / 2, sums / (bounds[:, 1] - bounds[:, 0])


def _blur_rare(drawn: Array, ordered: Array, k: int, rng: np.random.Generator) -> Array:
    """A rare number moves by up to k ranks, along a line through the means of k neighbors."""
    known = ordered[np.isfinite(ordered)]
    first, last = known.searchsorted(drawn), known.searchsorted(drawn, "right")
    rare = np.isfinite(drawn) & (last - first < k)
    if not rare.any():
        return drawn
    values, counts = np.unique(known, return_counts=True)
    if len(values) <= FEW_VALUES and (counts >= k).any():
        common = values[counts >= k]
        drawn[rare] = common[np.abs(drawn[rare, None] - common).argmin(1)]
    else:
        drawn[rare] = np.interp(first[rare] + rng.uniform(-k, k, rare.sum()), *_knots(known, k))
    return drawn
