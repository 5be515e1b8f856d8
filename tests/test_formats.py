import datetime as dt
import gzip
import hashlib
import sqlite3
import tarfile
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from tabaudit import AuditError, read_table
from tabaudit.data import limits
from tabaudit.data.files import Spelling, content_hash

TABLE = pd.DataFrame(
    {
        "age": [41, 29, 63, 55],
        "bmi": [21.5, np.nan, 30.25, 27],
        "zip": ["07030", "10001", None, "07030"],
        "seen": np.array(["2020-01-31", "1950-02-01", "NaT", "2021-12-13"], dtype="datetime64[us]"),
    }
)
ARFF = """% Visits
@relation visits
@attribute age integer
@attribute bmi integer
@attribute zip {07030,10001}
@attribute 'seen' date "dd/MM/yyyy"
@data
41,21.5,07030,31/01/2020
29,?,10001,01/02/1950
63,30.25,?,?
55,27,07030,13/12/2021
"""
WRITERS = {
    ".parquet": TABLE.to_parquet,
    ".feather": TABLE.to_feather,
    ".dta": lambda path: TABLE.fillna({"zip": ""}).to_stata(path, write_index=False),
    ".sav": lambda path: pyreadstat.write_sav(TABLE, path),
    ".xpt": lambda path: pyreadstat.write_xport(TABLE, path),
    ".jsonl": lambda path: TABLE.to_json(path, orient="records", lines=True, date_format="iso"),
    ".arff": lambda path: Path(path).write_text(ARFF),
    ".xlsx": lambda path: TABLE.to_excel(path, index=False),
}
# Older releases of pyreadstat can only read this format.
if hasattr(pyreadstat, "write_sas7bdat"):
    WRITERS[".sas7bdat"] = lambda path: pyreadstat.write_sas7bdat(TABLE, path)


def assert_table(frame):
    pd.testing.assert_frame_equal(frame.astype({"seen": TABLE.seen.dtype}), TABLE)


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_table_also_packed_or_misnamed(suffix):
    path = Path(f"t{suffix}")
    WRITERS[suffix](str(path))
    assert_table(read_table(path))
    Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert_table(read_table(f"{path}.gz"))
    assert_table(read_table(path.rename("t.csv")))


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS", "MAX_COLUMNS"])
@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_keeps_to_the_limits(suffix, limit, monkeypatch):
    WRITERS[suffix](f"t{suffix}")
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(AuditError, match="limit of 3"):
        read_table(f"t{suffix}")


@pytest.mark.parametrize("suffix", [".parquet", ".feather", ".dta", ".sav", ".jsonl", ".arff"])
def test_a_file_that_is_cut_off_is_refused(suffix):
    path = Path(f"t{suffix}")
    WRITERS[suffix](str(path))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(AuditError, match="can't be read as"):
        read_table(path)


def test_text_in_json_lines_is_typed_as_in_any_file_of_text():
    as_text = TABLE.assign(age=TABLE.age + 0.0, seen=TABLE.seen.dt.strftime("%d.%m.%Y"))
    as_text["bmi"] = TABLE.bmi.map(str, na_action="ignore")
    as_text.to_json("t.jsonl", orient="records", lines=True)
    assert_table(read_table("t.jsonl"))


def test_labels_replace_codes_only_where_every_code_has_one():
    labels = {"sex": {1: "male", 2: "female"}, "age": {99: "refused"}}
    frame = pd.DataFrame({"sex": [1, 2], "age": [40, 99]})
    pyreadstat.write_sav(frame, "t.sav", variable_value_labels=labels)
    assert read_table("t.sav").to_dict("list") == {"sex": ["male", "female"], "age": [40, 99]}


def test_parquet_from_a_database_and_a_nested_column():
    columns = {
        "paid": [Decimal("1.50")],
        "on": [dt.date(9999, 12, 31)],
        "ward": [7],
        "tags": [[1, 2]],
    }
    pd.DataFrame(columns).to_parquet("t.parquet")
    with pytest.raises(AuditError, match="nested values in column 'tags'"):
        read_table("t.parquet")
    row = read_table("t.parquet", spelling=Spelling(text=("tags", "ward"))).iloc[0]
    assert (row.paid, row.on.year, row.ward) == (1.5, 9999, "7")


def test_a_folder_of_parts_is_read_in_order_and_hashed_over_them():
    Path("parts").mkdir()
    TABLE[:2].to_parquet("parts/part-2.parquet")
    TABLE[2:].to_parquet("parts/part-10.parquet")
    before = content_hash("parts")
    Path("parts/_SUCCESS").touch()
    assert_table(read_table("parts"))
    assert content_hash("parts") == before
    TABLE[3:].to_parquet("parts/part-10.parquet")
    assert content_hash("parts") != before
    part = Path("parts/part-2.parquet")
    assert content_hash(part) == hashlib.sha256(part.read_bytes()).hexdigest()
    TABLE[["age"]].to_parquet("parts/part-11.parquet")
    with pytest.raises(AuditError, match="several tables"):
        read_table("parts")
    Path("parts/notes.csv").touch()
    with pytest.raises(AuditError, match="Parquet parts and nothing else"):
        read_table("parts")


def test_columns_in_the_names_of_subfolders_keep_their_zeros():
    TABLE.to_parquet("parts", partition_cols=["zip", "age"])
    frame = read_table("parts").sort_values("age", ignore_index=True)[TABLE.columns]
    pd.testing.assert_frame_equal(frame, TABLE.sort_values("age", ignore_index=True))


@pytest.mark.parametrize("archive", ["t.zip", "t.tar.gz"])
def test_an_archive_is_read_if_it_holds_one_table_and_listed_if_more(archive):
    def pack(*names):
        with ZipFile(archive, "w") if archive == "t.zip" else tarfile.open(archive, "w:gz") as file:
            for name in names:
                (file.write if archive == "t.zip" else file.add)("t.csv", name)

    TABLE.to_csv("t.csv", index=False)
    pack("README.txt", "__MACOSX/._train.csv", "data/train.csv")
    assert_table(read_table(archive))
    pack("train.csv", "test.csv")
    with pytest.raises(AuditError, match=r"\['train.csv', 'test.csv'\]"):
        read_table(archive)


def write_database(path):
    with closing(sqlite3.connect(path)) as database:
        TABLE.to_sql("visits", database)


def write_image(path):
    Path(path).write_bytes((Path(__file__).parents[1] / "docs" / "report.png").read_bytes())


@pytest.mark.parametrize("name", ["t.csv", "t.xls", "t.parquet"])
@pytest.mark.parametrize(
    ("write", "named"),
    [
        (TABLE.to_pickle, "pickle"),
        (TABLE.to_html, "HTML"),
        (TABLE[["age"]].to_orc, "ORC"),
        (lambda path: TABLE[["age"]].to_json(path, orient="records", indent=1), "JSON"),
        (lambda path: Path(path).write_bytes(gzip.compress(ARFF.encode())), "GZIP"),
        (write_database, "SQLite"),
        (write_image, "PNG|Portable Network"),
    ],
)
def test_another_format_is_refused_by_its_name(write, named, name):
    write(name)
    with pytest.raises(AuditError, match=f"does not read: .*({named})"):
        read_table(name)


def test_a_suffix_names_a_format_and_a_header_does_not():
    Path("t.rds").write_bytes(gzip.compress(b"X\n"))
    with pytest.raises(AuditError, match="R data"):
        read_table("t.rds")
    for first in ("BMI", "PAR1", "ORC", "MZ", "[id]"):
        Path("t.csv").write_text(f"{first},y\n1,2\n3,4\n")
        assert list(read_table("t.csv")) == [first, "y"]
