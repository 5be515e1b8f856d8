"""Rows that stand for groups. No value held by fewer than k people is copied."""

import numpy as np

from tabaudit.arrays import Array


def _shared(column: Array, k: int) -> Array:
    """Whether at least k rows hold the cell's value. Being missing is a value too."""
    _, which, counts = np.unique(column, return_inverse=True, return_counts=True)
    return np.asarray(counts[which] >= k)


def held_by_enough(counts: Array, k: int, rng: np.random.Generator) -> Array:
    """The bar is random, from k to 2k: just clearing a fixed one would mark the holders."""
    return np.asarray(counts >= rng.uniform(k, 2 * k, counts.shape))


def _commonest(column: Array) -> float:
    values, counts = np.unique(column, return_counts=True)
    return float(values[counts.argmax()])


def without_rare_values(
    matrix: Array, categorical: Array, extremes: Array, k: int, rng: np.random.Generator
) -> Array:
    """Rare categories become blanks, and extremes are capped. Each row is one person.

    `extremes` stacks two such matrices: each person's lowest and highest values in any row.

    Where fewer than k cells are blank, the blank is rare too. Among categories those cells then
    follow the shares of the rest, as if they were not there, so that no one value gains by them.
    """
    matrix = matrix.copy()
    for index, column in enumerate(matrix.T):
        if categorical[index]:
            column[~_shared(column, k)] = np.nan
        gaps = np.isnan(column)
        if (~gaps).sum() < k:
            column[:] = np.nan
            continue
        if not categorical[index]:
            column[~gaps] = capped(column[~gaps], k, rng, extremes[:, ~gaps, index])
        if gaps.sum() < k and categorical[index]:
            column[gaps] = rng.choice(column[~gaps], gaps.sum())
        elif 0 < gaps.sum() < k:
            column[gaps] = typical(column, False, k)
    return matrix


def capped(values: Array, k: int, rng: np.random.Generator, extremes: Array | None = None) -> Array:
    """At least k people share each end, so that no mean is one outlier in disguise.

    How many is random, or the ends of two releases would show that an extreme row had left.
    """
    counts = k + rng.integers(min(k, len(values) // 20) + 1, size=2).clip(max=len(values) - k)
    lowest, highest = (values, values) if extremes is None else extremes
    low, high = -_ceiling(-lowest, counts[0], k, rng), _ceiling(highest, counts[1], k, rng)
    return np.asarray(
        values.clip(low, high) if low <= high else np.full(len(values), typical(values, False, k))
    )


def _ceiling(values: Array, count: int, k: int, rng: np.random.Generator) -> float:
    ordered = np.sort(values)
    # Where so many would leave the column with one value, k are enough.
    kth = ordered[-count] if ordered[-count] > np.median(values) else ordered[-k]
    below = values[values < kth]
    if (values == kth).sum() >= k:
        return float(kth)
    # Not the midpoint: that would name both neighbors to someone who knows the candidates.
    return float(rng.uniform(below.max(), kth)) if len(below) else -np.inf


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
