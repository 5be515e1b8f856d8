"""From a file to a typed DataFrame."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import charset_normalizer
import duckdb
import fsspec
import pandas as pd
from pyarrow import parquet

from tabaudit.data.cells import Spelling, tidy, type_columns
from tabaudit.errors import AuditError, without_quoting_data

MAX_BYTES, MAX_ROWS, MAX_COLUMNS = 2 * 1024**3, 5_000_000, 5_000
MAX_TITLE_LINES = 20
PARQUET, EXCEL = (".parquet", ".pq"), (".xlsx", ".xlsm", ".xls", ".ods")


@dataclass(frozen=True)
class Layout:
    """What the reader works out by itself unless it is told."""

    encoding: str | None = None
    separator: str | None = None
    skip_lines: int | None = None
    header: bool | None = None
    sheet: str | None = None


def read_table(
    path: str | Path, layout: Layout | None = None, spelling: Spelling | None = None
) -> pd.DataFrame:
    """Read CSV, TSV (also compressed), Parquet or Excel. With no header, columns are '0', '1'..."""
    path, layout = Path(path), layout or Layout()
    if not path.is_file():
        raise AuditError(f"There is no file {path}. Check the path.")
    _within("bytes", path.stat().st_size, MAX_BYTES)
    mend = "Check that it is a whole CSV, TSV, Parquet or Excel file, and yours to read."
    with without_quoting_data(f"{path.name} can't be read", mend):
        if path.suffix.lower() in PARQUET:
            frame = _parquet(path)
        else:
            text = _sheet(path, layout) if path.suffix.lower() in EXCEL else _text(path, layout)
            frame = type_columns(_cells(text, layout, path.name), spelling or Spelling())
    if frame.empty:
        raise AuditError(f"{path.name} has no data rows. Export it again.")
    return frame


def content_hash(path: str | Path) -> str:
    """The SHA-256 of a file's bytes."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _within(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise AuditError(
            f"The file has more than the limit of {limit:,} {what}. Give a part of it."
        )


def _parquet(path: Path) -> pd.DataFrame:
    with path.open("rb") as file:
        metadata = parquet.read_metadata(file)
        _within("rows", metadata.num_rows, MAX_ROWS)
        _within("columns", metadata.num_columns, MAX_COLUMNS)
        frame = pd.read_parquet(file).reset_index(drop=True).rename(columns=str)
    for name, column in frame.select_dtypes("object").items():
        kind = pd.api.types.infer_dtype(column)
        if kind in ("decimal", "date"):
            frame[name] = column.astype(float) if kind == "decimal" else pd.to_datetime(column)
    return frame


def _sheet(path: Path, layout: Layout) -> str:
    with pd.ExcelFile(path, engine="calamine") as book:
        names = book.sheet_names
        if layout.sheet not in names and (layout.sheet or len(names) > 1):
            raise AuditError(f"Choose a sheet of {path.name} with --sheet: {names}.")
        cells = book.parse(layout.sheet or 0, header=None, dtype=object, keep_default_na=False)
    return str(cells.to_csv(header=False, index=False))


def _text(path: Path, layout: Layout) -> str:
    compression = fsspec.utils.infer_compression(path.name)
    with path.open("rb") as file, fsspec.compression.compr[compression](file, mode="rb") as stream:
        content = stream.read(MAX_BYTES + 1)
    _within("bytes", len(content), MAX_BYTES)
    encodings = [layout.encoding] if layout.encoding else ["utf_8", "utf_16", "cp1252"]
    best = charset_normalizer.from_bytes(content, cp_isolation=encodings, threshold=9).best()
    if best is None:
        raise AuditError(f"{path.name} is not text in {', '.join(encodings)}. Set --encoding.")
    return str(best)


def _cells(text: str, layout: Layout, name: str) -> pd.DataFrame:
    """The table's cells as text, under their column names."""
    lines = re.split(r"\r\n?|\n", text, maxsplit=layout.skip_lines) if layout.skip_lines else [text]
    text = re.sub(r"\r\n?", "\n", lines[-1])
    text = re.sub(r"(?m)^[ \t,;]*\n", "", text + "\n")
    if not text:
        raise AuditError(f"{name} is empty. Export it again.")
    _within("rows", text.count("\n") - MAX_TITLE_LINES, MAX_ROWS)
    _within("columns", max(map(text[: text.find("\n")].count, ",;\t|")) + 1, MAX_COLUMNS)
    if layout.skip_lines is None:
        # Spreadsheets pad title lines with separators, which makes them look like a header.
        text = re.sub(r'\A(?:(?:"[^"\n]*"|[^,;\t\n]+)(?:[,;\t][^,;\t\n]+)?[,;\t]{3,}\n)+', "", text)
    cells, has_header = _sniff_and_read(text, layout, name)
    if has_header:
        cells = _named(cells, name, sure=layout.header is not None)
    else:
        cells.columns = [str(position) for position in range(cells.shape[1])]
    if len(cells) and cells.iloc[-1].str.fullmatch(r"(?i)\s*(grand )?totals?:?\s*").any():
        raise AuditError(f"The last row of {name} holds totals, not a record. Remove it.")
    return cells.reset_index(drop=True)


def _sniff_and_read(text: str, layout: Layout, name: str) -> tuple[pd.DataFrame, bool]:
    memory, place = fsspec.filesystem("memory"), f"memory://{uuid4().hex}.csv"
    told: dict[str, Any] = {
        "delim": layout.separator and layout.separator.replace(r"\t", "\t"),
        "header": layout.header,
        "skip": None if layout.skip_lines is None else 0,
    }
    options = {"comment": "", "quote": '"'} | {k: v for k, v in told.items() if v is not None}
    arguments = ", ".join(f"{option} = ${option}" for option in options)
    offline = {"autoinstall_known_extensions": False, "temp_directory": ""}
    uneven = AuditError(
        f"The lines of {name} don't split into the same number of columns (two or more). Look for "
        "a cut-off line or a stray quote or separator, or set --separator or --skip-lines."
    )
    memory.pipe(place, text.encode())
    try:
        with duckdb.connect(config=offline) as database:
            database.register_filesystem(memory)
            separator, skip, has_header = database.execute(
                f"select Delimiter, SkipRows, HasHeader from sniff_csv($place, {arguments}, "
                "nullstr = ['', '?', ' ?', 'NA'])",
                options | {"place": place},
            ).fetchone()
            cells = database.execute(
                "from read_csv(?, delim = ?, skip = ?, comment = '', quote = '\"', "
                "header = false, all_varchar = true)",
                [place, separator, skip],
            ).df()
    except duckdb.InvalidInputException:
        raise uneven from None
    finally:
        memory.rm(place)
    titles = text.split("\n", skip)[:skip]
    # Skipped lines that look like records would be rows lost.
    records = [line for line in titles if line.count(separator) >= max(2, cells.shape[1] / 2)]
    if cells.shape[1] < 2 or skip > MAX_TITLE_LINES or records:
        raise uneven
    return cells.fillna("").astype("str"), has_header


def _named(cells: pd.DataFrame, file: str, sure: bool) -> pd.DataFrame:
    names, body = tidy(cells.iloc[0]), cells.iloc[1:]
    repeats = [body[c].head(2000).eq(cells[c].iloc[0]).any() for c in cells if names[c]]
    if not sure and sum(repeats) > len(repeats) / 2:
        raise AuditError(f"The first line of {file} looks like a record. Set --[no-]header.")
    unnamed = names.str.fullmatch(r"|Unnamed: \d+")
    # A trailing separator leaves an empty column; a saved index comes first and has no name.
    spare = [c for c in cells if unnamed[c] and body[c].str.strip().eq("").all()]
    spare += [c for c in cells.columns[:1] if unnamed[c] and body[c].is_unique]
    names, unnamed = names.drop(spare), unnamed.drop(spare)
    if unnamed.any() or names.duplicated().any():
        column = cells.columns.get_loc((unnamed | names.duplicated()).idxmax()) + 1
        raise AuditError(
            f"Column {column} of {file} has an empty or repeated name. Name it, or if there are "
            "lines above the header, set --skip-lines."
        )
    return body.drop(columns=spare).set_axis(list(names), axis=1)
