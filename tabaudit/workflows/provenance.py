"""Names the files or frames behind a result."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from tabaudit.data.files import content_hash
from tabaudit.data.fingerprints import fingerprint
from tabaudit.data.frames import as_frame
from tabaudit.errors import AuditError
from tabaudit.results.envelope import Source
from tabaudit.workflows.outcome import Kind_co, Outcome

IN_MEMORY = "(a table in memory)"


def source_of(origin: Path | pd.DataFrame, rows: int | None = None) -> Source:
    if isinstance(origin, Path):
        if not origin.exists():
            raise AuditError(f"There is no file {origin}. Check the path.")
        return Source(name=origin.name, rows=rows, fingerprint=fingerprint(content_hash(origin)))
    cells = pd.util.hash_pandas_object(as_frame(origin), index=False).to_numpy().tobytes()
    digest = hashlib.sha256(cells).hexdigest()
    return Source(name=IN_MEMORY, rows=len(origin), fingerprint=fingerprint(digest))


def with_sources(
    outcome: Outcome[Kind_co], read: Mapping[str, Source], output: Path | None = None
) -> Outcome[Kind_co]:
    """`read` is by role. A context that the run made is added as `written`."""
    sources = dict(read)
    if outcome.context is not None:
        made = outcome.context if output is None else output
        sources["written"] = source_of(made, len(outcome.context))
    return replace(outcome, result=outcome.result.changed(sources=sources))  # type: ignore[arg-type]
