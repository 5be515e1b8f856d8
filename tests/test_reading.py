import doctest
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tabaudit import AuditError, read_table
from tabaudit.data import files, limits
from tabaudit.data.cells import Spelling
from tabaudit.data.files import Layout, read_with_holdout
from tabaudit.data.headers import Line, judge_first_line
from tabaudit.data.writing import write_context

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
        ("a,b\n1,2\n".encode("utf-16-le").decode(), "--encoding"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n9,1,2\n", "same number of columns"),
        ("a,b,c\n1,2,3\n4,5,6,7\n6,7,8,9\n9,1,2,3\n", "same number of columns"),
        ("a,b\n1,x\n2,y\nsecret 3,z\n", "data row 3"),
        ("a;b\n1,234;x\n5,678;y\n", "--decimal"),
        ("a,b\n01/02/2020,1\n03/04/2020,2\n", "--day-first"),
        ("a,b\n21/02/2020,1\n04/23/2020,2\n24/04/2020,2\n", "data row 2"),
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
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(AuditError, match="limit of 3"):
        read(TEXT * 9)


def lines(make, count=50):
    return "".join(make(i) + "\n" for i in range(count))


def column(name, cells, spelling=None):
    text = pd.DataFrame({name: cells, "y": range(len(cells))}).to_csv(index=False)
    return read(text, None, spelling)[name]


PEOPLE = lines(lambda i: f"Bob Number{i},{2 * i},1.{i},{'FM'[i % 2]}")


@pytest.mark.parametrize(
    "first",
    ["Secret Smith,N/A,1.25,F", "Secret,,1.5,", "Secret,7,1.5,X", ",7,,", "Secret,?,1.1,M"],
)
def test_a_first_record_stays_a_record(first):
    frame = read(f"{first}\n{PEOPLE}")
    assert (list(frame), len(frame)) == (["0", "1", "2", "3"], 51)


@pytest.mark.parametrize(
    "first",
    [
        "Secret Smith,N/A,51.25,F",
        "Secret,unknown,pending,X",
        "Secret,<5,>100,F",
        "Secret,forgot,1.5,F",
        "Secret,forgot,lost,F",
        "secret@example.org,forgot,lost,X",
        "Secret Smith,,,",
        "Secret,4",
        "41",
    ],
)
def test_a_doubtful_first_line_becomes_neither_names_nor_a_title(first):
    with pytest.raises(AuditError, match="--skip-lines") as error:
        read(f"{first}\n{PEOPLE}")
    assert "secret" not in str(error.value).lower()


@pytest.mark.parametrize(
    "header",
    ["name,2019,2020,2021", "0,1,2,3", "name,400,450.5,620", "name,2020-01-31,2020-02-29,y"],
)
def test_a_header_of_numbers_is_no_record(header):
    text = header + "\n" + lines(lambda i: f"{i % 4}x,{i % 5},{2 * i},{i % 2}")
    with pytest.raises(AuditError, match="--header"):
        read(text)
    assert list(read(text, Layout(header=True))) == header.split(",")


@pytest.mark.parametrize(
    ("header", "record"),
    [
        ("id,2019,2020,2021", lambda i: f"{i},{i % 7},{i % 5},{i % 3}"),
        ("Na,K", lambda i: f"{130 + i},4.{i}"),
        ("name,town,outcome", lambda i: f"p{i},{'ABC'[i % 3]},{['yes', 'no'][i % 2]}"),
        ("smoker,age,sex,bmi", lambda i: f"{['smoker', 'never'][i % 2]},{i},{'FM'[i % 2]},2{i}"),
        ("#,Patient Name,Age,Weight", lambda i: f"{i},Bob Smith{'x' * i},{i},{i}"),
    ],
)
def test_ordinary_headers_need_no_option(header, record):
    assert list(read(f"{header}\n{lines(record)}")) == header.split(",")


@pytest.mark.parametrize("title", ["Export,,,\nPrinted,2024-01-31,,", "Export\n2024,,,", "sep=,"])
def test_titles_above_a_header_are_skipped(title):
    assert_clean(read(f"{title}\n{TEXT}"))


@pytest.mark.parametrize("last", ["total,49,1", "Total,49,", "Sum,3,0"])
def test_total_may_be_a_category(last):
    body = lines(lambda i: f"{['partial', 'total'][i % 2]},{i},{i % 2}")
    assert len(read(f"cover,x,y\n{body}{last}\n")) == 51


@pytest.mark.parametrize(
    "last",
    ["Total,1225,25", "Total,,", "Summe:,1225,", ",1225,25", "Average,24.5,0.5", "TOTAL,999,1"],
)
def test_a_row_of_totals_is_refused(last):
    with pytest.raises(AuditError, match="totals"):
        read("name,x,y\n" + lines(lambda i: f"p{i},{i},{i % 2}") + last)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", ["07030", "10001"]),
        ("x", ["003.1", "3.10", "031"]),
        ("x", ["00", "01"]),
        ("x", ["003.1", "250.0", "V10.1"]),
        ("icd9", ["250.0", "250.00"]),
        ("dx", [f"{i:03}.1" for i in range(30)]),
        ("sort_code", ["20-11-18", "11-05-30"]),
        ("x", [str(10**25), str(10**25 + 1)]),
        ("titer", ["1:16", "1:32"]),
    ],
)
def test_codes_stay_as_they_were_typed(name, cells):
    assert column(name, cells).tolist() == cells


@pytest.mark.parametrize(
    ("name", "cells", "right"),
    [
        ("age", ["007", "045"], [7, 45]),
        ("accountBalance", ["000120", "004500"], [120, 4500]),
        ("x", ["-0012", "0034"], [-12, 34]),
        ("x", [f"{i:04}.50" for i in range(30)], [i + 0.5 for i in range(30)]),
        ("x", ["0.5", "0"], [0.5, 0]),
        ("x", [str(2**62 + 1), str(2**62 + 2)], [2**62 + 1, 2**62 + 2]),
        ("x", ["08:30", "9:15:30"], [pd.Timedelta("08:30:00"), pd.Timedelta("09:15:30")]),
    ],
)
def test_padded_and_long_numbers_keep_their_value(name, cells, right):
    assert column(name, cells).tolist() == right


def test_long_numbers_stay_apart_beside_a_gap_and_padding_can_be_declared():
    assert column("x", [str(2**62 + 1), "", "5"]).dropna().tolist() == [2**62 + 1, 5]
    assert column("x", ["007", "045"], Spelling(number=("X",))).tolist() == [7, 45]


@pytest.mark.parametrize("header", ["zip,y\n", ""])
@pytest.mark.parametrize(("in_data", "in_holdout"), [("07030", "20002"), ("20002", "07030")])
def test_a_leading_zero_in_either_file_counts_for_both(in_data, in_holdout, header):
    Path("a.csv").write_text(f"zip,y\n10001,1\n{in_data},0\n")
    Path("b.csv").write_text(f"{header}10001,1\n{in_holdout},0\n10001,1\n")
    data, holdout = read_with_holdout("a.csv", "b.csv")
    assert data.zip.tolist() == ["10001", in_data]
    assert holdout.zip.tolist() == ["10001", in_holdout, "10001"]


@pytest.mark.parametrize("name", ["safe.csv", "safe.tsv", "safe.parquet"])
@pytest.mark.parametrize("columns", [list("abcdef"), list("012345")])
def test_a_context_reads_back_as_it_was_written(name, columns):
    values = [
        ["07030", "10001"],
        ["3.10", "31"],
        np.array(["0001-01-01", "9999-12-31T23:59:59"], dtype="datetime64[us]"),
        np.array([-5_000_000, 30_600_000_000], dtype="timedelta64[us]"),
        [2**63 - 1, 0],
        [0.5, np.nan],
    ]
    context = pd.DataFrame(dict(zip(columns, values, strict=True)))
    write_context(context, Path(name))
    pd.testing.assert_frame_equal(read_table(name, like=context), context, check_exact=True)


THIS_YEAR = pd.Timestamp.now().year


@pytest.mark.parametrize(
    ("pattern", "name", "first", "last"),
    [
        ("%d/%m/%y", "DateOfBirth", -98, -1),
        ("%m/%d/%y", "dob", -95, -80),
        ("%d-%b-%y", "born", -70, -20),
        ("%d.%m.%y %I:%M %p", "x", -80, -30),
        ("%d%b%y", "x", -3, 2),
        ("%m-%d-%y", "due", -2, 25),
    ],
)
def test_two_digit_years_get_their_order_and_century_from_the_column(pattern, name, first, last):
    ends = (f"{THIS_YEAR + years}-02-01" for years in (first, last))
    dates = pd.date_range(*ends, periods=41).normalize()
    assert column(name, dates.strftime(pattern)).tolist() == dates.tolist()


def test_in_any_cut_of_a_real_table_no_record_is_a_header_and_no_header_a_record():
    adult = Path(__file__).parents[1] / "datasets" / "adult.csv"
    cells, rng = pd.read_csv(adult, header=None, dtype=str, nrows=500), np.random.default_rng(0)
    for _ in range(15):
        cut = cells.sample(rng.integers(2, 6), axis=1, random_state=rng)
        records = cut[1:].sample(100, random_state=rng)
        assert judge_first_line(records, Spelling()) is not Line.HEADER
        assert judge_first_line(pd.concat([cut[:1], records]), Spelling()) is not Line.RECORD


def test_nobody_is_born_tomorrow():
    days = pd.Timestamp.now().normalize() + pd.to_timedelta([-1, 2], unit="D")
    born = column("born", days.strftime("%d/%m/%y"), Spelling(day_first=True))
    assert born.tolist() == [days[0], days[1] - pd.DateOffset(years=100)]


@pytest.mark.parametrize(
    ("cells", "mend"),
    [
        (["01/02/20", "03/04/20"], "--day-first"),
        ([f"13/03/{(THIS_YEAR + ahead) % 100:02}" for ahead in (15, 20)], "past or the future"),
        ([f"{19 + i % 3}-03-{1 + i:02}" for i in range(28)], "start with the year"),
    ],
)
def test_two_digit_years_that_could_be_read_two_ways_are_refused(cells, mend):
    with pytest.raises(AuditError, match=mend):
        column("x", cells)


def test_a_short_year_may_come_first_and_midnight_may_be_left_out():
    assert column("born", ["45-03-13", "94-01-02"]).dt.year.tolist() == [1945, 1994]
    assert column("x", ["1/2/2020 3:04 PM", "1/13/2020"]).tolist() == [
        pd.Timestamp("2020-01-02 15:04"),
        pd.Timestamp("2020-01-13"),
    ]


def test_the_example_in_the_docstring():
    results = doctest.testmod(files)
    assert results.attempted and not results.failed
