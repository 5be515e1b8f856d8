"""Near twins: rows that are the same but for a timestamp, noise, rounding or a few measurements.

First find the columns in which look-alike rows agree. Then ask whether rows agree in those
columns far more than chance allows: exactly, in all but a few cells, or nearly.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree

from tabaudit.arrays import Array
from tabaudit.data.people.coded import FINE, Coded, Pairs, joint_codes, pairs_within
from tabaudit.data.people.equal_rows import judge_equal_rows
from tabaudit.data.people.linking import components, sizes

# Each sort lays a third or so of the twins side by side, so that few escape them all.
SORTS = 16
SORT_KEY_BITS = 62
MOST_PAIRS_SCORED = 60_000
# The pairs that look most alike, as a share of the rows: twins may be that rare.
BEST_SHARE = 0.02
FEWEST_BEST = 20
# On the scale where 0 is chance and 1 is always equal.
SOMEWHAT_STEADY, STEADY, FIXED = 0.2, 0.5, 0.8
# Two columns that go together are a rule, such as a town and its county. Three are a record.
FEWEST_COLUMNS = 3
# A row seldom has more than a time of entry and a time of change.
MOST_STAMPS = 2
# Columns that are correlated beyond this say the same thing twice.
REDUNDANT = 0.98
# Distances below this are all as telling as each other when pairs are ranked.
TINY_DISTANCE = 0.05
# Twins lie within a radius, and chance puts at least as many pairs in the ring out to twice that
# radius. A ring this much emptier than the inside, by this many standard errors, shows twins.
EMPTY_RING, STANDARD_ERRORS = 0.35, 3.5
# Links this much longer than the radius are still far likelier to join twins than strangers.
STRAGGLERS = 1.25
NEARLY_ALL = 0.98
# The share of the clusters that may have a stranger in their ring.
MOST_CLUSTERS_TOUCHING = 0.5
# Beyond these radii, the ring would reach rows that have nothing in common.
MOST_CHANGED, MOST_NOISE = 1.2, 0.25
# Twins must outnumber those of the table with each column shuffled by this factor.
BEYOND_SHUFFLED = 3
# Larger clusters of rows that are merely near each other are kinds of people.
MOST_NEAR_ROWS = 30

Distance = Callable[[Sequence[Coded], Pairs], Array]


@dataclass(frozen=True)
class Twins:
    groups: Array
    columns: list[Coded]
    """Those in which the twins agree."""


def find_twins(features: Sequence[Coded], target: Coded) -> list[Twins]:
    """Each kind of twin that the table has. Its rows must all be different."""
    columns = _without_redundant([column for column in [*features, target] if column.chance < 1])
    if len(columns) < FEWEST_COLUMNS:
        return []
    rng = np.random.default_rng(0)
    found = [
        _stamped_copies(columns, target),
        _exact_twins(columns, rng),
        _noisy_twins(columns, target, rng),
    ]
    coarse = [column for column in columns if column.information < FINE]
    if len(coarse) >= FEWEST_COLUMNS and 0 < len(columns) - len(coarse) <= MOST_STAMPS:
        # Among coarse columns, chance ties in a timestamp drown out the twins.
        found.append(_exact_twins(coarse, rng))
    return [twins for twins in found if twins is not None]


def _stamped_copies(columns: list[Coded], target: Coded) -> Twins | None:
    """Copies once the finest column or two, such as a timestamp, are set aside."""
    fine = [column for column in columns if column.information >= FINE and column is not target]
    for stamp in sorted(fine, key=lambda column: -column.information)[:MOST_STAMPS]:
        columns = [column for column in columns if column is not stamp]
        if len(columns) < FEWEST_COLUMNS:
            break
        equal_rows = judge_equal_rows(columns)
        if equal_rows.widespread:
            return Twins(equal_rows.groups, columns)
    return None


def _exact_twins(columns: list[Coded], rng: Generator) -> Twins | None:
    pairs = _sampled(_look_alikes(columns, _exact_bins, rng), rng)
    if _odds_of_change(columns, pairs).min() <= MOST_CHANGED:
        edited = _clusters(columns, _exact_bins, _odds_of_change, MOST_CHANGED, rng)
        if edited is not None:
            return edited
    agreement = _steadiness(columns, pairs, _surprise_if_equal, Coded.agreement)
    steady = _at_least(SOMEWHAT_STEADY, columns, agreement)
    if len(steady) < FEWEST_COLUMNS:
        return None
    edited = _clusters(steady, _exact_bins, _odds_of_change, MOST_CHANGED, rng)
    return edited or _copies_in_part(_at_least(FIXED, columns, agreement), columns)


def _copies_in_part(fixed: list[Coded], columns: list[Coded]) -> Twins | None:
    if len(fixed) < FEWEST_COLUMNS:
        return None
    copies = judge_equal_rows(fixed)
    if not copies.widespread:
        return None
    # The unusual rows that repeat are twins, and show which columns were overlooked.
    pairs = pairs_within(np.where(copies.unusual, copies.equal, -1))
    if len(pairs) >= FEWEST_BEST:
        fixed = [column for column in columns if column.agreement(pairs) >= FIXED] or fixed
    return Twins(joint_codes(fixed), fixed)


def _noisy_twins(columns: list[Coded], target: Coded, rng: Generator) -> Twins | None:
    pairs = _sampled(_look_alikes(columns, _coarse_bins, rng), rng)
    nearness = _steadiness(columns, pairs, _surprise_if_near, Coded.nearness)
    near = _at_least(STEADY, columns, nearness)
    # A target that follows closely from two columns would make them look like a record.
    if sum(column is not target for column in near) < FEWEST_COLUMNS:
        return None
    # In one fine column alone, values lie in clumps for many reasons.
    if sum(column.information >= FINE for column in near) < 2:
        return None
    return _clusters(near, _coarse_bins, _mean_distance, MOST_NOISE, rng)


def _without_redundant(columns: list[Coded]) -> list[Coded]:
    """Of minutes and the charge for them, only one."""
    quantities = [column for column in columns if column.place is not None]
    if len(quantities) < 2:
        return columns
    step = 1 + len(columns[0].codes) // MOST_PAIRS_SCORED
    ranks = [np.cumsum(column.shares)[column.codes[::step]] for column in quantities]
    with np.errstate(invalid="ignore", divide="ignore"):
        repeats_earlier = np.tril(np.abs(np.corrcoef(ranks)) > REDUNDANT, -1).any(axis=1)
    dropped = {id(quantities[index]) for index in np.flatnonzero(repeats_earlier)}
    return [column for column in columns if id(column) not in dropped]


Binning = Callable[[Coded, Generator], Array]


def _exact_bins(column: Coded, rng: Generator) -> Array:
    return column.codes


def _coarse_bins(column: Coded, rng: Generator) -> Array:
    if column.place is None:
        return column.codes
    # Three columns then make about as many bins as there are rows.
    width = rng.uniform(3, 8) / len(column.place) ** (1 / 3)
    return np.asarray((column.place - column.place.min()) / width + rng.random()).astype(int)


def _look_alikes(columns: Sequence[Coded], bins: Binning, rng: Generator) -> Pairs:
    """Rows that come side by side when the table is sorted by its columns in a random order."""
    rows, found = len(columns[0].codes), []
    for _ in range(SORTS):
        key, bits = np.zeros(rows, dtype=np.int64), 0.0
        for index in rng.permutation(len(columns)):
            binned = bins(columns[index], rng)
            bits += np.log2(binned.max() + 1)
            if bits > SORT_KEY_BITS:
                break
            key = key * (int(binned.max()) + 1) + binned
        order = np.argsort(key)
        found.append(np.minimum(order[:-1], order[1:]) * rows + np.maximum(order[:-1], order[1:]))
    ordered = np.sort(np.concatenate(found))
    return Pairs(*np.divmod(ordered[np.diff(ordered, prepend=-1) > 0], rows))


def _sampled(pairs: Pairs, rng: Generator) -> Pairs:
    return pairs.take(rng.choice(len(pairs), min(len(pairs), MOST_PAIRS_SCORED), replace=False))


def _surprise_if_equal(column: Coded, pairs: Pairs) -> Array:
    surprise = -np.log(column.shares[column.codes[pairs.first]], dtype=np.float32)
    return np.where(column.equal(pairs), surprise, 0)


def _surprise_if_near(column: Coded, pairs: Pairs) -> Array:
    if column.place is None:
        return _surprise_if_equal(column, pairs)
    ties = column.shares[column.codes[pairs.first]].astype(np.float32)
    return np.asarray(-np.log(np.minimum(column.distance(pairs) + ties + TINY_DISTANCE, 1)))


def _steadiness(
    columns: Sequence[Coded],
    pairs: Pairs,
    surprise: Callable[[Coded, Pairs], Array],
    likeness: Callable[[Coded, Pairs], float],
) -> Array:
    """For each column, its likeness in the pairs that look most alike in the other columns."""
    surprises = np.array([surprise(column, pairs) for column in columns])
    rows = min(len(columns[0].codes), len(pairs) // SORTS * 2)
    count = min(max(FEWEST_BEST, int(BEST_SHARE * rows)), len(pairs) - 1)
    steadiness = np.ones(len(columns))
    # The second pass is free of the noise from columns that change.
    for _ in range(2):
        counted = steadiness >= SOMEWHAT_STEADY
        if counted.sum() < 2:
            break
        total = surprises[counted].sum(axis=0)
        for index, column in enumerate(columns):
            by_others = total - surprises[index] if counted[index] else total
            best = np.argpartition(-by_others, count)[:count]
            steadiness[index] = likeness(column, pairs.take(best))
    return steadiness


def _at_least(level: float, columns: Sequence[Coded], steadiness: Array) -> list[Coded]:
    return [column for column, value in zip(columns, steadiness, strict=True) if value >= level]


def _odds_of_change(columns: Sequence[Coded], pairs: Pairs) -> Array:
    """The information in the cells that differ, against that in the cells that are equal."""
    changed, kept = np.zeros((2, len(pairs)), dtype=np.float32)
    for column in columns:
        equal = column.equal(pairs)
        changed[~equal] += column.information
        kept[equal & ~column.blank[pairs.first]] += column.information
    return changed / np.maximum(kept, 1e-9)


def _mean_distance(columns: Sequence[Coded], pairs: Pairs) -> Array:
    total = np.zeros(len(pairs))
    for column in columns:
        total += column.distance(pairs)
    return total / len(columns)


def _clusters(
    columns: list[Coded], bins: Binning, distance: Distance, widest: float, rng: Generator
) -> Twins | None:
    """Twins, if rows form small clusters with empty space around them."""
    rows = len(columns[0].codes)
    links, lengths = _shortest_links(columns, bins, distance, 2 * widest, rng)
    radius = _radius_with_empty_ring(lengths, widest, rows)
    if radius is None:
        return None
    close = lengths <= STRAGGLERS * radius
    groups = components(links.take(close), rows)
    if np.median(sizes(groups)[sizes(groups) > 1]) > MOST_NEAR_ROWS:
        return None
    # A chain of strangers, each like the next, comes apart at a smaller radius.
    for share in (1, 1 / 2, 1 / 4):
        close &= (sizes(groups)[links.first] <= MOST_NEAR_ROWS) | (lengths <= share * radius)
        groups = components(links.take(close), rows)
    shuffled = [column.take(rng.permutation(rows)) for column in columns]
    by_chance, _ = _shortest_links(shuffled, bins, distance, radius, rng)
    if close.sum() < BEYOND_SHUFFLED * len(by_chance):
        return None
    twins = links.take(close)
    return Twins(
        groups, [column for column in columns if column.nearness(twins) >= SOMEWHAT_STEADY]
    )


def _shortest_links(
    columns: list[Coded], bins: Binning, distance: Distance, longest: float, rng: Generator
) -> tuple[Pairs, Array]:
    """The shortest links that connect look-alike rows, with their lengths."""
    rows, pairs = len(columns[0].codes), _look_alikes(columns, bins, rng)
    lengths = distance(columns, pairs)
    usable = (lengths <= longest) & _mostly_filled(columns)[pairs.first]
    pairs, lengths = pairs.take(usable), lengths[usable]
    # SciPy reads a length of 0 as no link.
    graph = coo_array((lengths + 1, (pairs.first, pairs.second)), (rows, rows))
    tree = minimum_spanning_tree(graph).tocoo()
    return Pairs(tree.row, tree.col), tree.data - 1


def _mostly_filled(columns: list[Coded]) -> Array:
    """Rows that are mostly blank look alike, whoever they belong to."""
    blank = sum(column.information * column.blank for column in columns)
    return np.asarray(blank < sum(column.information for column in columns) / 2)


def _radius_with_empty_ring(lengths: Array, widest: float, rows: int) -> float | None:
    lengths = np.sort(lengths)
    # Rows that are equal in all these columns have no radius; `judge_equal_rows` judges them.
    radii = np.unique(lengths[(lengths > 0) & (lengths <= widest)])
    linked = np.searchsorted(lengths, radii, side="right")
    inside = linked - np.sum(lengths == 0)
    ring = np.searchsorted(lengths, 2.001 * radii, side="right") - linked
    clear = ring <= EMPTY_RING * inside
    clear &= inside - ring >= STANDARD_ERRORS * np.sqrt(inside + ring)
    # A ring is also empty once next to nothing is left to link.
    clear &= ring <= MOST_CLUSTERS_TOUCHING * (rows - linked)
    if not clear.any():
        return None
    # Rounding leaves several empty rings. Take the first that has nearly all twins inside.
    gain = (inside - ring / EMPTY_RING)[clear]
    return float(radii[clear][np.argmax(gain >= NEARLY_ALL * gain.max())])
