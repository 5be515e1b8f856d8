"""Files that appear whole or not at all, and that spreadsheets can't be tricked by."""

import errno
import os
import re
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pandas as pd

from tabaudit.data.encoding import is_date, is_quantity
from tabaudit.data.formats import PARQUET
from tabaudit.errors import AuditError

# A plain signed number is no formula.
FORMULA = r"^(?:\s*[=@]|[\t\r]|\s*[+-](?![\d.]*$))"


class WriteError(AuditError, OSError):
    """Also an OSError, so that a caller who can do without the file may ignore it as one."""


@contextmanager
def whole_or_nothing(path: Path, private: bool = True) -> Iterator[Path]:
    """A temporary path that becomes `path` at the end. Only its owner can read a private file."""
    with _explained([path]), _draft(path, private) as draft:
        yield draft
        _flush(draft)
        draft.replace(path)


@contextmanager
def all_or_nothing(
    paths: Sequence[Path], public: Collection[Path] = (), set_aside: Collection[Path] = ()
) -> Iterator[list[Path]]:
    """Temporary paths that become `paths` at the end: all of them, or none.

    Earlier files are not touched until every new one is whole and on the disk.

    Args:
        paths: The files to write, in one folder. They appear in this order.
        public: Those of `paths` that anyone may read. The others are for their owner alone.
        set_aside: Earlier files to keep, in a new subfolder `earlier-*`, if they exist. Any other
            earlier file at one of `paths` is replaced.

    Raises:
        WriteError: If the disk is full, or the folder can't be written to.

    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with all_or_nothing([Path(folder, "a.txt"), Path(folder, "b.txt")]) as drafts:
    ...         sizes = [draft.write_text("whole") for draft in drafts]
    ...     sorted(path.name for path in Path(folder).iterdir())
    ['a.txt', 'b.txt']
    """
    with _explained(paths), ExitStack() as stack:
        drafts = [stack.enter_context(_draft(path, path not in public)) for path in paths]
        yield drafts
        for draft in drafts:
            _flush(draft)
        _swap_in(drafts, paths, set_aside)


def _swap_in(drafts: list[Path], paths: Sequence[Path], set_aside: Collection[Path]) -> None:
    earlier = [path for path in dict.fromkeys([*set_aside, *paths]) if path.is_file()]
    shelf = Path(tempfile.mkdtemp(prefix="earlier-", dir=paths[0].parent))
    moves = [(path, shelf / path.name) for path in earlier] + list(zip(drafts, paths, strict=True))
    with ExitStack() as undo:
        undo.callback(shelf.rmdir)
        for source, destination in moves:
            source.replace(destination)
            undo.callback(destination.replace, source)
        undo.pop_all()
    for path in earlier:
        if path not in set_aside:
            (shelf / path.name).unlink()
    if not any(shelf.iterdir()):
        shelf.rmdir()


@contextmanager
def _draft(path: Path, private: bool) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=path.suffix)
    os.close(handle)
    draft = Path(name)
    try:
        if not private:
            draft.chmod(0o644)
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    """Network disks and quotas may report that they are full only now."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def _explained(paths: Sequence[Path]) -> Iterator[None]:
    try:
        yield
    except WriteError:
        raise
    except OSError as error:
        names = ", ".join(path.name for path in paths)
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            cause, mend = "the disk is full", "Free some space, or write to another disk"
        else:
            cause = os.strerror(error.errno).lower() if error.errno else type(error).__name__
            mend = "Choose a folder that you can write to"
        raise WriteError(
            f"Can't write {names} in {paths[0].parent}: {cause}. Earlier files are as they were. "
            f"{mend}."
        ) from error


def _formulas(cells: pd.Series) -> pd.Series:
    return cells.astype("str").map(_is_formula, na_action="ignore").eq(True)


def _is_formula(text: str) -> bool:
    return re.match(FORMULA, text) is not None


def escaped(frame: pd.DataFrame) -> pd.DataFrame:
    """Text that a spreadsheet would run gets a leading apostrophe."""
    return frame.apply(_escaped).set_axis(_escaped(pd.Series(frame.columns)), axis=1)


def _escaped(cells: pd.Series) -> pd.Series:
    if is_quantity(cells):
        return cells
    return cells.astype(object).mask(_formulas(cells), "'" + cells.astype("str"))


def require_writable_context(frame: pd.DataFrame, path: Path) -> None:
    """A context keeps its values exact, so formulas can't be escaped."""
    if path.suffix.lower() in PARQUET:
        return
    if path.suffix.lower() not in (".csv", ".tsv"):
        raise AuditError("--output must end in .csv, .tsv or .parquet.")
    texts = [
        pd.Series(frame.columns),
        *(c.drop_duplicates() for _, c in frame.items() if not is_quantity(c)),
    ]
    if any(_formulas(text).any() for text in texts):
        raise AuditError(
            "The context holds text that a spreadsheet would run as a formula, and its values must "
            "stay exact. Let --output end in .parquet."
        )


def write_context(frame: pd.DataFrame, path: Path) -> None:
    if path.suffix.lower() in PARQUET:
        frame.rename(columns=str).to_parquet(path, index=False)
    else:
        separator = "\t" if path.suffix.lower() == ".tsv" else ","
        spelled = frame.apply(_with_full_years).apply(_without_needless_point)
        spelled.to_csv(path, index=False, sep=separator)


def _without_needless_point(column: pd.Series) -> pd.Series:
    """Whole numbers with gaps are held as floats. Without gaps, the point keeps their type."""
    if column.dtype != float or not column.hasnans:
        return column
    return column.convert_dtypes() if column.abs().max() < 2**53 else column


def _with_full_years(column: pd.Series) -> pd.Series:
    """pandas writes the year 1 as "1", which would be read as a day or a month."""
    if not is_date(column) or not (column.dt.year < 1000).any():
        return column
    text = column.astype("str").where(column.notna())
    return text.str.replace(r"^\d+", lambda year: year[0].zfill(4), regex=True)
