import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tabaudit import AuditError, read_table
from tabaudit.data import files
from tabaudit.data.cells import Spelling
from tabaudit.data.files import Layout

CLEAN = pd.DataFrame(
    {
        "age": [41, 29, 63, 55, 38, 47],
        "petal length (cm)": [1.5, 1234.25, np.nan, -0.75, 2.5, 8.125],
        "seen": pd.to_datetime(
            ["2020-01-31", "2020-02-01", "2021-12-13", "2019-05-06", "2018-03-04", "2020-07-08"]
        ),
        "town": ["Zürich", "Köln", "Zürich", "Besançon €", "Köln", "Köln"],
    }
)
TEXT = CLEAN.to_csv(index=False)


def csv(**options):
    return CLEAN.to_csv(**{"index": False} | options)


SAVED = {
    "clean.csv": TEXT.encode(),
    "semicolons.csv": csv(sep=";", decimal=",").encode(),
    "thousands.csv": csv(sep=";", decimal=",").replace("1234", "1.234").encode(),
    "tabs.tsv": csv(sep="\t").encode(),
    "mark.csv": TEXT.encode("utf-8-sig"),
    "wide.csv": TEXT.encode("utf-16"),
    "windows.csv": TEXT.replace("\n", "\r\n").encode("cp1252"),
    "mac.csv": TEXT.replace("\n", "\r").replace("ü", "u\u0308").encode(),
    "spaces.csv": TEXT.replace(",", ", ").encode(),
    "title.csv": f"Export of March\n\n{TEXT}".encode(),
    "padded title.csv": f"Export of March,,,\n,,,\n{TEXT}".encode(),
    "gaps.csv": (TEXT.replace("\n29", "\n\n,,,\n29") + "\n\n").encode(),
    "question.csv": csv(na_rep="?").encode(),
    "na.csv": csv(na_rep="NA").encode(),
    "index.csv": csv(index=True).encode(),
    "trailing.csv": TEXT.replace("\n", ",\n").encode(),
    "german dates.csv": csv(date_format="%d.%m.%Y").encode(),
    "american dates.csv": csv(date_format="%m/%d/%Y").encode(),
    "worded dates.csv": csv(date_format="%b %d, %Y").encode(),
    "a [b]*.csv.gz": gzip.compress(TEXT.encode()),
}


def assert_clean(frame):
    pd.testing.assert_frame_equal(frame.astype({"seen": CLEAN.seen.dtype}), CLEAN)


def read(text, layout=None, spelling=None):
    Path("t.csv").write_text(text, encoding="utf-8")
    return read_table("t.csv", layout, spelling)


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(name):
    Path(name).write_bytes(SAVED[name])
    assert_clean(read_table(name))


def test_parquet_excel_and_zip():
    CLEAN.to_parquet("t.parquet")
    CLEAN.to_excel("t.xlsx", startrow=2)
    CLEAN.to_csv("t.csv.zip", index=False)
    for name in ("t.parquet", "t.xlsx", "t.csv.zip"):
        assert_clean(read_table(name))


def test_several_sheets_need_a_choice():
    with pd.ExcelWriter("t.xlsx") as book:
        CLEAN.head(2).to_excel(book, sheet_name="notes", index=False)
        CLEAN.to_excel(book, sheet_name="rows", index=False)
    with pytest.raises(AuditError, match="--sheet"):
        read_table("t.xlsx")
    assert_clean(read_table("t.xlsx", Layout(sheet="rows")))


def test_without_a_header_no_row_is_lost():
    assert_clean(read(csv(header=False)).set_axis(CLEAN.columns, axis=1))


def test_a_row_that_starts_like_a_comment_is_kept():
    assert read("a,b\nx,1\n#y,2\nz,3\n").a.tolist() == ["x", "#y", "z"]


@pytest.mark.parametrize(
    ("text", "mend"),
    [
        ("", "empty"),
        ("a,b\n", "no data rows"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n9,1,2\n", "same number of columns"),
        ("a,b,c\n1,2,3\n4,5,6,7\n6,7,8,9\n9,1,2,3\n", "same number of columns"),
        ("a,b\n1,x\n2,y\nsecret 3,z\n", "data row 3"),
        ("a;b\n1,234;x\n5,678;y\n", "--decimal"),
        ("a,b\n01/02/2020,1\n03/04/2020,2\n", "--day-first"),
        ("a,b\n21/02/2020 10:00,1\n23/04/2020,2\n24/04/2020,2\n", "data row 2"),
        ("x,y\nx,y\nx,z\n", "header"),
        ("a,a\n1,2\n3,4\n", "repeated name"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "totals"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named_without_quoting_a_cell(text, mend):
    with pytest.raises(AuditError, match=mend) as error:
        read(text)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("pattern", ["%d %b %Y", "%d %B %Y", "%b %d, %Y", "%d-%b-%y"])
@pytest.mark.parametrize("first_month", [5, 6])
def test_month_names_are_dates_whichever_comes_first(pattern, first_month):
    dates = pd.date_range(f"2020-{first_month}-03", periods=12, freq="31D")
    text = pd.DataFrame({"a": dates.strftime(pattern), "b": range(12)}).to_csv(index=False)
    assert read(text).a.tolist() == dates.tolist()


@pytest.mark.parametrize("negative", ["({})", "{}-", "(${})"])
def test_negative_numbers_as_ledgers_write_them(negative):
    cells = [negative.format("1.5"), "2.25", negative.format("30")]
    text = pd.DataFrame({"a": cells, "b": range(3)}).to_csv(index=False)
    assert read(text, Layout(header=True)).a.tolist() == [-1.5, 2.25, -30]


def test_options_settle_what_is_ambiguous():
    assert read("a;b\n1,234;x\n5,678;y\n", Layout(header=True), Spelling(decimal=",")).a[0] == 1.234
    assert read("a,b\n01/02/2020,1\n03/04/2020,2\n", None, Spelling(day_first=True)).a[0].month == 2
    assert read("a,b\n1,7\n2,8\n3+,9\n", None, Spelling(text=("A",))).a.tolist() == ["1", "2", "3+"]
    assert read("a,b\n1,7\n2,8\n-,9\n", None, Spelling(missing=("-",))).a.isna().sum() == 1
    assert len(read(f"a,b,c,d\n{TEXT}", Layout(skip_lines=1))) == len(CLEAN)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS", "MAX_COLUMNS"])
def test_input_past_a_limit_is_refused(limit, monkeypatch):
    monkeypatch.setattr(files, limit, 3)
    with pytest.raises(AuditError, match="limit of 3"):
        read(TEXT * 9)
