"""`score`, `check`, `defend` and `sweep`, for Python.

Each passes its arguments on by name, to the same request that the command line builds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
from numpy.typing import ArrayLike
from pydantic import JsonValue

from tabaudit.access import DEFAULT_TOP_K, Access
from tabaudit.api.inputs import (
    Columns,
    Holdout,
    as_list,
    as_path,
    column_names,
    inputs_from,
    reported,
)
from tabaudit.arrays import ColumnName
from tabaudit.estimators import Estimator, TableLike
from tabaudit.report import Report
from tabaudit.results.audit import AuditResult
from tabaudit.results.defend import DefendResult
from tabaudit.results.figures import DEFAULT_PRIOR
from tabaudit.results.sweep import SweepResult
from tabaudit.workflows.audit import run_audit
from tabaudit.workflows.defend import run_defend
from tabaudit.workflows.requests import AuditRequest, DefendRequest, SweepRequest, picked
from tabaudit.workflows.sweep import run_sweep


def audit(
    model: Estimator,
    X: TableLike,
    y: ArrayLike,
    *,
    holdout: Holdout | None = None,
    id: ColumnName | None = None,
    group: ColumnName | None = None,
    independent_rows: bool = False,
    drop: Columns = (),
    rows: int | None = None,
    seed: int = 0,
    by: Columns = (),
    access: Access | None = None,
    top_k: int = DEFAULT_TOP_K,
    max_auc: float | None = None,
    max_tpr: float | None = None,
    min_accuracy: float | None = None,
    sensitive: Columns = (),
    max_advantage: float | None = None,
    prior: float = DEFAULT_PRIOR,
    jobs: int = 1,
    scheduler: str | None = None,
    allow_upload: bool = False,
    context_size: int | Sequence[int] | None = None,
    baseline: str | Path | None = None,
    defense: str | None = None,
    **settings: JsonValue,
) -> Report[AuditResult]:
    """Give every row a membership risk, as `tabaudit score` does. The model is never changed.

    Without a holdout this is a quick audit, which can fail a model but not pass it.

    Parameters
    ----------
    model : estimator
        From `load_model`, or your own, alone or at the end of a pipeline.
    X, y : table and array
        The rows and their targets, matched by position.
    holdout : (X, y), optional
        Rows of the same kind that are not in the context. X is then the whole context, a fitted
        model is audited as it is, and the audit can pass.
    id : column, optional
        Labels `report.rows`, and never reaches the model. If it repeats, it names the person.
    group : column, optional
        Names the person behind each row, and never reaches the model.
    independent_rows : bool
        Says that each row is a different person, so that none are inferred.
    drop : columns
        Left out.
    rows : int, optional
        Audit a random sample of this many rows.
    seed : int
        Fixes the splits and the attacks.
    by : columns
        Also judge each group of these columns.
    access : str, optional
        What the attacker sees. By default "attention" if the model has it, else "probabilities".
    top_k : int
        The most attended rows that "neighbors" access shows.
    max_auc, max_tpr : float, optional
        Limits on the attack's AUC (0.60) and on the share found at 1% false alarms (0.05).
    min_accuracy : float, optional
        Fail below this accuracy, or R² for a regressor.
    sensitive : columns
        Those to infer. By default the target and a few others.
    max_advantage : float, optional
        One limit for all threats beyond membership, in place of their own.
    prior : float
        The share of members among the people whom the attacker asks about, for the precision.
    jobs : int
        Worker processes.
    scheduler : str, optional
        The address of a Dask scheduler. Rows travel to its workers.
    allow_upload : bool
        Let rows go to a hosted model, or to another machine without TLS.
    context_size : int or list of int, optional
        The rows in each context. The verdict is for the largest.
    baseline : path, optional
        An earlier report to compare with.
    defense : str, optional
        Audit the model inside this defense.
    **settings
        Of the defense, such as `k=10`.

    Returns
    -------
    Report
        With `verdict`, `rows`, and every figure in `result`.

    Examples
    --------
    >>> import tabaudit
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(120, 6, random_state=0)
    >>> report = tabaudit.audit(tabaudit.load_model("mini", estimators=1), X, y)
    >>> report.verdict, report.result.leak.auc > 0.8, len(report.rows)
    ('fail', True, 120)
    """
    options = dict(locals())
    inputs, request = inputs_from(model, X, y, options), _audit_request(options, baseline)
    report = reported(run_audit, inputs, request)
    if holdout is None and context_size is None and rows is None:
        return replace(report, gate=partial(run_audit, inputs, replace(request, gate=True)))
    return report


def check(
    model: Estimator,
    X: TableLike,
    y: ArrayLike,
    *,
    context: pd.DataFrame | str | Path | None = None,
    thorough: bool = False,
    holdout: Holdout | None = None,
    id: ColumnName | None = None,
    group: ColumnName | None = None,
    independent_rows: bool = False,
    drop: Columns = (),
    rows: int | None = None,
    seed: int = 0,
    by: Columns = (),
    access: Access | None = None,
    top_k: int = DEFAULT_TOP_K,
    max_auc: float | None = None,
    max_tpr: float | None = None,
    min_accuracy: float | None = None,
    sensitive: Columns = (),
    max_advantage: float | None = None,
    prior: float = DEFAULT_PRIOR,
    jobs: int = 1,
    scheduler: str | None = None,
    allow_upload: bool = False,
    context_size: int | Sequence[int] | None = None,
    baseline: str | Path | None = None,
    defense: str | None = None,
    **settings: JsonValue,
) -> Report[AuditResult]:
    """The gate, as `tabaudit check`: an audit at the deployed size and at full strength.

    Parameters
    ----------
    context : DataFrame or path, optional
        Gate these very rows: `report.context` from `defend`, or a file. X and y are then the
        original rows.
    thorough : bool
        Go on after a certain fail, so that no figure is only a lower bound.

    The others are those of `audit`.

    Returns
    -------
    Report
        Its `verdict` is "pass", "fail" or "inconclusive".

    Examples
    --------
    >>> import tabaudit
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X, y = make_classification(200, 6, flip_y=0.8, random_state=0)
    >>> tabaudit.check(DecisionTreeClassifier(), X, y).verdict
    'fail'
    """
    options = dict(locals(), gate=True)
    if isinstance(context, str):
        options["context"] = Path(context)
    return reported(run_audit, inputs_from(model, X, y, options), _audit_request(options, baseline))


def defend(
    model: Estimator,
    X: TableLike,
    y: ArrayLike,
    *,
    holdout: Holdout | None = None,
    id: ColumnName | None = None,
    group: ColumnName | None = None,
    independent_rows: bool = False,
    drop: Columns = (),
    rows: int | None = None,
    seed: int = 0,
    by: Columns = (),
    access: Access | None = None,
    top_k: int = DEFAULT_TOP_K,
    max_auc: float | None = None,
    max_tpr: float | None = None,
    min_accuracy: float | None = None,
    sensitive: Columns = (),
    max_advantage: float | None = None,
    prior: float = DEFAULT_PRIOR,
    jobs: int = 1,
    scheduler: str | None = None,
    allow_upload: bool = False,
    context_size: int | None = None,
    output: str | Path | None = None,
    defense: str | None = None,
    **settings: JsonValue,
) -> Report[DefendResult]:
    """Make a context that keeps the limits, as `tabaudit defend` does.

    Parameters
    ----------
    context_size : int, optional
        The rows that go into the defense.
    output : path, optional
        On a pass, write the context to this file, with its manifest beside it.
    defense : str, optional
        By default "k-anonymous".
    **settings
        Of the defense, such as `k` or `epsilon`. The search leaves them as they are.

    The others are those of `audit`. The default limits below `context` access are stricter here:
    an AUC of 0.55, and 0.03 found.

    Returns
    -------
    Report
        On a pass, `context` holds the rows to deploy, with the target in the last column.

    Examples
    --------
    >>> import tabaudit
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = make_classification(1200, 4, random_state=0)
    >>> report = tabaudit.defend(LogisticRegression(), X, y, k=10, redraw=250)
    >>> report.verdict, list(report.context)
    ('pass', [0, 1, 2, 3, 'target'])
    """
    options = dict(locals(), output=as_path(output), sensitive=column_names("sensitive", sensitive))
    request = picked(DefendRequest, options)
    return reported(run_defend, inputs_from(model, X, y, options), request, request.output)


def sweep(
    model: Estimator,
    X: TableLike,
    y: ArrayLike,
    *,
    holdout: Holdout | None = None,
    id: ColumnName | None = None,
    group: ColumnName | None = None,
    independent_rows: bool = False,
    drop: Columns = (),
    rows: int | None = None,
    seed: int = 0,
    by: Columns = (),
    access: Access | None = None,
    top_k: int = DEFAULT_TOP_K,
    max_auc: float | None = None,
    max_tpr: float | None = None,
    min_accuracy: float | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    allow_upload: bool = False,
    context_size: int | None = None,
    defenses: str | Sequence[str] = (),
    **values: JsonValue | Sequence[JsonValue],
) -> Report[SweepResult]:
    """Compare utility against leakage over defenses, as `tabaudit sweep` does.

    Parameters
    ----------
    defenses : list of str
        By default, all that apply to the model.
    **values
        For each setting, the values to try, such as `k=[5, 20]`.

    The others are those of `audit`.

    Returns
    -------
    Report
        `result.settings` has a quick audit of each, and `result.recommended` the best.

    Examples
    --------
    >>> import tabaudit
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = make_classification(100, 4, random_state=0)
    >>> report = tabaudit.sweep(LogisticRegression(), X, y, defenses=["rounding"], decimals=[1])
    >>> [setting.label for setting in report.result.settings]
    ['undefended', 'rounding decimals=1']
    """
    options = dict(locals(), defenses=as_list(defenses))
    options["values"] = {name: as_list(tried) for name, tried in values.items()}
    return reported(run_sweep, inputs_from(model, X, y, options), picked(SweepRequest, options))


def _audit_request(options: Mapping[str, object], baseline: str | Path | None) -> AuditRequest:
    sizes = as_list(options["context_size"])
    return picked(
        AuditRequest,
        {
            **options,
            "context_sizes": sizes,
            "sensitive": column_names("sensitive", options["sensitive"]),
            "baseline": as_path(baseline),
        },
    )
