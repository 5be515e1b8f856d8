"""The commands, for Python."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from tabaudit.stats.verdict import Limits
from tabaudit.workflows.audit import Settings, prepare
from tabaudit.workflows.comparing import over_sizes
from tabaudit.workflows.defend import Wish, run_defend
from tabaudit.workflows.frames import table_from
from tabaudit.workflows.report import Report
from tabaudit.workflows.runner import Runner
from tabaudit.workflows.sweep import run_sweep


def _is_fitted(model: Any) -> bool:
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def audit(
    model: Any,
    X: Any,
    y: Any,
    *,
    holdout: tuple[Any, Any] | None = None,
    context_size: int | Sequence[int] | None = None,
    rows: int | None = None,
    access: str | None = None,
    group: Any = None,
    by: Any = (),
    max_auc: float = Limits.max_auc,
    max_tpr: float = Limits.max_tpr,
    min_accuracy: float | None = None,
    seed: int = 0,
    jobs: int = 1,
    scheduler: str | None = None,
    gate: bool = False,
) -> Report:
    """As `tabaudit score`. The model is never changed.

    With `holdout`, X is the context, a fitted model is audited as it is, and the audit can pass.
    """
    table = table_from(model, X, y, holdout, group, by).sample(rows, seed)
    fitted = model if holdout is not None and _is_fitted(model) else None
    settings = Settings(
        gate=gate, access=access, limits=Limits(max_auc, max_tpr, min_accuracy), seed=seed
    )
    sizes = [] if context_size is None else np.atleast_1d(context_size).tolist()
    run = partial(
        over_sizes, *prepare(model, fitted), table, sizes=sizes, runner=Runner(jobs, scheduler)
    )
    report = run(settings)
    if gate or holdout is not None or context_size is not None or rows is not None:
        return report
    return replace(report, gate=partial(run, replace(settings, gate=True)))


def check(model: Any, X: Any, y: Any, **options: Any) -> Report:
    """As `tabaudit check`, with the options of `audit`."""
    return audit(model, X, y, gate=True, **options)


def defend(
    model: Any,
    X: Any,
    y: Any,
    *,
    defense: str = "k-anonymous",
    holdout: tuple[Any, Any] | None = None,
    access: str | None = None,
    group: Any = None,
    by: Any = (),
    max_auc: float | None = None,
    max_tpr: float | None = None,
    min_accuracy: float | None = None,
    seed: int = 0,
    jobs: int = 1,
    scheduler: str | None = None,
    **fixed: Any,
) -> Report:
    """As `tabaudit defend`. If it passes, `report.context` holds the rows to deploy.

    Further arguments, such as `k` or `epsilon`, fix the defense's settings.
    """
    limits = {"max_auc": max_auc, "max_tpr": max_tpr, "min_accuracy": min_accuracy}
    table = table_from(model, X, y, holdout, group, by).sample(None, seed)
    return run_defend(
        model, table, Wish(defense, fixed, access, limits, seed), Runner(jobs, scheduler)
    ).report


def sweep(
    model: Any,
    X: Any,
    y: Any,
    *,
    defenses: Sequence[str] = (),
    holdout: tuple[Any, Any] | None = None,
    context_size: int | None = None,
    rows: int | None = None,
    access: str | None = None,
    group: Any = None,
    seed: int = 0,
    jobs: int = 1,
    scheduler: str | None = None,
    **values: Any,
) -> Report:
    """As `tabaudit sweep`. Further arguments, such as `k=[5, 20]`, give the grid's values."""
    table = table_from(model, X, y, holdout, group).sample(rows, seed)
    settings = Settings(context_size=context_size, access=access, seed=seed)
    grid = {name: np.atleast_1d(value).tolist() for name, value in values.items()}
    return run_sweep(
        model, table, np.atleast_1d(defenses).tolist(), grid, settings, Runner(jobs, scheduler)
    )
