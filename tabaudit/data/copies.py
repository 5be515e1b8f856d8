"""Real rows among rows that should all be made up.

A match is a copy in one of two ways. It is telling if that one match is too improbable to be
chance. Or it is one of too many: more rows match single people than real rows do among themselves,
or members are matched more often than rows that never went in.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import betainc

from tabaudit.arrays import Array, Rows
from tabaudit.data.encoding import as_numbers, is_quantity
from tabaudit.data.matches import Comparison, Matches

# The chance, for each kind of match, that a sound file has a telling one.
FALSE_ALARM = 1e-3
# Chance matches thin out by about half with each bit. After this many bits without one between
# real rows they have run out, and real rows that match further up are copies of one record.
QUIET_BITS = 8.0
# Counts are tested at many levels of rarity, so each test must be stricter.
COUNT_FALSE_ALARM = 1e-4
COUNT_STEP_BITS = 2.0
# Made-up rows need not be spread just as real ones are, so they may match this much more often.
SLACK = 1.25


@dataclass(frozen=True)
class Copies:
    """The people whose rows are in a release, beyond what chance explains.

    Where only the number of matches shows the copies, the masks mark all the suspects, so they
    mark more rows than are counted.
    """

    members_exact: int
    members_near: int
    others_exact: int
    others_near: int
    released: Array
    """For each released row, whether it is taken for a copy."""
    members: Array
    """For each member row, whether a copy of it is there."""
    others: Array

    @property
    def found(self) -> bool:
        return self.members_exact + self.members_near + self.others_exact + self.others_near > 0


def find_copies(
    released: Rows,
    members: Rows,
    others: Rows,
    member_people: Array | None = None,
    other_people: Array | None = None,
) -> Copies:
    """Find real rows in a release: as they were, with one value changed, or jittered or rounded.

    Parameters
    ----------
    released : the rows that should be made up. Columns that they lack, or that are constant in
        them, are not compared.
    members : the real rows that the release was made from.
    others : real rows that never went in.
    member_people, other_people : the person behind each row. By default each row is a person.
        Nobody is taken to be on both sides.

    Returns
    -------
    Copies

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> rows = Rows(pd.DataFrame(rng.normal(size=(900, 4))), rng.integers(2, size=900))
    >>> members, others = rows.take(slice(300)), rows.take(slice(300, 600))
    >>> find_copies(rows.take(slice(600, 900)), members, others).found
    False
    >>> find_copies(rows.take(slice(599, 900)), members, others).others_exact
    1
    """
    first = _person_codes(member_people, len(members.y))
    person = np.concatenate([first, len(first) + _person_codes(other_people, len(others.y))])
    is_member = np.arange(len(person)) < len(first)
    comparison = _compare(released, [members, others], person)
    if comparison is None:
        nobody = np.zeros(len(person), dtype=bool)
        return Copies(
            0, 0, 0, 0, np.zeros(len(released.y), bool), nobody[is_member], nobody[~is_member]
        )
    return judge(comparison, _all_kinds(comparison), is_member)


def telling_rows(released: Rows, members: Rows, people: Array | None = None) -> Array:
    """Mark the released rows that match a member too well for chance.

    Chance matches are not marked: a release without them would show who the members are.

    Parameters
    ----------
    released : made-up rows.
    members : the real rows that they were made from.
    people : the person behind each member row.

    Returns
    -------
    A boolean for each released row.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> rows = Rows(pd.DataFrame(rng.normal(size=(303, 4))), rng.integers(2, size=303))
    >>> telling_rows(rows.take(slice(299, 303)), rows.take(slice(300))).tolist()
    [True, False, False, False]
    """
    comparison = _compare(released, [members], _person_codes(people, len(members.y)))
    if comparison is None:
        return np.zeros(len(released.y), dtype=bool)
    telling = [_telling(comparison, matches) for matches in _all_kinds(comparison)]
    return np.asarray(np.any(telling, axis=0)[comparison.real_count :])


def judge(comparison: Comparison, kinds: list[Matches], is_member: Array) -> Copies:
    """Decide which matches are copies. The first of `kinds` holds the exact ones."""
    person, real_count = comparison.person, comparison.real_count
    copies, is_copied = np.zeros(len(person), dtype=bool), np.zeros(real_count, dtype=bool)
    counts = np.zeros((2, 2), dtype=int)
    for index, matches in enumerate(kinds):
        matches = matches.without(copies)
        telling = _telling(comparison, matches)
        # A person whom an earlier kind has found is not counted again.
        new = ~np.isin(person[matches.partner], person[:real_count][is_copied])
        for side, on_side in enumerate([is_member, ~is_member]):
            certain = telling & on_side[matches.partner]
            suspects, by_chance = _too_many(comparison, matches, on_side, is_member)
            counts[side, min(index, 1)] += max(
                _people(comparison, matches, new & certain),
                round(_people(comparison, matches, new & suspects) - by_chance),
            )
            copies |= certain | suspects
            is_copied[matches.partner[certain | suspects]] = True
    # A match names one real row, but stands for all that equal it.
    real_hashes = comparison.row_hashes[:real_count]
    is_copied = np.isin(real_hashes, real_hashes[is_copied])
    (members_exact, members_near), (others_exact, others_near) = counts.tolist()
    return Copies(
        members_exact,
        members_near,
        others_exact,
        others_near,
        released=copies[real_count:],
        members=is_copied[is_member],
        others=is_copied[~is_member],
    )


def _all_kinds(comparison: Comparison) -> list[Matches]:
    exact = comparison.exact()
    near = [comparison.but_for_one(), comparison.close()]
    is_exact = (exact.partner >= 0) & (comparison.person < 0)
    return [exact, *(matches.without(is_exact) for matches in near)]


def _telling(comparison: Comparison, matches: Matches) -> Array:
    """The released rows whose match lies clear above those that chance brings about."""
    is_real = comparison.person >= 0
    pairs = is_real.sum() * (~is_real).sum()
    needed = np.log2(pairs / FALSE_ALARM)
    for bits in np.unique(matches.bits[is_real]):
        if bits > needed:
            break
        needed = max(needed, bits + QUIET_BITS)
    return np.asarray(~is_real & (matches.bits > needed))


def _too_many(
    comparison: Comparison, matches: Matches, on_side: Array, is_member: Array
) -> tuple[Array, float]:
    """Released rows that match single people of one side too often, and the chance count."""
    is_real = comparison.person >= 0
    hits = matches.alone & on_side[matches.partner]
    member_rows = np.zeros(len(is_real), dtype=bool)
    member_rows[: len(is_member)] = is_member
    suspects, by_chance, lowest = np.zeros(len(is_real), dtype=bool), 0.0, COUNT_FALSE_ALARM
    for level in np.unique(matches.bits[hits & ~is_real] // COUNT_STEP_BITS) * COUNT_STEP_BITS:
        rare_hits = hits & (matches.bits >= level)
        observed = _people(comparison, matches, rare_hits & ~is_real)
        as_rare = comparison.row_bits >= level
        exposure = (as_rare & ~is_real).sum() / max((as_rare & is_real).sum(), 1)
        exposure = max(exposure, (~is_real).sum() / is_real.sum())
        # Two real rows that match are one event, seen from both ends.
        controls = [((rare_hits & is_real).sum() / 2, 2 * exposure)]
        if (on_side & is_member).any() and not is_member.all():
            other_hits = matches.alone & ~is_member[matches.partner] & (matches.bits >= level)
            # Others may differ from members, say by being later. Members' own matches show that.
            drift = (rare_hits & member_rows).sum() / max((other_hits & member_rows).sum(), 1)
            ratio = max(drift, is_member.sum() / (~is_member).sum())
            controls.append((_people(comparison, matches, other_hits & ~is_real), ratio))
        for control, ratio in controls:
            chance = _chance_of(observed, control, SLACK * ratio)
            if chance < lowest:
                suspects, by_chance, lowest = rare_hits & ~is_real, control * ratio, chance
    return suspects, by_chance


def _chance_of(observed: int, control: float, ratio: float) -> float:
    """The chance of so high a count, if its mean is `ratio` times that of the control count."""
    return float(betainc(observed, control + 1, ratio / (1 + ratio)))


def _people(comparison: Comparison, matches: Matches, rows: Array) -> int:
    return len(np.unique(comparison.person[matches.partner[rows]]))


def _person_codes(people: Array | None, count: int) -> Array:
    if people is None:
        return np.arange(count)
    return np.asarray(pd.factorize(np.asarray(people), use_na_sentinel=False)[0])


def _compare(released: Rows, real: list[Rows], person: Array) -> Comparison | None:
    """None if there is nothing to compare."""
    if len(released.y) == 0 or len(person) == 0:
        return None
    tables = [rows for rows in [*real, released] if len(rows.y)]
    shared = [name for name in real[0].X if name in released.X]
    columns = [[rows.X[name] for rows in tables] for name in shared]
    columns.append([pd.Series(rows.y).infer_objects() for rows in tables])
    matrix = np.column_stack([_as_values(parts) for parts in columns])
    quantities = np.array([is_quantity(parts[0]) for parts in columns])
    real_values, released_values = np.split(matrix, [len(person)])
    varies = pd.DataFrame(released_values).nunique(dropna=False).to_numpy() > 1
    if not varies.any():
        varies[:] = True
    return Comparison(
        real_values[:, varies], released_values[:, varies], person, quantities[varies]
    )


def _as_values(parts: list[pd.Series]) -> Array:
    """One column of several tables, end to end: quantities as numbers, and the rest as codes."""
    if all(is_quantity(part) for part in parts):
        return np.concatenate([as_numbers(part) for part in parts])
    codes, levels = pd.factorize(np.concatenate([part.to_numpy(dtype=object) for part in parts]))
    # A file may hand back 3 as "3" or as 3.0.
    numbers = pd.to_numeric(pd.Series(levels, dtype=object), errors="coerce").astype(float)
    if is_quantity(parts[0]) and numbers.notna().any():
        return np.asarray(np.append(numbers.to_numpy(), np.nan)[codes])
    spelled = pd.Series(levels, dtype=object).astype(str).str.removesuffix(".0")
    return np.asarray(np.append(pd.factorize(spelled)[0], np.nan)[codes])
