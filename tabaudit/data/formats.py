"""Which format a file is in. Its first bytes count for more than its suffix."""

import codecs
import re
from enum import Enum
from typing import NamedTuple

import puremagic

from tabaudit.errors import AuditError

# Enough for any signature, and for the comments that open an ARFF file.
HEAD_BYTES = 2**16
# Text has next to no control bytes; in compressed data they are one byte in ten.
MOST_CONTROL_BYTES = 0.02
# puremagic gives 0.1 for each byte that matches, and two bytes match by chance.
LEAST_CONFIDENCE = 0.3
BYTE_ORDER_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


class Format(Enum):
    TEXT = "CSV"
    EXCEL = "Excel"
    PARQUET = "Parquet"
    FEATHER = "Feather"
    STATA = "Stata"
    SPSS = "SPSS"
    SAS = "SAS"
    XPORT = "SAS transport"
    JSON_LINES = "JSON Lines"
    ARFF = "ARFF"


class Marks(NamedTuple):
    suffixes: tuple[str, ...]
    start: bytes | None = None
    """A pattern for the first bytes. puremagic knows few of the formats that hold tables."""


PARQUET = (".parquet", ".pq")
READ = {
    Format.EXCEL: Marks((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), rb"(?s)PK\x03\x04.*xl/work"),
    Format.PARQUET: Marks(PARQUET, rb"PAR1\x15"),
    Format.FEATHER: Marks((".feather", ".arrow", ".ipc"), rb"ARROW1\0\0"),
    Format.STATA: Marks((".dta",), rb"<stata_dta>|[\x6e-\x73][\x01\x02]\x01\0"),
    Format.SPSS: Marks((".sav", ".zsav"), rb"\$FL[23]@"),
    Format.SAS: Marks((".sas7bdat",), rb"\0{12}\xc2\xea\x81\x60"),
    Format.XPORT: Marks((".xpt", ".xport"), rb"HEADER RECORD\*{7}LIB"),
    Format.JSON_LINES: Marks((".jsonl", ".ndjson"), rb'\{ *".*\}\s*\n\{'),
    Format.ARFF: Marks((".arff",), rb"(?i)(?:%.*\n|\s)*+@relation\s"),
}
REFUSED = {
    "Access": Marks((".mdb", ".accdb")),
    "Arrow stream": Marks((".arrows",), rb"(?s)\xff{4}..\0\0"),
    "Avro": Marks((".avro",), rb"Obj\x01"),
    "dBase": Marks((".dbf",)),
    "DuckDB": Marks((".duckdb",), rb"(?s).{8}DUCK.\0"),
    "Feather version 1": Marks((), rb"FEA1\0"),
    "HDF5": Marks((".h5", ".hdf5", ".hdf"), rb"\x89HDF"),
    "HTML": Marks((".html", ".htm"), rb"(?i)\s*<(?:!doctype html|html|table)[\s>]"),
    "JSON": Marks((".json",), rb'\s*(?:\{\s*"|\[\s*[\[{])'),
    "MATLAB": Marks((".mat",), rb"MATLAB \d\.\d MAT"),
    "NumPy": Marks((".npy", ".npz"), rb"\x93NUMPY"),
    "ORC": Marks((".orc",), rb"(?s)ORC.{0,16}\0"),
    "PDF": Marks((".pdf",), rb"%PDF-"),
    "Python pickle": Marks((".pkl", ".pickle", ".joblib"), rb"\x80[\x02-\x05]"),
    "R data": Marks((".rds", ".rda", ".rdata"), rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]"),
    "SPSS portable": Marks((".por",)),
    "SQL script": Marks((".sql",)),
    "SQLite": Marks((".sqlite", ".sqlite3"), rb"SQLite format 3"),
    "Word": Marks((".doc", ".docx", ".rtf"), rb"(?s)PK\x03\x04.*word/document|\{\\rtf"),
    "XML": Marks((".xml",), rb"\s*<\?xml"),
}


def identify(content: bytes, suffix: str, name: str) -> Format:
    """The format, if it is one that can be read. Any other is refused by its name."""
    head = content[:HEAD_BYTES].removeprefix(codecs.BOM_UTF8)
    if not content:
        raise AuditError(f"{name} is empty. Export it again.")
    found = _find(head, suffix)
    if isinstance(found, str):
        raise AuditError(
            f"{name} is in a format that tabaudit does not read: {found}. Export the table as CSV "
            "or Parquet, or if the file is compressed, unpack it."
        )
    if found is None and _is_binary(head):
        raise AuditError(
            f"{name} is neither text nor in a format that tabaudit knows. Export the table as CSV "
            "or Parquet."
        )
    return found or Format.TEXT


def _find(head: bytes, suffix: str) -> Format | str | None:
    """A format that is read, or the name of one that is not."""
    by_start, by_suffix = _by_start(head), _by_suffix(suffix)
    # One line of JSON Lines is a JSON document too.
    if by_start == "JSON" and by_suffix is Format.JSON_LINES and head.lstrip().startswith(b"{"):
        return by_suffix
    if by_start is not None:
        return by_start
    # A workbook is a ZIP or an OLE container, which puremagic can't tell from others.
    is_workbook = by_suffix is Format.EXCEL and head.startswith((b"PK", b"\xd0\xcf"))
    if is_workbook or isinstance(by_suffix, str):
        return by_suffix
    return _other_binary_format(head) or by_suffix


def _known() -> list[tuple[Format | str, Marks]]:
    return [*READ.items(), *REFUSED.items()]


def _by_start(head: bytes) -> Format | str | None:
    matching = (kind for kind, marks in _known() if marks.start and re.match(marks.start, head))
    return next(matching, None)


def _by_suffix(suffix: str) -> Format | str | None:
    return next((kind for kind, marks in _known() if suffix in marks.suffixes), None)


def _is_binary(head: bytes) -> bool:
    if head.startswith(BYTE_ORDER_MARKS) or _is_wide_text(head):
        return False
    return len(re.findall(rb"[\0-\x08\x0e-\x1a]", head)) > max(1, MOST_CONTROL_BYTES * len(head))


def _is_wide_text(head: bytes) -> bool:
    """UTF-16 or UTF-32 without its mark: letters, with zero bytes between them."""
    return re.match(rb"\0{0,3}(?:[^\0-\x08]\0{1,3}){4}", head) is not None


def _other_binary_format(head: bytes) -> str | None:
    # Text is never put to puremagic: a column called BMI would make it a bitmap.
    if not _is_binary(head):
        return None
    if head.startswith(b"PK\3\4"):
        return "ZIP archive under another suffix"
    try:
        best = puremagic.magic_string(head)[0]
    except puremagic.PureError:
        return None
    return str(best.name) if best.confidence >= LEAST_CONFIDENCE else None
