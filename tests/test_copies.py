"""Real rows in a release are found, and chance matches are not taken for them."""

import numpy as np
import pandas as pd
import pytest

from tabaudit.arrays import Rows
from tabaudit.data.copies import find_copies, telling_rows
from tests.samples import patients


def continuous(count, seed):
    X, y = patients(count, seed)
    rng = np.random.default_rng(seed + 1000)
    seen = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, count), unit="D")
    weight = np.where(rng.random(count) < 0.1, np.nan, rng.normal(70, 10, count).round(3))
    return Rows(X.assign(seen=seen, weight=weight), y.to_numpy())


def discrete(count, seed):
    """Most people share their row with somebody."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((count, 4)) < 0.25, columns=list("abcd"))
    X = X.assign(age=15 + rng.geometric(0.12, count), checks=rng.poisson(1.5, count))
    return Rows(X, rng.random(count) < 0.2)


def sparse(count, seed):
    rng = np.random.default_rng(seed)
    activity = rng.beta(1, 12, (count, 1))
    return Rows(pd.DataFrame(1 * (rng.random((count, 40)) < activity)), rng.integers(2, size=count))


def redundant(count, seed):
    X, y = discrete(count, seed)
    return Rows(pd.concat([X, X.add_suffix("_2"), X.add_suffix("_3")], axis=1), y)


def joined(*parts):
    X = pd.concat([part.X for part in parts], ignore_index=True)
    return Rows(X, np.concatenate([part.y for part in parts]))


def counts(copies):
    return copies.members_exact, copies.members_near, copies.others_exact, copies.others_near


MEMBERS, OTHERS, MADE = continuous(2000, 0), continuous(1000, 1), continuous(1000, 2)
TWELVE = MEMBERS.take(slice(12))


@pytest.mark.parametrize("table", [continuous, discrete, sparse, redundant])
def test_other_people_of_the_same_population_are_no_copies(table):
    for seed in range(0, 15, 3):
        copies = find_copies(table(600, seed), table(1200, seed + 1), table(600, seed + 2))
        assert not copies.found
        assert not copies.released.any()


def test_one_member_and_five_others_are_found_and_marked():
    copies = find_copies(joined(MADE, MEMBERS.take([7]), OTHERS.take(slice(5))), MEMBERS, OTHERS)
    assert counts(copies) == (1, 0, 5, 0)
    assert np.flatnonzero(copies.released).tolist() == list(range(1000, 1006))
    assert np.flatnonzero(copies.members).tolist() == [7]
    assert np.flatnonzero(copies.others).tolist() == list(range(5))


@pytest.mark.parametrize(
    "changed",
    [
        Rows(TWELVE.X.assign(age=TWELVE.X.age + 1), TWELVE.y),
        Rows(TWELVE.X.assign(pressure=np.nan), TWELVE.y),
        Rows(TWELVE.X.assign(ward="west"), TWELVE.y),
        Rows(TWELVE.X, np.where(TWELVE.y == "ill", "well", "ill")),
        Rows(TWELVE.X.round({"pressure": 1, "marker": 2, "weight": 1}), TWELVE.y),
        Rows(TWELVE.X.assign(**TWELVE.X[["pressure", "marker", "weight"]] * 1.0005), TWELVE.y),
    ],
)
def test_changed_rows_are_near_copies(changed):
    assert counts(find_copies(joined(MADE, changed), MEMBERS, OTHERS)) == (0, 12, 0, 0)


def test_missing_constant_and_retyped_columns_hide_nothing():
    X, y = joined(MADE, TWELVE)
    X = X.drop(columns="weight").assign(age=50, ward="north", marker=X.marker.astype("float32"))
    X = X.assign(pressure=X.pressure.astype(str))[X.columns[::-1]]
    assert counts(find_copies(Rows(X, y), MEMBERS, OTHERS)) == (12, 0, 0, 0)


def test_repeated_records_are_not_taken_for_chance():
    five_times = MEMBERS.take(np.arange(400).repeat(5))
    assert find_copies(joined(MADE, MEMBERS.take([3])), five_times, OTHERS).members.sum() == 5


def test_a_person_counts_once():
    people = np.arange(2000) // 4
    assert counts(find_copies(joined(MADE, TWELVE), MEMBERS, OTHERS, people)) == (3, 0, 0, 0)


def test_a_file_of_real_discrete_rows_is_found_on_either_side_or_both():
    members, others = discrete(2000, 0), discrete(1000, 1)
    assert find_copies(members.take(slice(500)), members, others).members_exact > 50
    assert find_copies(others, members, others).others_exact > 50
    assert find_copies(joined(members, others), members, others).found


def test_common_rows_and_a_later_holdout_are_no_copies():
    members, others = discrete(2000, 0), discrete(1000, 1)
    holders = members.X.assign(y=members.y).groupby([*members.X, "y"]).y.transform("size")
    assert not find_copies(members.take(np.flatnonzero(holders >= 5)), members, others).found
    later = Rows(others.X.assign(age=others.X.age + 20), others.y)
    assert not find_copies(discrete(1000, 2), members, later).found


def test_only_telling_rows_are_dropped():
    assert np.flatnonzero(telling_rows(joined(TWELVE, MADE), MEMBERS)).tolist() == list(range(12))
    members = discrete(2000, 0)
    assert not telling_rows(discrete(1000, 1), members).any()


def test_empty_and_tiny_inputs():
    nobody = MADE.take(slice(0))
    assert not find_copies(nobody, MEMBERS, OTHERS).found
    assert counts(find_copies(MEMBERS.take([0]), MEMBERS, nobody)) == (1, 0, 0, 0)
    assert telling_rows(MADE, MEMBERS.take([0])).sum() == 0
