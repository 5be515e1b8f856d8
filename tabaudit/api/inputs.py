"""From the arguments that a program passes, to the inputs of a command."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import JsonValue
from sklearn.base import is_regressor

from tabaudit.arrays import ColumnName, Task
from tabaudit.data.columns import guess_task
from tabaudit.data.frames import as_frame, as_target
from tabaudit.data.roles import Roles, make_table
from tabaudit.errors import AuditError
from tabaudit.estimators import Estimator, TableLike
from tabaudit.models import nesting
from tabaudit.report import Report
from tabaudit.workflows.outcome import Kind_co, Outcome
from tabaudit.workflows.provenance import source_of, with_sources
from tabaudit.workflows.requests import Inputs, Request, picked

Columns = ColumnName | Sequence[ColumnName]
Asked = TypeVar("Asked", bound=Request)
Holdout = tuple[TableLike, ArrayLike]


def inputs_from(
    model: Estimator, X: TableLike, y: ArrayLike, options: Mapping[str, object] | None = None
) -> Inputs:
    """`options` may hold `holdout`, and say what the columns of X are for."""
    options = options or {}
    if not hasattr(model, "get_params") or isinstance(model, type):
        raise AuditError("The model must be an estimator object. For a name, call load_model.")
    if options.get("seed", 0) is None:
        raise AuditError("The seed must be a whole number from 0.")
    # A model reads numbers held as objects as numbers; a pipeline may pick columns by their type.
    picks_by_type = any(map(nesting.is_pipeline, nesting.layers(model)))
    features, target = as_frame(X, picks_by_type), as_target(y)
    name = str(target.name or "target")
    while name in features.columns:
        name += "_"
    holdout, others = options.get("holdout"), None
    if holdout is not None:
        if not isinstance(holdout, tuple | list) or len(holdout) != 2:
            raise AuditError("The holdout must be a pair, (X, y).")
        others = _joined(as_frame(holdout[0], picks_by_type), as_target(holdout[1]).rename(name))
    task: Task = "regression" if is_regressor(nesting.core(model)) else "classification"
    if task == "classification" and _is_continuous(target):
        raise AuditError(
            "The target is continuous, and the model is a classifier. Use a regressor, such as "
            'load_model(name, task="regression").'
        )
    roles = replace(_roles(options), target=name, task=task)
    frame = _joined(features, target.rename(name))
    origins = {"data": frame, "holdout": others, "context": options.get("context")}
    return Inputs(
        make_table(frame, roles, others),
        model,
        sources={role: source_of(origin) for role, origin in origins.items() if origin is not None},
    )


def reported(
    run: Callable[[Inputs, Asked], Outcome[Kind_co]],
    inputs: Inputs,
    request: Asked,
    output: Path | None = None,
) -> Report[Kind_co]:
    return Report.of(with_sources(run(inputs, request), inputs.sources, output))


def column_names(option: str, given: object) -> tuple[ColumnName, ...]:
    """One name, or several."""
    listed = given if isinstance(given, tuple | list) else [given]
    if not all(isinstance(name, str | int | None) for name in listed):
        raise AuditError(f"`{option}` takes names of columns of X, not their values.")
    return tuple(name for name in listed if isinstance(name, str | int))


def as_path(path: str | Path | None) -> Path | None:
    return None if path is None else Path(path)


def as_list(values: object) -> list[JsonValue]:
    """One value or several, with NumPy's numbers as Python's."""
    return [] if values is None else list(np.atleast_1d(np.asarray(values)).tolist())


def _roles(options: Mapping[str, object]) -> Roles:
    for option in ("id", "group"):
        column_names(option, [options.get(option)])
    several = {option: column_names(option, options.get(option)) for option in ("by", "drop")}
    return picked(Roles, {**options, **several})


def _is_continuous(target: pd.Series) -> bool:
    """Many whole numbers may be codes of classes, up to the table's own limit on those."""
    values = target.dropna()
    if guess_task(values) != "regression":
        return False
    return bool((values % 1 != 0).any() or values.nunique() > len(values) / 4)


def _joined(X: pd.DataFrame, y: pd.Series) -> pd.DataFrame:
    """Rows are matched by position."""
    if len(X) != len(y):
        raise AuditError("y must have one value for each row of X.")
    return pd.concat([X.reset_index(drop=True), y.reset_index(drop=True)], axis=1)
