"""Whatever an object holds, as matrices of numbers that can be compared with real rows."""

import bz2
import lzma
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from tabaudit.arrays import Array
from tabaudit.data.encoding import as_numbers, is_time
from tabaudit.models.walking import (
    SHORTEST_DOCUMENT,
    TABLE_LIBRARIES,
    Place,
    is_table,
    is_tensor,
    library_of,
)

# 400 MB as numbers. Anything larger is reported as not searched.
MOST_CELLS = 50_000_000
# Bytes are read as numbers at every offset, which takes about a second for this many.
MOST_BYTES = 8_000_000
# Text becomes a number from here up: exact in single precision, and far from everyday numbers.
SMALLEST_TEXT = 2.0**63
FIELD_BREAK = re.compile(r"""[,;\t|\r\n"'\[\]{}()]+|:\s|(?<="):""")
WORD = re.compile(r"[\w@.+-]+")
PRINTABLE = re.compile(rb"[ -~\t\r\n]{3,}")


@dataclass(frozen=True)
class Block:
    """Numbers found at one path. Either axis may be the one that runs over people."""

    path: str
    values: Array
    in_defense: bool
    names: tuple[object, ...] = ()
    """The names of the columns, if it was a table that has them."""
    is_loose: bool = False
    """Whether these are values picked out of text or bytes, in no meaningful order."""


class Collector:
    """Gathers what a walk finds. Like things at one path are stacked, as a list of rows is."""

    def __init__(self) -> None:
        self.not_searched: list[str] = []
        self.byte_counts: dict[str, int] = defaultdict(int)
        """How many bytes lie at each path outside a defense."""
        self._blocks: list[Block] = []
        self._records: dict[tuple[str, bool, int], list[Sequence[object]]] = defaultdict(list)
        self._vectors: dict[tuple[str, bool, int], list[tuple[str, Array]]] = defaultdict(list)
        self._matrices: dict[tuple[str, bool, int], list[Block]] = defaultdict(list)

    def add(self, place: Place, scalars: list[object]) -> None:
        if is_table(place.value):
            try:
                self._add_table(place, place.value)
            except Exception:  # Its message could quote a cell.
                self.not_searched.append(place.path)
        elif any(value is not None for value in scalars):
            self._records[place.path, place.in_defense, len(scalars)].append(scalars)

    def blocks(self) -> list[Block]:
        for (path, in_defense, _), records in list(self._records.items()):
            cells = np.array(records, dtype=object)
            self._blocks.append(Block(path, to_numbers(cells).T, in_defense))
            self._add_text(path, in_defense, cells)
        for (owner, in_defense, _), vectors in self._vectors.items():
            steps = sorted({path.removeprefix(owner) for path, _ in vectors})
            path = owner + (steps[0] if len(steps) == 1 else "{" + ", ".join(steps) + "}")
            values = np.column_stack([vector for _, vector in vectors])
            self._blocks.append(Block(path, values, in_defense))
        for (path, in_defense, _), parts in self._matrices.items():
            self._blocks.append(
                Block(path, np.vstack([part.values for part in parts]), in_defense, parts[0].names)
            )
        return self._blocks

    def _add_table(self, place: Place, table: Any) -> None:
        if is_tensor(table):
            if table.is_meta:
                return
            table = table.detach().to_dense().cpu().double().numpy()
        elif library_of(table) in TABLE_LIBRARIES:
            table = table.to_pandas()
        if np.prod(table.shape) > MOST_CELLS:
            self.not_searched.append(place.path)
            return
        if sparse.issparse(table):
            table = table.toarray()
        if isinstance(table, pd.MultiIndex):
            table = table.to_frame()
        if isinstance(table, np.ndarray):
            if table.dtype == np.uint8 and table.ndim == 1 and len(table) >= SHORTEST_DOCUMENT:
                self._add_bytes(place.path, place.in_defense, table.tobytes())
            table = _flattened(np.asarray(table))
        if 0 in table.shape:
            return
        values = to_numbers(table)
        if isinstance(table, pd.DataFrame):
            self._add_text(place.path, place.in_defense, table.select_dtypes(exclude="number"))
        elif table.dtype.kind in "OUS":
            self._add_text(place.path, place.in_defense, table)
        if 1 in values.shape:
            key = place.owner, place.in_defense, values.size
            self._vectors[key].append((place.path, values.ravel()))
        else:
            names = tuple(table.columns) if isinstance(table, pd.DataFrame) else ()
            block = Block(place.path, values, place.in_defense, names)
            self._matrices[place.path, place.in_defense, values.shape[1]].append(block)

    def _add_text(self, path: str, in_defense: bool, cells: "Array | pd.DataFrame") -> None:
        """Looks inside cells of text and bytes, which may be serialized rows or whole tables."""
        flat = np.asarray(cells, dtype=object).ravel()
        data = [cell for cell in flat if isinstance(cell, bytes)]
        if data:
            self._add_bytes(path, in_defense, b"".join(map(_decompressed, data)))
        lines = [cell for cell in flat if isinstance(cell, str) and FIELD_BREAK.search(cell)]
        if lines:
            self._add_document(path, in_defense, "\n".join(lines))

    def _add_document(self, path: str, in_defense: bool, text: str) -> None:
        if len(text) > MOST_BYTES:
            self.not_searched.append(path)
        text = text[:MOST_BYTES]
        tokens = {*map(str.strip, FIELD_BREAK.split(text)), *WORD.findall(text)}
        loose = to_numbers(np.array(list(tokens), dtype=object))
        self._blocks.append(Block(path, loose, in_defense, is_loose=True))
        by_width = defaultdict(list)
        for line in re.split(r"\n|[\]})], ?[\[{(]", text):
            fields = [field.strip() for field in FIELD_BREAK.split(line) if field.strip()]
            by_width[len(fields)].append(fields)
        rows = max(by_width.values(), key=len)
        if len(rows) > 1 and len(rows[0]) > 1:
            self._blocks.append(Block(path, to_numbers(np.array(rows, dtype=object)), in_defense))

    def _add_bytes(self, path: str, in_defense: bool, data: bytes) -> None:
        if len(data) > MOST_BYTES:
            self.not_searched.append(path)
        if not in_defense:
            self.byte_counts[path] += len(data)
        data = data[:MOST_BYTES]
        numbers = np.concatenate([np.zeros(1), *_numbers_in(data)])
        self._blocks.append(Block(path, numbers[:, None], in_defense, is_loose=True))
        self._add_document(path, in_defense, b"\n".join(PRINTABLE.findall(data)).decode())


def to_numbers(table: "Array | pd.DataFrame | pd.Series | pd.Index") -> Array:
    """A matrix in which equal cells are equal numbers, however they were stored."""
    if isinstance(table, pd.DataFrame):
        return np.column_stack([_column_numbers(column) for _, column in table.items()])
    if not isinstance(table, np.ndarray):
        return _column_numbers(pd.Series(table))[:, None]
    flat = table.ravel()
    if flat.dtype.kind in "biuf":
        numbers = np.where(np.isfinite(flat), flat, np.nan).astype(float)
    else:
        numbers = _column_numbers(pd.Series(flat, dtype=None if is_time(flat) else object))
    return np.asarray(numbers.reshape(len(table), -1))


def _column_numbers(column: pd.Series) -> Array:
    if column.dtype.kind in "biuf" or is_time(column):
        return as_numbers(column)
    cells = column.to_numpy(dtype=object)
    if pd.api.types.infer_dtype(cells) in ("floating", "integer", "mixed-integer-float"):
        with suppress(OverflowError, TypeError):
            return as_numbers(pd.Series(cells.astype(float)))
    try:
        codes, distinct = pd.factorize(cells)
    except TypeError:  # Some cells are lists or arrays. The walk visits those on its own.
        return np.full(len(cells), np.nan)
    numbers = np.array([*map(_cell_number, distinct), np.nan])
    return np.asarray(np.where(np.isfinite(numbers), numbers, np.nan)[codes])


def _cell_number(cell: Any) -> float:
    if isinstance(cell, date | np.datetime64):
        with suppress(ValueError):
            return float(pd.Timestamp(cell).timestamp() / timedelta(days=1).total_seconds())
    if isinstance(cell, timedelta | np.timedelta64):
        return float(pd.Timedelta(cell) / pd.Timedelta(days=1))
    if isinstance(cell, str | bytes) or pd.api.types.is_number(cell) or pd.api.types.is_bool(cell):
        try:
            return float(cell)
        except (ValueError, TypeError, OverflowError):
            # Vectorizers keep their words in lower case.
            text = cell if isinstance(cell, bytes) else ascii(str(cell).casefold())[1:-1].encode()
            exponent, fraction = divmod(zlib.crc32(text) % 2**29, 2**23)
            return float(SMALLEST_TEXT * 2**exponent * (1 + fraction / 2**23))
    return np.nan


def _flattened(array: Array) -> "Array | pd.DataFrame":
    """At most two axes. The longest of more is taken to run over rows."""
    if array.dtype.names:
        fields = [array[name].reshape(array.size, -1) for name in array.dtype.names if array.size]
        return pd.concat([pd.DataFrame(), *map(pd.DataFrame, fields)], axis=1, ignore_index=True)
    if array.ndim <= 2 or array.size == 0:
        return np.atleast_1d(array)
    return np.moveaxis(array, np.argmax(array.shape), 0).reshape(max(array.shape), -1)


def _decompressed(data: bytes) -> bytes:
    if len(data) >= SHORTEST_DOCUMENT:
        zlib_or_gzip = zlib.decompressobj(zlib.MAX_WBITS | 32)
        for reader in zlib_or_gzip, bz2.BZ2Decompressor(), lzma.LZMADecompressor():
            with suppress(zlib.error, OSError, lzma.LZMAError):
                return reader.decompress(data, MOST_BYTES + 1)
    return data


def _numbers_in(data: bytes) -> Iterator[Array]:
    """The floats of everyday size at every offset. Nothing is unpickled, since that runs code."""
    for code in "<f8", "<f4", ">f8":  # The last is how pickle writes a Python float.
        size = np.dtype(code).itemsize
        if len(data) >= size:
            numbers: Array = np.ndarray(len(data) - size + 1, code, data, strides=(1,))
            with np.errstate(invalid="ignore"):
                yield numbers[(np.abs(numbers) > 1e-9) & (np.abs(numbers) < 1e12)].astype(float)
