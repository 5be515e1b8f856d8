"""Made-up numbers that read like their source: its decimals, and its codes."""

import numpy as np

from tabaudit.arrays import Array
from tabaudit.defenses.aggregates import held_by_enough

MOST_DECIMALS = 8
# A few odd values must not set the precision: it would show that their holders are in the table.
USUAL_SHARE = 0.9
# Numbers are codes if this share of people hold a common one, and most numbers between never occur.
CODED_SHARE, MOST_FILLED = 0.8, 0.5
# Leaves room for the error of a sum or a quotient.
RELATIVE_ERROR = 1e-13
# Chance hits on real numbers are removed while they are fewer than this share of the people,
# and of the made-up rows.
MOST_HITS = 0.02
# In a column that has no more than this share of its possible numbers, each marks its holder.
FINE = 0.05


def decimals_of(column: Array) -> int | None:
    """None for a column that was never rounded."""
    values = np.unique(column[~np.isnan(column)])
    for decimals in range(MOST_DECIMALS + 1):
        rounded = values.round(decimals)
        fits = np.isclose(values, rounded, rtol=RELATIVE_ERROR, atol=0)
        # A column of single precision holds 0.1 as the nearest number that it can.
        fits |= values == rounded.astype(np.float32)
        if fits.sum() >= USUAL_SHARE * len(values):
            return decimals
    return None


def like_source(
    made: Array, source: Array, person: Array, k: int, rng: np.random.Generator
) -> Array:
    """`made` with the precision of the real column `source`."""
    values, holders = _holders(source, person)
    decimals = decimals_of(source)
    if decimals is None or len(values) < 2:
        return made
    possible = np.ptp(values) * 10**decimals + 1
    coded = holders[holders >= k].sum() >= CODED_SHARE * holders.sum()
    if coded and (holders >= k).sum() > 1 and len(values) <= MOST_FILLED * possible:
        kept = held_by_enough(holders, k, rng)
        # The two commonest codes stay, so that the column varies.
        kept[np.argsort(-holders)[:2]] = True
        return _nearest(made, values[kept])
    rounded = made.round(decimals)
    # Where the source's own ends lie between two steps, rounding could pass them.
    rounded[rounded < values[0]] += 10.0**-decimals
    rounded[rounded > values[-1]] -= 10.0**-decimals
    rounded = rounded.round(decimals) + 0
    if len(values) <= FINE * possible:
        _move_caps_off(rounded, values[holders < k], decimals)
    return np.where(np.isin(made, values[holders >= k]), made, rounded)


def _move_caps_off(rounded: Array, own: Array, decimals: int) -> None:
    """A cap lies between two people's numbers, and may be rounded to one of them."""
    for end, inwards in ((np.fmin, 10.0**-decimals), (np.fmax, -(10.0**-decimals))):
        while (cap := end.reduce(rounded, initial=np.nan)) in own and np.sum(rounded == cap) > 1:
            rounded[rounded == cap] = np.round(cap + inwards, decimals)
            if np.nanmin(rounded) == np.nanmax(rounded):
                return


def chance_hits(made: Array, real: Array, person: Array, k: int) -> Array:
    """A mask of the made-up rows with a number that, by chance, is one of a few people's own.

    In a coarse column, such as an age, such hits are everywhere and say nothing. There they stay,
    since the gaps that they would leave would show who the members are.
    """
    hits = []
    for drawn, column in zip(made.T, real.T, strict=True):
        matched = np.isin(column, drawn)
        values, holders = _holders(column[matched], person[matched])
        hits.append(np.isin(drawn, values[holders < k]))
    removed = np.zeros(len(made), dtype=bool)
    most = MOST_HITS * min(len(np.unique(person)), len(made))
    for hit in sorted(hits, key=np.count_nonzero):
        if (removed | hit).sum() <= most:
            removed |= hit
    return removed


def _holders(column: Array, person: Array) -> tuple[Array, Array]:
    """The distinct numbers, and how many people hold each."""
    known = ~np.isnan(column)
    values, code = np.unique(column[known], return_inverse=True)
    pairs = np.unique(code + len(values) * person[known])
    return values, np.bincount(pairs % max(len(values), 1), minlength=len(values))


def _nearest(made: Array, codes: Array) -> Array:
    place = np.searchsorted((codes[1:] + codes[:-1]) / 2, made)
    return np.where(np.isnan(made), np.nan, codes[place])
