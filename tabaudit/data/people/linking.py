"""Groups of rows, as one code for each row. The code -1 puts a row in no group."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tabaudit.arrays import Array
from tabaudit.data.people.coded import Pairs, pairs_within

# Links that chain this many groups, and this share of the table, into one are not about a person.
MOST_GROUPS_JOINED = 20
GIANT_SHARE = 0.05


def components(pairs: Pairs, rows: int) -> Array:
    links = coo_array((np.ones(len(pairs), dtype=bool), (pairs.first, pairs.second)), (rows, rows))
    return np.asarray(connected_components(links, directed=False)[1])


def joined(first: Array, second: Array) -> Array:
    """Rows are together if either grouping, or a chain through both, puts them together."""
    one, other = pairs_within(first), pairs_within(second)
    both = Pairs(np.append(one.first, other.first), np.append(one.second, other.second))
    return components(both, len(first))


def joined_without_giants(people: Array, links: Array) -> Array:
    """`people` joined by `links`, except where that would chain much of the table together."""
    together = joined(people, links)
    members = pd.Series(people).groupby(together).transform("nunique").to_numpy()
    giant = (members > MOST_GROUPS_JOINED) & (sizes(together) > GIANT_SHARE * len(people))
    return joined(people, np.where(giant, -1, links))


def completed(groups: Array) -> Array:
    """Codes from 0, in which a row that is in no group has one of its own."""
    return components(pairs_within(groups), len(groups))


def sizes(groups: Array) -> Array:
    """For each row, the number of rows in its group."""
    return np.where(groups < 0, 1, np.bincount(groups + 1)[groups + 1])


def group_count(groups: Array) -> int:
    return len(pd.unique(groups[groups >= 0])) + int(np.sum(groups < 0))


def usual_size(groups: Array) -> float:
    """The median size of the groups that have several rows; 1 if there are none."""
    counts = np.bincount(groups[groups >= 0])
    return float(np.median(counts[counts > 1])) if (counts > 1).any() else 1.0
