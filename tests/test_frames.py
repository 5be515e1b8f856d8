import datetime as dt
import doctest
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from tabaudit import AuditError
from tabaudit.data import frames
from tabaudit.data.encoding import Encoding, as_numbers, dates_like
from tabaudit.data.frames import as_frame, as_target

# As a database driver hands them over.
OBJECTS = {
    "visits": [3, 1, 2],
    "children": [0, None, 2],
    "balance": [Decimal("1.50"), None, Decimal("-2.25")],
    "account": [2**62 + 1, None, 2**62 + 2],
    "born": [dt.date(1, 1, 1), None, dt.date(9999, 12, 31)],
    "seen": [dt.datetime(2020, 1, 2, 3, 4, 5), None, dt.datetime(9999, 12, 31, 23, 59, 59)],
    "at": [dt.time(8, 30), None, dt.time(0, 0, 1)],
    "stay": [dt.timedelta(days=2), None, dt.timedelta(hours=1)],
    "smokes": [True, False, True],
    "insured": [True, None, False],
    "zip": ["07030", None, "10001"],
}
PLAIN = pd.DataFrame(
    {
        "visits": [3, 1, 2],
        "children": [0, np.nan, 2],
        "balance": [1.5, np.nan, -2.25],
        "account": pd.array([2**62 + 1, None, 2**62 + 2], dtype="Int64"),
        "born": np.array(["0001-01-01", "NaT", "9999-12-31"], dtype="datetime64[us]"),
        "seen": np.array(["2020-01-02 03:04:05", "NaT", "9999-12-31 23:59:59"], "datetime64[us]"),
        "at": np.array([30600, "NaT", 1], dtype="timedelta64[s]").astype("timedelta64[us]"),
        "stay": np.array([48, "NaT", 1], dtype="timedelta64[h]").astype("timedelta64[us]"),
        "smokes": [True, False, True],
        "insured": pd.array([True, None, False], dtype="boolean"),
    }
)
SOURCES = {
    "objects": lambda: pd.DataFrame(OBJECTS, dtype=object),
    "pyarrow": lambda: pa.table(OBJECTS),
    "arrow-backed": lambda: pa.table(OBJECTS).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda: pl.DataFrame(OBJECTS),
    "nullable": lambda: PLAIN.assign(zip=OBJECTS["zip"]).convert_dtypes(),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_same_types(source):
    frame = as_frame(SOURCES[source]())
    pd.testing.assert_frame_equal(frame.drop(columns="zip"), PLAIN, check_exact=True)
    assert frame.zip.dropna().tolist() == ["07030", "10001"]


def test_a_list_of_rows_keeps_numbers_beside_text():
    frame = as_frame([[1, "a", 0.5], [2, "b", None]])
    assert [dtype.kind for dtype in frame.dtypes] == ["i", "O", "f"]
    assert list(frame) == [0, 1, 2]


def test_a_plain_frame_is_returned_and_no_frame_is_changed():
    plain = pd.DataFrame({"a": np.float32([1, 2]), "b": ["x", "y"], "c": pd.Categorical([1, 2])})
    plain["d"] = pd.Series(["x", 1], dtype=object)
    assert as_frame(plain) is plain
    objects = pd.DataFrame(OBJECTS, dtype=object, index=[7, 7, 1])
    before = objects.copy()
    assert as_frame(objects).index.tolist() == [7, 7, 1]
    pd.testing.assert_frame_equal(objects, before)


def test_numbers_held_as_objects_can_be_left_to_a_pipeline():
    frame = as_frame(pd.DataFrame(OBJECTS, dtype=object), keep_object_numbers=True)
    assert (frame.visits.dtype, frame.balance.dtype) == (object, float)


@pytest.mark.parametrize(
    ("cells", "right"),
    [
        ([Decimal("1.5"), 2, 0.25], [1.5, 2, 0.25]),
        ([Decimal("Infinity"), Decimal(1)], [np.inf, 1]),
        ([Decimal(2**62 + 1), Decimal(2**62 + 2)], [2**62 + 1, 2**62 + 2]),
        ([10**30, 10**30 + 1], [str(10**30), str(10**30 + 1)]),
        ([UUID(int=1)], [str(UUID(int=1))]),
        (
            [dt.date(2020, 1, 1), dt.datetime(2020, 1, 1, 5)],
            [pd.Timestamp("2020-01-01"), pd.Timestamp("2020-01-01 05:00")],
        ),
        (
            [dt.datetime(2020, 1, 1, tzinfo=zone) for zone in (dt.UTC, ZoneInfo("Asia/Tokyo"))],
            [pd.Timestamp("2020-01-01", tz="UTC"), pd.Timestamp("2019-12-31 15:00", tz="UTC")],
        ),
    ],
)
def test_objects_keep_their_value(cells, right):
    assert as_target(pd.Series(cells, dtype=object)).tolist() == right


@pytest.mark.parametrize("kind", [pl.Categorical, pl.Enum(["a", "b"])])
def test_categories_of_polars_stay_categories(kind):
    column = as_frame(pl.DataFrame({"c": pl.Series(["a", None, "b"], dtype=kind)})).c
    assert column.dtype == "category"
    assert column.dropna().tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "make",
    [
        list,
        np.array,
        pa.array,
        pl.Series,
        pd.array,
        lambda y: np.array(y)[:, None],
        lambda y: pl.DataFrame({"y": y}),
        lambda y: [Decimal(value) for value in y],
    ],
)
def test_a_target_from_anywhere(make):
    target = as_target(make([0, 1, 1]))
    assert (target.tolist(), target.dtype) == ([0, 1, 1], np.int64)


@pytest.mark.parametrize(
    ("convert", "given", "cause"),
    [
        (as_frame, sparse.eye(3), "Sparse"),
        (as_frame, pd.DataFrame({"a": pd.arrays.SparseArray([0, 1])}), "Sparse"),
        (as_frame, [[1, 2], ["secret"]], "same length"),
        (as_frame, np.zeros((2, 2, 2)), "one value in each cell"),
        (as_frame, [1, 2], "must be a table"),
        (as_frame, pd.DataFrame({"a": ["x", ["secret"]]}), "nested values in column 'a'"),
        (as_frame, pa.table({"a": [{"secret": 1}]}), "nested values in column 'a'"),
        (as_frame, pl.DataFrame({"a": [["secret"]]}), "nested values in column 'a'"),
        (as_frame, np.ones((2, 2), dtype=complex), "Complex"),
        (as_target, np.zeros((3, 2)), "one value for each row"),
        (as_target, None, "one value for each row"),
    ],
)
def test_what_is_no_flat_table_is_refused(convert, given, cause):
    with pytest.raises(AuditError, match=cause) as error:
        convert(given)
    assert "secret" not in str(error.value)


def there_and_back(column):
    frame = pd.DataFrame({"a": column})
    encoding = Encoding.of(frame)
    return encoding.decode(encoding.encode(frame)).a


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.datetimes(), max_size=4), st.sampled_from(["s", "ms", "us"]))
def test_any_date_survives_the_encoding(moments, unit):
    ends = ["0001-01-01", "9999-12-31", "9999-12-31 23:59:59", "NaT"]
    column = pd.Series(np.array([*ends, *moments], "datetime64[s]"), name="a").dt.as_unit(unit)
    pd.testing.assert_series_equal(there_and_back(column), column)
    np.testing.assert_array_equal(as_numbers(column), as_numbers(column.dt.as_unit("s")))


@pytest.mark.parametrize("zone", [dt.UTC, ZoneInfo("America/New_York"), ZoneInfo("Asia/Tokyo")])
def test_the_last_moment_survives_in_any_time_zone(zone):
    column = as_target([dt.datetime(9999, 12, 31, 23, 59, 59, tzinfo=zone)])
    assert there_and_back(column).array.asi8 == column.array.asi8


def test_the_very_ends_of_a_unit_do_not_round_out_of_it():
    assert there_and_back(as_target([dt.datetime.max]))[0] == dt.datetime.max.replace(microsecond=0)
    assert there_and_back([pd.Timestamp.min, pd.Timestamp.max]).dt.year.tolist() == [1677, 2262]
    assert there_and_back([pd.Timedelta.max])[0].days == pd.Timedelta.max.days
    assert dates_like(PLAIN.born, np.dtype("datetime64[ns]"))[2].year == 9999


@pytest.mark.parametrize("dtype", ["int64", "uint64", "int8", "Int64", "UInt64"])
def test_integers_stop_at_the_ends_of_their_type(dtype):
    limits = np.iinfo(dtype.lower())
    column = pd.Series([limits.min, 5, limits.max], dtype=dtype, name="a")
    pd.testing.assert_series_equal(there_and_back(column), column, check_exact=True)
    beyond = Encoding.of(column.to_frame()).decode(np.array([[-1e30], [1e30]]))
    assert beyond.a.tolist() == [limits.min, limits.max]


def test_the_examples_in_the_docstrings():
    results = doctest.testmod(frames)
    assert results.attempted and not results.failed
