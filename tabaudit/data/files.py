"""From a file to a typed DataFrame."""

import hashlib
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from tabaudit.arrays import ColumnName
from tabaudit.data import typed_files
from tabaudit.data.archives import unpack
from tabaudit.data.cells import Spelling, columns_named, type_columns
from tabaudit.data.columns import find_column
from tabaudit.data.delimited import Layout, decoded, read_cells, sheet_as_text
from tabaudit.data.encoding import is_quantity
from tabaudit.data.formats import Format, identify
from tabaudit.data.frames import as_frame, is_nested
from tabaudit.data.limits import require_size
from tabaudit.data.typed_files import Loaded
from tabaudit.errors import AuditError, without_quoting_data

__all__ = ["Layout", "Spelling", "content_hash", "read_table", "read_with_holdout"]


def read_table(
    path: str | Path,
    layout: Layout | None = None,
    spelling: Spelling | None = None,
    like: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Read a table, and type its columns as numbers, dates or text.

    Args:
        path: A CSV, TSV, Excel, Parquet, Feather, Stata, SPSS, SAS, JSON Lines or ARFF file, which
            may be compressed, or a folder of Parquet parts.
        layout: The encoding, separator, header, lines to skip and sheet, where they can't be told.
        spelling: The decimal mark, the order of dates, marks for gaps, and columns to keep as text.
        like: The table that the file was made from. A file of text is then typed as that table is,
            even if none of its codes happens to start with a zero.

    Returns:
        A row for each record. Without a header, the columns are named '0', '1', ...

    Raises:
        AuditError: If the file is damaged, too large or ambiguous. The message quotes no cell.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "visits.csv")
    ...     _ = path.write_text("zip;seen;bmi\\n07030;31.01.2024;27,5\\n10001;01.02.2024;?\\n")
    ...     read_table(path)
         zip       seen   bmi
    0  07030 2024-01-31  27.5
    1  10001 2024-02-01   NaN
    """
    spelling = spelling or Spelling()
    if like is None:
        return _load(Path(path), layout or Layout(), spelling).typed(spelling)
    source = _load(Path(path), layout or Layout(), spelling, like)
    texts, numbers = _text_columns(like), _number_columns(like)
    return source.typed(spelling, also_text=texts, also_number=numbers)


def read_with_holdout(
    data: str | Path,
    holdout: str | Path,
    layout: Layout | None = None,
    spelling: Spelling | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read two files with the same columns. What holds codes in either holds codes in both."""
    layout, spelling = layout or Layout(), spelling or Spelling()
    first = _load(Path(data), layout, spelling)
    members = first.typed(spelling)
    second = _load(Path(holdout), layout, spelling, like=members)
    numbers = _number_columns(members)
    settled = [name for name in numbers if not first.may_turn_out_codes(name)]
    others = second.typed(spelling, also_text=_text_columns(members), also_number=settled)
    codes = [name for name in numbers if _holds_digits_as_text(others, name)]
    return (first.typed(spelling, also_text=codes) if codes else members), others


def content_hash(path: str | Path) -> str:
    """The SHA-256 of a file's bytes; for a folder, of its Parquet parts' names and hashes."""
    path = Path(path)
    if path.is_dir():
        parts = typed_files.parquet_parts(path)
        lines = [f"{content_hash(part)}  {part.relative_to(path).as_posix()}\n" for part in parts]
        return hashlib.sha256("".join(lines).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class _Source:
    """What a file holds. The columns named in `cells` are text, yet to be typed."""

    name: str
    frame: pd.DataFrame
    cells: Sequence[str]

    def typed(
        self, spelling: Spelling, also_text: Sequence[str] = (), also_number: Sequence[str] = ()
    ) -> pd.DataFrame:
        texts = columns_named(self.frame, spelling.text)
        numbers = columns_named(self.frame, spelling.number)
        of_cells = replace(
            spelling,
            text=self._cells(*texts, *also_text),
            number=self._cells(*numbers, *also_number),
        )
        with _reading(self.name):
            columns = dict(self.frame.items())
            for name in texts.difference(self.cells):
                columns[name] = _as_text(columns[name])
            columns.update(type_columns(self.frame[list(self.cells)], of_cells).items())
            return as_frame(pd.DataFrame(columns))

    def _cells(self, *names: ColumnName) -> tuple[str, ...]:
        """By name alone: a column called '2' in another file need not be the third one here."""
        wanted = {str(name).casefold() for name in names}
        return tuple(name for name in self.cells if name.casefold() in wanted)

    def may_turn_out_codes(self, name: str) -> bool:
        """For a column read as numbers: whether it is text that shows no leading zero."""
        return name in self.cells and not self.frame[name].str.match(r"\s*0\d").any()


def _reading(name: str) -> AbstractContextManager[None]:
    mend = "Check that it is whole, that it is what its suffix says, and that it is yours to read."
    return without_quoting_data(f"{name} can't be read", mend)


def _load(
    path: Path, layout: Layout, spelling: Spelling, like: pd.DataFrame | None = None
) -> _Source:
    if not path.is_file() and not path.is_dir():
        raise AuditError(f"There is no file {path}. Check the path.")
    expected = [] if like is None else [str(name) for name in like]
    with _reading(path.name):
        if path.is_dir():
            frame, cells = typed_files.read_parquet_folder(path)
        else:
            frame, cells = _read_file(path, layout, spelling, expected)
    if frame.empty:
        raise AuditError(f"{path.name} has no data rows. Export it again.")
    require_size(rows=len(frame), columns=frame.shape[1])
    if not frame.columns.is_unique:
        raise AuditError(f"Two columns of {path.name} have the same name. Rename one.")
    is_headerless = list(frame) == [str(position) for position in range(len(expected))]
    if is_headerless and set(expected) != set(frame):
        frame, cells = frame.set_axis(expected, axis=1), [expected[int(name)] for name in cells]
    return _Source(path.name, frame, cells)


def _read_file(path: Path, layout: Layout, spelling: Spelling, expected: list[str]) -> Loaded:
    suffix, content = unpack(path)
    kind = identify(content, suffix, path.name)
    if kind in (Format.TEXT, Format.EXCEL):
        as_text = sheet_as_text if kind is Format.EXCEL else decoded
        text = as_text(content, layout, path.name)
        frame = read_cells(text, layout, spelling, path.name, expected)
        return Loaded(frame, list(frame))
    mend = "Check that it is whole, and that no column mixes numbers with text."
    with without_quoting_data(f"{path.name} can't be read as {kind.value}", mend):
        match kind:
            case Format.PARQUET:
                return Loaded(typed_files.read_parquet(content))
            case Format.FEATHER:
                return Loaded(typed_files.read_feather(content))
            case Format.JSON_LINES:
                return typed_files.read_json_lines(decoded(content, layout, path.name))
            case Format.ARFF:
                return Loaded(typed_files.read_arff(decoded(content, layout, path.name)))
            case _:
                return Loaded(typed_files.read_statistics(content, kind, layout.encoding))


def _as_text(column: pd.Series) -> pd.Series:
    """Nested values become text too, so that a column of them can be dropped."""
    if column.dtype.kind not in "iuf" and not is_nested(column):
        return column
    return column.astype(object).map(_as_typed, na_action="ignore").infer_objects()


def _as_typed(value: object) -> str:
    return str(value).removesuffix(".0")


def _text_columns(frame: pd.DataFrame) -> list[str]:
    return [str(name) for name, dtype in frame.dtypes.items() if not is_quantity(dtype)]


def _number_columns(frame: pd.DataFrame) -> list[str]:
    return [str(name) for name, dtype in frame.dtypes.items() if dtype.kind in "iuf"]


def _holds_digits_as_text(frame: pd.DataFrame, name: str) -> bool:
    match = find_column(frame, name, required=False)
    if match is None or is_quantity(frame[match]):
        return False
    return bool(frame[match].dropna().astype("str").str.fullmatch(r"\d+(?:\.\d+)?").any())
