"""From the text of a CSV file or a sheet to its cells, under their column names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import NamedTuple
from uuid import uuid4

import charset_normalizer
import duckdb
import fsspec
import numpy as np
import pandas as pd

from tabaudit.data.cells import Spelling, tidy
from tabaudit.data.headers import Line, judge_first_line
from tabaudit.data.limits import require_size
from tabaudit.data.totals import ends_in_totals
from tabaudit.errors import AuditError

MAX_TITLE_LINES = 20
# A title may have a second cell, as in "Exported,2024-03-01".
MOST_TITLE_CELLS = 2


@dataclass(frozen=True)
class Layout:
    """Where the table is in its file. The reader works out whatever is left at its default."""

    encoding: str | None = None
    separator: str | None = None
    skip_lines: int | None = None
    header: bool | None = None
    sheet: str | None = None


class _Split(NamedTuple):
    above: list[list[str]]
    """The filled cells of each line above the grid, whose length differs from the grid's."""
    grid: pd.DataFrame


def decoded(content: bytes, layout: Layout, file: str) -> str:
    encodings = [layout.encoding] if layout.encoding else ["utf_8", "utf_16", "cp1252"]
    best = charset_normalizer.from_bytes(content, cp_isolation=encodings, threshold=9).best()
    if best is None:
        raise AuditError(f"{file} is not text in {', '.join(encodings)}. Set --encoding.")
    text = str(best)
    if "\0" in text[:2]:
        raise AuditError(f"{file} seems to be UTF-16 without its mark. Set --encoding utf_16_le.")
    return text


def sheet_as_text(content: bytes, layout: Layout, file: str) -> str:
    with pd.ExcelFile(BytesIO(content), engine="calamine") as book:
        names = book.sheet_names
        if layout.sheet not in names and (layout.sheet or len(names) > 1):
            raise AuditError(f"Choose a sheet of {file} with --sheet: {names}.")
        cells = book.parse(layout.sheet or 0, header=None, dtype=object, keep_default_na=False)
    return str(cells.to_csv(header=False, index=False))


def read_cells(
    text: str, layout: Layout, spelling: Spelling, file: str, expected: Sequence[str] = ()
) -> pd.DataFrame:
    """A line that holds most of the `expected` names is a header, whatever it looks like."""
    above, grid = _split(_table_text(text, layout, file), layout, file)
    if layout.skip_lines is None:
        grid = _without_padded_titles(grid, layout, spelling)
    # A short line at the top is a title, or else a record cut off, which must not be lost unseen.
    if any(len(line) > max(MOST_TITLE_CELLS, grid.shape[1] / 2) for line in above):
        raise _uneven(file)
    has_header = _has_header(grid, layout, spelling, file, expected)
    if not has_header and not all(map(_is_plain_title, above)):
        raise _uneven(file)
    cells = _named(grid, file) if has_header else grid.rename(columns=str)
    if ends_in_totals(cells):
        raise AuditError(
            f"The last row of {file} seems to hold totals. Remove it, or if it is a record, move "
            "it further up."
        )
    return cells.reset_index(drop=True)


def _table_text(text: str, layout: Layout, file: str) -> str:
    """With plain line ends, and without skipped and empty lines."""
    text = re.sub(r"\r\n?", "\n", text)
    text = text.split("\n", layout.skip_lines or 0)[-1]
    require_size(columns=max(map(text[: text.find("\n")].strip(" \t,;").count, ",;\t|")) + 1)
    text = re.sub(r"(?m)^[ \t,;]*\n", "", text + "\n")
    if not text:
        raise AuditError(f"{file} is empty. Export it again.")
    require_size(rows=text.count("\n") - MAX_TITLE_LINES)
    return text


def _uneven(file: str) -> AuditError:
    return AuditError(
        f"The lines of {file} don't split into the same number of columns (two or more). Look for "
        "a cut-off line or a stray quote or separator, or set --separator or --skip-lines."
    )


def _split(text: str, layout: Layout, file: str) -> _Split:
    options: dict[str, str | int] = {"comment": "", "quote": '"'}
    if layout.separator:
        options["delim"] = layout.separator.replace(r"\t", "\t")
    if layout.skip_lines is not None:
        options["skip"] = 0
    arguments = ", ".join(f"{option} = ${option}" for option in options)
    offline = {"autoinstall_known_extensions": False, "temp_directory": ""}
    memory, place = fsspec.filesystem("memory"), f"memory://{uuid4().hex}.csv"
    memory.pipe(place, text.encode())
    try:
        with duckdb.connect(config=offline) as database:
            database.register_filesystem(memory)
            separator, skip, width = database.execute(
                f"select Delimiter, SkipRows, len(Columns) from sniff_csv($place, {arguments}, "
                "nullstr = ['', '?', ' ?', 'NA'])",
                options | {"place": place},
            ).fetchone()
            require_size(columns=width)
            grid = database.execute(
                "from read_csv(?, delim = ?, skip = ?, comment = '', quote = '\"', "
                "header = false, all_varchar = true)",
                [place, separator, skip],
            ).df()
    except duckdb.InvalidInputException:
        raise _uneven(file) from None
    finally:
        memory.rm(place)
    if grid.shape[1] < 2 or skip > MAX_TITLE_LINES:
        raise _uneven(file)
    lines = text.split("\n", skip)[:skip]
    above = [[cell for cell in line.split(separator) if cell.strip()] for line in lines]
    return _Split(above, grid.fillna("").astype("str").set_axis(range(grid.shape[1]), axis=1))


def _is_plain_title(filled: list[str]) -> bool:
    return len(filled) == 1 and any(letter.isalpha() for letter in filled[0])


def _without_padded_titles(grid: pd.DataFrame, layout: Layout, spelling: Spelling) -> pd.DataFrame:
    """Spreadsheets pad a title like a record, so it counts as one unless a header follows."""
    top = grid.head(MAX_TITLE_LINES + 1).to_numpy(dtype=str)
    filled = (np.char.strip(top) != "").sum(axis=1)
    is_short = (filled <= MOST_TITLE_CELLS) & (filled <= filled.max() / 2)
    rest = grid.iloc[is_short.argmin() :]
    if len(rest) == len(grid) or layout.header is False:
        return grid
    line = judge_first_line(rest, spelling)
    return rest if line is Line.HEADER or (layout.header and line is Line.UNCLEAR) else grid


def _has_header(
    grid: pd.DataFrame, layout: Layout, spelling: Spelling, file: str, expected: Sequence[str]
) -> bool:
    if layout.header is not None:
        return layout.header
    if len(grid) == 1:
        raise AuditError(f"{file} has no data rows. Export it again.")
    first = tidy(grid.iloc[0]).str.casefold()
    known = first[first.isin([name.casefold() for name in expected])]
    # A record of small numbers matches some of the columns that are named by their position.
    enough = len(first) if known.str.isdigit().all() else len(first) // 2 + 1
    if known.nunique() >= enough:
        return True
    line = judge_first_line(grid, spelling)
    # Had it been the header of a table like the expected one, it would hold some of its names.
    if line is Line.UNCLEAR and len(expected) == grid.shape[1] and known.empty:
        return False
    if line is Line.UNCLEAR:
        raise AuditError(
            f"The first line of {file} could be a header or a record. Set --header or "
            "--no-header, or if it is a title, --skip-lines."
        )
    return line is Line.HEADER


def _named(grid: pd.DataFrame, file: str) -> pd.DataFrame:
    names, body = tidy(grid.iloc[0]), grid.iloc[1:]
    unnamed = names.str.fullmatch(r"|Unnamed: \d+")
    # A trailing separator leaves an empty column; a saved index comes first and has no name.
    spare = [column for column in names.index[unnamed] if body[column].str.strip().eq("").all()]
    if unnamed[0] and body[0].is_unique:
        spare.append(0)
    names, unnamed = names.drop(spare), unnamed.drop(spare)
    unusable = unnamed | names.duplicated()
    if unusable.any():
        raise AuditError(
            f"Column {unusable.idxmax() + 1} of {file} has an empty or repeated name. Name it, or "
            "if there are lines above the header, set --skip-lines."
        )
    return body.drop(columns=spare).set_axis(list(names), axis=1)
