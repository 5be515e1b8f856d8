"""What a command returns, and the fields that every result starts with."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from importlib.metadata import version
from typing import Generic, TypedDict, TypeVar

import pandas as pd

from tabaudit.data.table import Table
from tabaudit.results.envelope import FORMAT, DataInfo, ModelInfo
from tabaudit.results.files import AnyResult
from tabaudit.version import __version__

LIBRARIES = ("torch", "tabpfn", "scikit-learn", "numpy")
Kind_co = TypeVar("Kind_co", bound=AnyResult, covariant=True)


@dataclass(frozen=True, repr=False, eq=False)
class Outcome(Generic[Kind_co]):
    result: Kind_co
    """Every figure, typed. It says nothing about any one person."""
    rows: pd.DataFrame | None = None
    """One line for each input row. Unlike the result, it is about individuals."""
    context: pd.DataFrame | None = None
    """From `defend`: the defended rows, if they passed."""


class EnvelopeFields(TypedDict):
    format: int
    model: ModelInfo
    data: DataInfo
    seed: int
    date: str
    versions: Mapping[str, str]


def versions() -> dict[str, str]:
    return {"tabaudit": __version__} | {name: version(name) for name in LIBRARIES}


def envelope(model: ModelInfo, table: Table, seed: int) -> EnvelopeFields:
    data = DataInfo(
        rows=len(table.ids),
        rows_audited=int((~table.held_out).sum()),
        holdout_rows=int(table.held_out.sum()),
        left_out=table.left_out,
        columns=table.X.shape[1],
        identifiers=tuple(map(str, table.identifiers)),
        target=table.target,
        task=table.task,
    )
    return EnvelopeFields(
        format=FORMAT,
        model=model,
        data=data,
        seed=seed,
        date=date.today().isoformat(),
        versions=versions(),
    )
