import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabaudit import AuditError
from tabaudit.data.identifiers import identifying_columns
from tabaudit.data.roles import Roles, make_table
from tabaudit.game.splits import holdout_blocks, rotating_blocks
from tests.samples import patients
from tests.test_stats import seeded


def frame(rows, seed=0):
    X, y = patients(rows, seed)
    return X.assign(outcome=y)


@seeded
@given(st.integers(60, 400), st.floats(0.1, 0.9), st.integers(1, 3), st.integers(0, 99))
def test_each_row_is_a_member_once_and_a_non_member_once(rows, share, copies, seed):
    table = make_table(pd.concat([frame(rows)] * copies), Roles())
    size = int(share * len(table))
    blocks = rotating_blocks(table, size, 1, np.random.default_rng(seed))
    assert sorted(np.concatenate([block.pool for block in blocks])) == list(range(len(table)))
    for block in blocks:
        assert (block.inside[0] != block.inside[1]).all()
        for index, inside in enumerate(block.inside):
            context = block.context(index, size)
            assert abs(len(context) - size) <= 2 * copies
            assert set(block.pool[inside]) <= set(context)
            assert not set(table.unit[block.pool[~inside]]) & set(table.unit[context])
    assert (blocks[0].inside[2:].sum(0) == 8).all()


@seeded
@given(st.integers(40, 300), st.integers(40, 300))
def test_with_a_holdout_references_have_the_targets_size(members, others):
    table = make_table(frame(members), Roles(), frame(others, seed=1))
    blocks = holdout_blocks(table, 3000, np.random.default_rng(0))
    assert set(np.concatenate([block.pool for block in blocks])) == set(range(len(table)))
    for block in blocks:
        assert (block.inside[0] == ~table.held_out[block.pool]).all()
        assert all(len(block.context(i, members)) == members for i in range(1, len(block.toss)))


def test_one_persons_rows_and_their_copies_are_one_unit():
    rows = frame(100).assign(person=np.arange(100) // 2)
    rows.iloc[2, :-1] = rows.iloc[0, :-1]
    table = make_table(rows, Roles(target="OUTCOME", group="person"))
    assert len(set(table.unit[:4])) == 1 and len(set(table.unit)) == 49
    assert "person" not in table.X


def test_holdout_rows_that_match_members_are_left_out_and_counted():
    table = make_table(frame(100), Roles(), pd.concat([frame(100).head(7), frame(50, seed=1)]))
    assert table.held_out.sum() == 50
    assert table.left_out == {"holdout_rows_matching_members": 7}


@pytest.mark.parametrize(
    ("rows", "roles", "message"),
    [
        (frame(100), Roles(target="outcom"), "Did you mean 'outcome'"),
        (frame(100).assign(outcome="ill"), Roles(), "only one class"),
        (frame(10), Roles(), "too few rows"),
        (frame(100), Roles(task="regression"), "needs numbers"),
        (frame(100), Roles(drop=("outcome",)), "both the target"),
    ],
)
def test_a_table_that_cannot_be_audited_says_why(rows, roles, message):
    with pytest.raises(AuditError, match=message):
        make_table(rows, roles)


def test_identifiers_are_recognized():
    rows = frame(200).assign(
        patientID=np.arange(200) // 2 * 7, line=range(200), note=[f"n{i}" for i in range(200)]
    )
    assert identifying_columns(rows, None) == ["patientID", "line", "note"]


def test_a_holdout_takes_the_types_of_the_data():
    when = pd.date_range("2020-01-01", periods=100, tz="Europe/Paris")
    flag = pd.array([True, False, None, True] * 25, dtype="boolean")
    data = frame(100).assign(when=when, flag=flag)
    as_csv = frame(100, 1).assign(
        when=when.tz_convert(None), flag=pd.Series(flag).map(str, "ignore")
    )
    table = make_table(data, Roles(target="outcome"), as_csv)
    for name in ("when", "flag"):
        assert table.X[name][100:].reset_index(drop=True).equals(data[name])
