"""Files that appear whole or not at all, and that spreadsheets can't be tricked by."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from tabaudit.data.encoding import is_quantity
from tabaudit.data.files import PARQUET
from tabaudit.errors import AuditError

# A plain signed number is no formula.
FORMULA = r"^(?:\s*[=@]|[\t\r]|\s*[+-](?![\d.]*$))"


@contextmanager
def whole_or_nothing(path: Path, private: bool = True) -> Iterator[Path]:
    """A temporary path that becomes `path` at the end. Only its owner can read a private file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=path.suffix)
    os.close(handle)
    try:
        yield Path(name)
        if not private:
            Path(name).chmod(0o644)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


def _formulas(cells: pd.Series) -> pd.Series:
    return cells.astype("str").map(_is_formula, na_action="ignore").eq(True)


def _is_formula(text: str) -> bool:
    return re.match(FORMULA, text) is not None


def escaped(frame: pd.DataFrame) -> pd.DataFrame:
    """Text that a spreadsheet would run gets a leading apostrophe."""

    def escape(cells: pd.Series) -> pd.Series:
        return (
            cells
            if is_quantity(cells)
            else cells.astype(object).mask(_formulas(cells), "'" + cells.astype("str"))
        )

    return frame.apply(escape).set_axis(escape(pd.Series(frame.columns)), axis=1)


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
        frame.to_csv(path, index=False, sep="\t" if path.suffix.lower() == ".tsv" else ",")
