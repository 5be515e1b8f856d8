"""From a defended file to a model that serves."""

from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier, is_regressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from tabaudit.arrays import Array, Task
from tabaudit.data.cells import Spelling, type_columns
from tabaudit.data.columns import find_column
from tabaudit.data.encoding import is_quantity
from tabaudit.data.files import Layout, read_table
from tabaudit.data.frames import as_column, as_frame
from tabaudit.data.roles import stack, target_values
from tabaudit.errors import AuditError, without_quoting_data
from tabaudit.estimators import Estimator, TableLike
from tabaudit.models import nesting
from tabaudit.models.weights import with_own_weights
from tabaudit.results.manifest import Manifest, read_manifest

TRUTH = {"True": True, "False": False}


def load_context(path: str | Path, model: Estimator) -> "ContextModel":
    """Fit a model on a file that `defend` wrote, as the audit fitted it.

    Parameters
    ----------
    path : path
        The defended file. Its manifest need not be there. If it is, it settles the types that a
        CSV file leaves open, such as codes that look like numbers.
    model : estimator
        The model that was audited. It is not changed.

    Returns
    -------
    ContextModel
        Fitted. It takes raw rows: columns are found by name and others are ignored, dates and
        numbers may be text, and a category may be one that the file lacks.

    Examples
    --------
    >>> import tempfile
    >>> import pandas as pd
    >>> import tabaudit
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "safe.csv")
    ...     _ = path.write_text("seen,ward,ill\\n2020-01-31,east,no\\n2024-01-31,east,yes\\n")
    ...     fitted = tabaudit.load_context(path, DecisionTreeClassifier())
    >>> fitted.predict(pd.DataFrame({"id": [7], "ward": ["west"], "seen": ["2023-12-24"]})).tolist()
    ['yes']
    """
    if not hasattr(model, "get_params") or isinstance(model, type):
        raise AuditError("The model must be an estimator object. For a name, call load_model.")
    path = Path(path)
    manifest = read_manifest(path)
    task: Task = "regression" if is_regressor(nesting.core(model)) else "classification"
    if manifest and manifest.task != task:
        raise AuditError(f"{path.name} was made for {manifest.task}, which this model does not do.")
    rows = _read(path, manifest)
    y = target_values(rows.pop(rows.columns[-1]), task)
    if list(rows) == [str(position) for position in range(rows.shape[1])]:
        # The table was an array, and the model was audited on arrays.
        rows.columns = range(rows.shape[1])
    with without_quoting_data(f"The model failed on {path.name}"):
        return ContextModel(with_own_weights(model)).fit(rows, y)


def _read(path: Path, manifest: Manifest | None) -> pd.DataFrame:
    """Without a manifest, the columns are typed as the command line types those of any file."""
    if manifest is None:
        return read_table(path, Layout(header=True))
    rows = read_table(path, Layout(header=True), Spelling(text=manifest.text_columns))
    for name in rows.columns.difference(manifest.text_columns):
        if rows[name].notna().any() and rows[name].dropna().isin(TRUTH).all():
            rows[name] = as_column(rows[name].map(TRUTH).astype("boolean"))
    return rows


class ContextModel(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """`estimator` fitted on a context. Rows to predict are first typed as the context's are."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    def fit(self, X: TableLike, y: Array) -> Self:
        self.context_ = as_frame(X)
        self.estimator_ = nesting.fit(self.estimator, self.context_, np.asarray(y))
        if is_classifier(self):
            self.classes_ = np.unique(y)
        return self

    def predict(self, X: TableLike, **options: object) -> Array:
        """The options go to the model's own `predict`."""
        rows = self._typed(X)
        return self.estimator_.predict(rows, **options)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: TableLike) -> Array:
        rows = self._typed(X)
        return np.asarray(self.estimator_.predict_proba(rows))  # type: ignore[attr-defined]

    def score(self, X: TableLike, y: Array) -> float:
        metric = accuracy_score if is_classifier(self) else r2_score
        return float(metric(y, self.predict(X)))

    def _typed(self, X: TableLike) -> TableLike:
        check_is_fitted(self)
        given, context = as_frame(X).reset_index(drop=True), self.context_
        if list(given) == list(range(context.shape[1])):
            given = given.set_axis(context.columns, axis=1)
        given = given.rename(columns=str)
        columns = {name: find_column(given, str(name), required=False) for name in context}
        missing = [name for name, found in columns.items() if found is None]
        if missing:
            raise AuditError(f"The rows to predict lack the columns {missing}.")
        rows = pd.DataFrame({n: _like(given[found], context[n]) for n, found in columns.items()})
        both = stack(context, rows, list(context), "the rows to predict")
        return nesting.model_input(self.estimator_, both[len(context) :].reset_index(drop=True))

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)


def _like(column: pd.Series, known: pd.Series) -> pd.Series:
    """Text is read as the cells of a file are. Numbers become text where the context has codes."""
    holds_text = not is_quantity(known) and not pd.api.types.is_bool_dtype(known)
    if holds_text and pd.api.types.is_numeric_dtype(column):
        column = column.convert_dtypes().astype(object).map(str).where(column.notna())
    if is_quantity(column) or pd.api.types.is_bool_dtype(column):
        return column
    name = str(known.name)
    cells = column.astype(object).where(column.notna(), "").map(str).astype("str").to_frame(name)
    spelling = Spelling(text=(name,)) if holds_text else Spelling(number=(name,))
    return type_columns(cells, spelling)[name]
