"""Formats that state the type of each column. Each is one call to its library."""

import re
from collections.abc import Callable, Sequence
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import dataset, feather, json, parquet

from tabaudit.data.cells import Spelling, type_columns
from tabaudit.data.formats import PARQUET, Format
from tabaudit.data.frames import EXACT_IN_FLOAT
from tabaudit.data.limits import MAX_ROWS, require_size
from tabaudit.errors import AuditError

ARFF_ATTRIBUTE = r"""(?im)^(\s*@attribute\s+('[^']*'|"[^"]*"|\S+)\s+)"""
JSON_KEY = r'"(\w[^"\\]*)" *:'
# So much text shows whether each line brings keys of its own, which would make the table huge.
SCANNED_CHARACTERS = 2**22


class Loaded(NamedTuple):
    frame: pd.DataFrame
    cells: Sequence[str] = ()
    """The columns whose type the file does not state. They are text, yet to be typed."""


def read_parquet(content: bytes) -> pd.DataFrame:
    file = parquet.ParquetFile(pa.BufferReader(content))
    _require_parquet_size([file.metadata])
    return _from_arrow(file.read())


def parquet_parts(folder: Path) -> list[Path]:
    """In the order of their numbers, without the marks and checksums that writers leave."""
    if (folder / "_delta_log").exists():
        raise AuditError(
            f"{folder.name} is a Delta Lake table, whose parts also hold deleted rows. Export the "
            "table as Parquet."
        )
    files = [path for path in folder.rglob("*") if path.is_file()]
    parts = [path for path in files if not re.search(r"(^|/)[._]", _within(folder, path))]
    if not parts or any(path.suffix.lower() not in (*PARQUET, ".parq", "") for path in parts):
        raise AuditError(
            f"{folder.name} is a folder, and is read only if it holds Parquet parts and nothing "
            "else. Give the file to read."
        )
    return sorted(parts, key=lambda path: _in_number_order(_within(folder, path)))


def _within(folder: Path, path: Path) -> str:
    return path.relative_to(folder).as_posix()


def _in_number_order(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


def read_parquet_folder(folder: Path) -> Loaded:
    parts = parquet_parts(folder)
    footers = [parquet.read_metadata(part) for part in parts]
    _require_parquet_size(footers)
    schemas = [footer.schema.to_arrow_schema() for footer in footers]
    if len({frozenset(schema.names) for schema in schemas}) > 1:
        raise AuditError(
            f"The parts in {folder.name} have different columns, so they are several tables. Give "
            "the one to read."
        )
    # Subfolders such as zip=07030 hold a column. As text, it keeps its zeros.
    names = re.findall(r"([^/=]+)=[^/]*/", _within(folder, parts[0]))
    keys = pa.schema([(name, pa.string()) for name in names if name not in schemas[0].names])
    table = dataset.dataset(
        [str(part) for part in parts],
        schema=pa.unify_schemas([*schemas, keys], promote_options="permissive"),
        format="parquet",
        partitioning=dataset.partitioning(keys, flavor="hive"),
        partition_base_dir=str(folder),
    ).to_table()
    return _with_cells(_from_arrow(table), keys.names)


def _require_parquet_size(footers: list[parquet.FileMetaData]) -> None:
    groups = [footer.row_group(at) for footer in footers for at in range(footer.num_row_groups)]
    require_size(
        size=sum(group.total_byte_size for group in groups),
        rows=sum(footer.num_rows for footer in footers),
        columns=max(footer.num_columns for footer in footers),
    )


def read_feather(content: bytes) -> pd.DataFrame:
    file = dataset.IpcFileFormat().make_fragment(pa.py_buffer(content))
    require_size(rows=file.count_rows(), columns=len(file.physical_schema))
    return _from_arrow(feather.read_table(pa.BufferReader(content)))


def read_json_lines(text: str) -> Loaded:
    require_size(rows=text.count("}\n") + text.count("}\r"))
    require_size(columns=len(set(re.findall(JSON_KEY, text[:SCANNED_CHARACTERS]))))
    frame = _from_arrow(json.read_json(BytesIO(text.encode())))
    # JSON has no dates, and exact decimals are exported as text too.
    texts = [name for name, dtype in frame.dtypes.items() if dtype == pd.ArrowDtype(pa.string())]
    return _with_cells(frame.apply(_integers_if_whole), texts)


def read_arff(text: str) -> pd.DataFrame:
    import arff

    columns = len(re.findall(ARFF_ATTRIBUTE, text))
    require_size(rows=len(re.findall(r"(?m)^[^%@\s]", text)), columns=columns)
    # The library knows no dates, and cuts the fraction off a number declared as an integer.
    declared_dates = re.findall(ARFF_ATTRIBUTE + r"date\b(.*)", text)
    text = re.sub(ARFF_ATTRIBUTE + r"date\b.*", r"\1STRING", text)
    table = arff.loads(re.sub(ARFF_ATTRIBUTE + r"integer\b", r"\1NUMERIC", text))
    frame = pd.DataFrame(table["data"], columns=[name for name, _ in table["attributes"]])
    for _, name, pattern in declared_dates:
        day_first = {"d": True, "M": False}.get(pattern.strip(" \t\"'")[:1])
        cells = frame[[name.strip("\"'")]].fillna("").astype("str")
        frame[cells.columns] = type_columns(cells, Spelling(day_first=day_first))
    return frame.apply(_integers_if_whole)


def read_statistics(content: bytes, kind: Format, encoding: str | None) -> pd.DataFrame:
    """Stata, SPSS and SAS."""
    import pyreadstat

    readers: dict[Format, Callable[..., tuple[pd.DataFrame, pyreadstat.metadata_container]]] = {
        Format.STATA: pyreadstat.read_dta,
        Format.SPSS: pyreadstat.read_sav,
        Format.SAS: pyreadstat.read_sas7bdat,
        Format.XPORT: pyreadstat.read_xport,
    }
    read = readers[kind]
    _, about = read(BytesIO(content), encoding=encoding, metadataonly=True)
    require_size(rows=about.number_rows or 0, columns=len(about.column_names))
    # A transport file does not state its number of rows.
    frame, about = read(BytesIO(content), encoding=encoding, row_limit=MAX_ROWS + 1)
    for name, labels in about.variable_value_labels.items():
        # Labels for a few values only, such as 99 for "refused", leave a column of numbers.
        if frame[name].dropna().isin(labels).all() and len(set(labels.values())) == len(labels):
            frame[name] = frame[name].map(labels)
    # These programs have no other way to mark text as missing.
    return frame.mask(frame.eq("")).apply(_integers_if_whole)


def _from_arrow(table: pa.Table) -> pd.DataFrame:
    """In Arrow's own types, which `as_frame` takes on from here."""
    return table.to_pandas(types_mapper=pd.ArrowDtype).reset_index(drop=True).rename(columns=str)


def _with_cells(frame: pd.DataFrame, names: list[str]) -> Loaded:
    for name in names:
        frame[name] = frame[name].fillna("").astype("str")
    return Loaded(frame, names)


def _integers_if_whole(column: pd.Series) -> pd.Series:
    """For formats that store every number as a float."""
    if column.dtype.kind != "f":
        return column
    values = column.to_numpy(dtype=float, na_value=np.nan)
    whole = (np.abs(values) < EXACT_IN_FLOAT).all() and (values % 1 == 0).all()
    return column.astype("int64") if whole else column
