"""From the X and y that a program passes, to the table under audit."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline

from tabaudit.data.roles import Roles, make_table
from tabaudit.data.table import Table
from tabaudit.errors import AuditError
from tabaudit.models import nesting

NUMBERS = ("integer", "floating", "mixed-integer-float")


def table_from(
    model: Any, X: Any, y: Any, holdout: Any = None, group: Any = None, by: Any = ()
) -> Table:
    """`group` and `by` name columns of X. The `group` column does not reach the model."""
    if not hasattr(model, "get_params") or isinstance(model, type):
        raise AuditError("The model must be an estimator object. For a name, call load_model.")
    if holdout is not None and not (isinstance(holdout, tuple | list) and len(holdout) == 2):
        raise AuditError("The holdout must be a pair, (X, y).")
    by = tuple(by) if isinstance(by, tuple | list) else (by,)
    if not all(isinstance(column, str | int | None) for column in (group, *by)):
        raise AuditError("`group` and `by` take names of columns of X, not their values.")
    name = getattr(y, "name", None) or "target"
    while name in getattr(X, "columns", ()):
        name = f"{name}_"
    task = "regression" if is_regressor(nesting.core(model)) else "classification"
    roles = Roles(name, group=group, by=tuple(c for c in by if c is not None), task=task)
    # A model reads numbers held as objects as numbers; a pipeline may pick columns by their type.
    by_type = any(isinstance(layer, Pipeline) for layer in nesting.layers(model))
    join = partial(_joined, name, not by_type)
    return make_table(join(X, y), roles, holdout and join(*holdout))


def _joined(target: str, find_numbers: bool, X: Any, y: Any) -> pd.DataFrame:
    if hasattr(X, "toarray") or np.ndim(X) != 2 or np.size(y) != len(X):
        raise AuditError("X must be a dense table, and y must have one value for each of its rows.")
    if not isinstance(X, pd.DataFrame):
        X = X.to_pandas() if hasattr(X, "to_pandas") else pd.DataFrame(X).infer_objects()
    if find_numbers and any(dtype == "object" for dtype in X.dtypes):
        X = X.apply(_as_numbers_if_it_holds_them)
    y = (y if isinstance(y, pd.Series) else pd.Series(np.ravel(y))).infer_objects().rename(target)
    return pd.concat([X.reset_index(drop=True), y.reset_index(drop=True)], axis=1)


def _as_numbers_if_it_holds_them(column: pd.Series) -> pd.Series:
    holds = column.dtype == object and pd.api.types.infer_dtype(column) in NUMBERS
    return pd.to_numeric(column) if holds else column
