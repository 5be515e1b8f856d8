"""Recognizing the members in a matrix that has a line for each, or that holds their values."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from tabaudit.arrays import Array, Rows
from tabaudit.data.encoding import is_quantity
from tabaudit.data.matches import FINE_VALUES
from tabaudit.models.blocks import to_numbers

# An object has hundreds of arrays and a table dozens of columns, and each pair is a test.
FALSE_ALARM = 1e-6
# A text column identifies people if this share of other people's values are new.
NEW_VALUES = 0.25
# Fewer stored names than this may be collisions of their hashes.
FEWEST_NAMES = 3
# A column in which fewer rows stand out than this can line up with another by chance.
STANDING_OUT = 8
# A copy keeps the order of a column's values this well, rounding and filled gaps included.
SAME_ORDER = 0.99
# A column is recovered if no more than this share of its variance is lost.
LOST_VARIANCE = 0.02
# Regression on more columns than this takes seconds.
MOST_REGRESSORS = 1000
# The most frequent categories of a column are enough to recognize its one-hot form.
ONE_HOT_LEVELS = 10
# Small cross tables agree by chance. A copy misses at most this share of those that chance misses.
MISSED_CROSS_TABLES = 0.25
FEWEST_CROSS_TABLES = 3
WORD = re.compile(r"\w\w+")


def with_target(rows: Rows) -> pd.DataFrame:
    """The columns by position, with the target last."""
    target = pd.Series(rows.y).infer_objects()
    return pd.concat([rows.X.reset_index(drop=True), target], axis=1, ignore_index=True)


@dataclass(frozen=True)
class _OwnValues:
    """The values of one column that only members have, and those that only others have."""

    of_members: Array
    of_others: Array
    member_row: Array
    """A row for each entry of `of_members`, in which a value may repeat."""
    pairs: Array
    """(2, count): a member's value and the next larger one, where that is another's."""
    identifies: bool


class ValueSearch:
    """Finds copies of single columns, in any shape and order."""

    def __init__(self, members: Rows, others: Rows) -> None:
        self.count, self.columns = len(members.y), []
        for (_, inside), (_, outside) in zip(
            with_target(members).items(), with_target(others).items(), strict=True
        ):
            self.columns.append(_own_values(inside, outside))
            if not is_quantity(inside) and inside.nunique() >= FINE_VALUES:
                self.columns.append(_own_values(_words(inside), _words(outside)))
        self.known = np.unique(np.concatenate([column.of_members for column in self.columns]))

    def find(self, values: Array) -> Array:
        """The members whose own values are there, in columns where other people's are not."""
        found, held = np.zeros(self.count, dtype=bool), np.unique(_single(values))
        if _among(held, self.known).sum() < FEWEST_NAMES:
            return found
        for column in self.columns:
            # Neighboring values are as likely as each other to be there by chance.
            member, other = _among(column.pairs, held)
            wins, losses = np.sum(member & ~other), np.sum(other & ~member)
            is_copy = wins > 0 and bdtrc(wins - 1, wins + losses, 0.5) < FALSE_ALARM
            if is_copy or column.identifies:
                there = _among(column.of_members, held)
                enough = len(np.unique(column.of_members[there])) >= FEWEST_NAMES
                if is_copy or (enough and _among(column.of_others, held).mean() < there.mean() / 2):
                    found[column.member_row[there]] = True
        return found


class ImageSearch:
    """Recognizes a matrix with one line for each member as a transformed copy of their rows."""

    def __init__(self, members: Rows) -> None:
        columns, sources = [], []
        for position, column in with_target(members).items():
            for form in _numeric_forms(column):
                columns.append(form)
                sources.append(position)
        values = _filled(np.column_stack(columns))
        usable = _trimmed(values).var(0) > 0
        self.values, self.sources = values[:, usable], np.array(sources)[usable]
        self.ranks = _dense_ranks(values)[:, usable]
        self.is_fine = self.ranks.max(0) + 1 >= FINE_VALUES
        self.scores = _rank_scores(self.ranks)

    def is_copy(self, matrix: Array) -> bool:
        # A wider matrix is a kernel or the like, and is left unexplained.
        values = _filled(matrix[:, : self.values.shape[1] + MOST_REGRESSORS])
        values = values[:, _trimmed(values).var(0) > 0]
        if values.size == 0 or self.values.size == 0:
            return False
        ranks = _dense_ranks(values)
        return self._in_order(values, ranks) or self._shuffled(ranks)

    def _in_order(self, values: Array, ranks: Array) -> bool:
        """Whether columns of the members follow from the matrix, line by line."""
        recovered = np.abs(_rank_scores(ranks).T @ self.scores).max(0) > SAME_ORDER
        count, width = values.shape
        if width <= min(MOST_REGRESSORS, count - FINE_VALUES):
            basis = np.linalg.qr(np.c_[np.ones(count), values - values.mean(0)])[0]
            lost = ((self.values - basis @ (basis.T @ self.values)) ** 2).sum(0) / (count - width)
            recovered |= lost < LOST_VARIANCE * _trimmed(self.values).var(0)
        # Anything that counts up lines up with a column by which the members are sorted.
        counting = _rank_scores(np.arange(count)[:, None])
        recovered &= np.abs(counting.T @ self.scores)[0] < SAME_ORDER
        return bool((recovered & self.is_fine).any() or len(set(self.sources[recovered])) > 1)

    def _shuffled(self, ranks: Array) -> bool:
        """Whether pairs of columns have just the cross tables of ranks that the members' have."""
        pairs = np.triu_indices(ranks.shape[1], 1)
        held = _cross_table_hashes(ranks)[pairs]
        fine, every = self._cross_tables
        if np.isin(held, fine).any():
            return True
        unlinked = _cross_table_hashes(np.random.default_rng(0).permuted(ranks, axis=0))[pairs]
        missed, missed_by_chance = ((~_among(hashes, every)).sum() for hashes in (held, unlinked))
        enough = missed_by_chance >= FEWEST_CROSS_TABLES
        return bool(enough and missed <= MISSED_CROSS_TABLES * missed_by_chance)

    @cached_property
    def _cross_tables(self) -> tuple[Array, Array]:
        """The hashes of those that chance can't bring about, and of all."""
        hashes = _cross_table_hashes(self.ranks)
        unrelated = np.abs(self.scores.T @ self.scores) < SAME_ORDER
        return hashes[unrelated & self.is_fine], np.unique(hashes)


def _own_values(inside: pd.Series, outside: pd.Series) -> _OwnValues:
    ours, theirs = (_single(to_numbers(column)) for column in (inside, outside))
    theirs = theirs[~np.isnan(theirs)]
    own = ~np.isnan(ours) & ~_among(ours, np.unique(theirs))
    new = ~_among(theirs, np.unique(ours))
    of_others = np.unique(theirs[new])
    merged = np.union1d(ours[own], of_others)
    is_other = _among(merged, of_others)
    starts = np.flatnonzero(~is_other[:-1] & is_other[1:])
    is_text = not is_quantity(inside) and len(theirs) > 0
    return _OwnValues(
        of_members=ours[own],
        of_others=of_others,
        member_row=inside.index.to_numpy()[own],
        pairs=np.array([merged[starts], merged[starts + 1]]),
        identifies=is_text and new.mean() >= NEW_VALUES,
    )


def _words(column: pd.Series) -> pd.Series:
    """Each word that is not just a number, under the position of its row."""
    words = column.dropna().astype(str).astype(object).map(WORD.findall).explode().dropna()
    return words[[not word.isdigit() for word in words]].astype(object)


def _single(values: Array) -> Array:
    with np.errstate(over="ignore"):
        return values.ravel().astype(np.float32)


def _among(values: Array, ordered: Array) -> Array:
    """`np.isin`, without sorting again what is sorted."""
    if len(ordered) == 0:
        return np.zeros(values.shape, dtype=bool)
    return np.asarray(ordered.take(ordered.searchsorted(values), mode="clip") == values)


def _numeric_forms(column: pd.Series) -> list[Array]:
    if is_quantity(column):
        return [to_numbers(column).ravel()]
    codes = pd.factorize(column.astype(str), sort=True, use_na_sentinel=False)[0]
    frequent = np.argsort(-np.bincount(codes))[:ONE_HOT_LEVELS]
    return [codes, *(codes == code for code in frequent)]


def _filled(values: Array) -> Array:
    """With each column's mean in its gaps."""
    gaps = np.isnan(values)
    means = np.nansum(values, axis=0) / np.maximum((~gaps).sum(0), 1)
    return np.asarray(np.where(gaps, means, values).clip(-1e100, 1e100))


def _trimmed(values: Array) -> Array:
    """Without each column's few extremes, and shifted so that a constant is exactly 0."""
    extremes = min(STANDING_OUT, (len(values) - 1) // 2)
    kept = np.sort(values, axis=0)[extremes : len(values) - extremes]
    return np.asarray(kept - kept[:1])


def _dense_ranks(values: Array) -> Array:
    return np.column_stack([np.unique(column, return_inverse=True)[1] for column in values.T])


def _rank_scores(ranks: Array) -> Array:
    """Columns whose products are their rank correlations."""
    centered = ranks - ranks.mean(0)
    return np.asarray(centered / np.linalg.norm(centered, axis=0))


def _cross_table_hashes(ranks: Array) -> Array:
    """For each pair of columns, a number that depends on its rows but not on their order."""
    # As many bits as keep the sums of products exact in double precision.
    bits = (53 - len(ranks).bit_length()) // 2
    weights = np.random.default_rng(0).integers(-(2**bits), 2**bits, len(ranks)).astype(float)
    return np.asarray(weights[ranks].T @ weights[ranks])
