"""Values, and pairs of values, that few people hold. All counts are of people, not rows."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import pdtr

from tabaudit.arrays import Array

# A value is rare if this share of the people hold it, or these few in a small table.
RARE_SHARE, RARE_PEOPLE = 0.02, 2
# It must also be this many times rarer than usual. In a column of names, no name stands out.
TIMES_RARER = 4
# Numbers within this many standard deviations are alike. Of a normal column, 1% is then rare.
ALIKE = 0.5
# A pair of values is unusual only if chance would hardly ever leave it so empty.
PAIR_ALPHA = 1e-3
# Pairs are sought among the most related columns, on a sample, and the emptiest ones are kept.
MOST_PAIRED_COLUMNS, MOST_PAIRS, SAMPLE_ROWS = 32, 40, 5000


@dataclass(frozen=True)
class Oddity:
    """For each row, the oddest thing of one kind."""

    strength: Array
    """The log of how many times rarer than usual it is."""
    columns: Array
    """(rows, 1 or 2): where it is. -1 where nothing is odd enough to name."""


def surprise(values: Array, is_category: bool, weight: Array) -> tuple[Array, Array]:
    """The log of how much rarer than usual each value is, and a mask of the rare ones."""
    holders = _holders(values, is_category, weight)
    ratio = np.median(holders) / holders
    return np.log(ratio), _few(holders, weight.sum()) & (ratio >= TIMES_RARER)


def rare_values(matrix: Array, categorical: Array, weight: Array) -> tuple[Oddity, Array]:
    """Each row's rarest value, and the surprise of all its values together."""
    strongest, total = np.zeros((2, len(matrix)))
    strongest_rare, column = np.zeros(len(matrix)), np.full(len(matrix), -1)
    for index, values in enumerate(matrix.T):
        strength, is_rare = surprise(values, categorical[index], weight)
        total += strength
        strongest = np.maximum(strongest, strength)
        rarest_yet = is_rare & (strength > strongest_rare)
        strongest_rare[rarest_yet], column[rarest_yet] = strength[rarest_yet], index
    return Oddity(strongest, column[:, None]), total


def unusual_pairs(bins: Array, weight: Array) -> Oddity:
    """Two values that are seen together far less often than each of them alone would suggest."""
    strongest, columns = np.zeros(len(bins)), np.full((len(bins), 2), -1)
    for first, second in _likeliest_pairs(bins, weight):
        cell, strength = _emptiness(bins[:, first], bins[:, second], weight)
        emptiest_yet = strength[cell] > strongest
        strongest[emptiest_yet] = strength[cell[emptiest_yet]]
        columns[emptiest_yet] = first, second
    return Oddity(strongest, columns)


def _few(holders: Array, people: float) -> Array:
    return holders <= max(RARE_PEOPLE, RARE_SHARE * people)


def _holders(values: Array, is_category: bool, weight: Array) -> Array:
    """The people who hold a value like each one. Being missing is a value too."""
    distinct, which = np.unique(values, return_inverse=True)
    holders = np.bincount(which, weight)
    known = ~np.isnan(distinct)
    if not is_category and known.any():
        numbers, reach = distinct[known], ALIKE * _spread(values[~np.isnan(values)])
        up_to = np.append(0, holders[known].cumsum())
        above, below = numbers + reach, numbers - reach
        holders[known] = up_to[numbers.searchsorted(above, "right")]
        holders[known] -= up_to[numbers.searchsorted(below)]
    # A person counts in full for each of their values.
    return np.asarray(np.maximum(holders[which], 1))


def _spread(numbers: Array) -> float:
    """Without the outliers, which would hide behind a spread of their own making."""
    low, high = np.quantile(numbers, [RARE_SHARE, 1 - RARE_SHARE])
    with np.errstate(over="ignore", invalid="ignore"):
        return float(np.nan_to_num(numbers.clip(low, high).std(), posinf=0))


def _likeliest_pairs(bins: Array, weight: Array) -> list[tuple[int, int]]:
    sample = np.random.default_rng(0).permutation(len(bins))[:SAMPLE_ROWS]
    bins, weight = bins[sample], weight[sample]
    emptiest = {
        (first, second): _emptiness(bins[:, first], bins[:, second], weight)[1].max()
        for first, second in combinations(_most_related(bins), 2)
    }
    pairs = [pair for pair, strength in emptiest.items() if strength > 0]
    return sorted(pairs, key=emptiest.__getitem__, reverse=True)[:MOST_PAIRS]


def _most_related(bins: Array) -> list[int]:
    scaled = ((bins - bins.mean(0)) / np.maximum(bins.std(0), 1e-9)).astype(np.float32)
    related = np.abs(scaled.T @ scaled)
    np.fill_diagonal(related, 0)
    return sorted(np.argsort(-related.max(0), kind="stable")[:MOST_PAIRED_COLUMNS].tolist())


def _emptiness(first: Array, second: Array, weight: Array) -> tuple[Array, Array]:
    """Each row's cell in the table of two columns, and for each cell the strength, or 0."""
    height, width, people = first.max() + 1, second.max() + 1, weight.sum()
    cell = first * width + second
    seen = np.bincount(cell, weight, height * width)
    table = seen.reshape(height, width)
    expected = np.outer(table.sum(1), table.sum(0)).ravel() / people
    ratio = expected / np.maximum(seen, 1)
    unusual = (seen > 0) & _few(seen, people) & (ratio >= TIMES_RARER)
    unusual[unusual] = pdtr(np.ceil(seen[unusual]), expected[unusual]) <= PAIR_ALPHA
    return cell, np.log(np.where(unusual, ratio, 1))
