"""The one table inside a compressed file or an archive."""

import tarfile
from io import BytesIO
from pathlib import Path, PurePath
from typing import IO, NamedTuple
from zipfile import ZipFile

import fsspec

from tabaudit.data import limits
from tabaudit.errors import AuditError

# What is packed beside a table to describe it.
NOTE_SUFFIXES = (".md", ".pdf", ".doc", ".docx", ".rtf", ".names")
NOTE_STEMS = ("readme", "license", "licence")
MOST_LISTED = 10


class Unpacked(NamedTuple):
    suffix: str
    content: bytes


def unpack(path: Path) -> Unpacked:
    """The table's bytes, and the suffix of its own name. A plain file is returned as it is."""
    limits.require_size(size=path.stat().st_size)
    name = PurePath(path.name.lower())
    if name.suffix == ".tgz":
        name = name.with_suffix(".tar.gz")
    if name.suffix == ".zip":
        with ZipFile(path) as archive:
            member = _only_table([n for n in archive.namelist() if not n.endswith("/")], path)
            limits.require_size(size=archive.getinfo(member).file_size)
            return Unpacked(PurePath(member).suffix.lower(), _read(archive.open(member)))
    compression = fsspec.utils.infer_compression(str(name))
    with path.open("rb") as file:
        content = _read(fsspec.compression.compr[compression](file, mode="rb"))
    suffix = PurePath(name.stem).suffix if compression else name.suffix
    return _from_tar(content, path) if suffix == ".tar" else Unpacked(suffix, content)


def _from_tar(content: bytes, path: Path) -> Unpacked:
    with tarfile.open(fileobj=BytesIO(content), mode="r:") as archive:
        member = _only_table([entry.name for entry in archive if entry.isfile()], path)
        stream = archive.extractfile(member)
        assert stream is not None
        return Unpacked(PurePath(member).suffix.lower(), _read(stream))


def _read(stream: IO[bytes]) -> bytes:
    with stream:
        content = stream.read(limits.MAX_BYTES + 1)
    limits.require_size(size=len(content))
    return content


def _only_table(members: list[str], archive: Path) -> str:
    tables = [member for member in members if _may_be_a_table(PurePath(member.lower()))]
    if not tables:
        raise AuditError(f"{archive.name} holds no table. Export it again.")
    if len(tables) > 1:
        more = " and more" if len(tables) > MOST_LISTED else ""
        raise AuditError(
            f"{archive.name} holds {len(tables)} files: {tables[:MOST_LISTED]}{more}. Unpack it, "
            "and give the one to read."
        )
    return tables[0]


def _may_be_a_table(member: PurePath) -> bool:
    hidden = member.name.startswith(".") or "__macosx" in member.parts
    return not (hidden or member.suffix in NOTE_SUFFIXES or member.stem in NOTE_STEMS)
