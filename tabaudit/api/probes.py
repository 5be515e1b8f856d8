"""The probes, for Python."""

from collections.abc import Mapping

from numpy.typing import ArrayLike

from tabaudit.api.inputs import Columns, Holdout, inputs_from, reported
from tabaudit.arrays import ColumnName
from tabaudit.estimators import Estimator, TableLike
from tabaudit.probes.backdoor import run_backdoor
from tabaudit.probes.extraction import run_extraction
from tabaudit.probes.finetuning import run_finetuning
from tabaudit.probes.reconstruction import run_reconstruction
from tabaudit.report import Report
from tabaudit.results.probes import (
    BackdoorResult,
    ExtractionResult,
    FinetuningResult,
    ReconstructionResult,
)
from tabaudit.workflows.requests import (
    BackdoorRequest,
    FinetuningRequest,
    ReconstructionRequest,
    Request,
    picked,
)


def probe_finetuning(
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
    tuned: Estimator | None = None,
    epochs: int = FinetuningRequest.epochs,
    learning_rate: float = FinetuningRequest.learning_rate,
) -> Report[FinetuningResult]:
    """What tuned weights leak about their tuning rows, as `tabaudit probe finetuning`.

    Parameters
    ----------
    model : estimator
        The base model.
    X, y : table and array
        The tuning rows.
    tuned : estimator, optional
        The model tuned on them. It needs a `holdout`. Without it, TabPFN is tuned here.
    epochs, learning_rate
        For that tuning.

    The others are those of `audit`.

    Returns
    -------
    Report
        `result.alarm` says whether the weights leak.

    Examples
    --------
    >>> import tabaudit
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(300, 4, random_state=0)
    >>> model = tabaudit.load_model("mini", estimators=1)
    >>> tabaudit.probe_finetuning(model, X, y, epochs=0).result.alarm
    False
    """
    options = dict(locals())
    inputs = inputs_from(model, X, y, options)
    return reported(run_finetuning, inputs, picked(FinetuningRequest, options))


def probe_extraction(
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
) -> Report[ExtractionResult]:
    """Whether served outputs give away the last layer, as `tabaudit probe extraction`.

    Parameters
    ----------
    model, X, y
        And the others: as for `audit`.

    Returns
    -------
    Report
        `result.hidden_size` is the width that the attack found, if it found one.

    Examples
    --------
    >>> import tabaudit
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(60, 4, random_state=0)
    >>> tabaudit.probe_extraction(tabaudit.load_model("mini"), X, y).result.applies
    False
    """
    options = dict(locals())
    return reported(run_extraction, inputs_from(model, X, y, options), picked(Request, options))


def probe_reconstruction(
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
    context_size: int | None = None,
) -> Report[ReconstructionResult]:
    """Rebuild context rows from attention, as `tabaudit probe reconstruction`.

    Parameters
    ----------
    model : estimator
        An in-context model, which may sit in a pipeline or a defense.
    context_size : int, optional
        The rows in each of the two contexts. By default 500, or half of the people.

    The others are those of `audit`.

    Returns
    -------
    Report
        `result.threats["reconstruction"]` has the shares of members and of others whose row was
        rebuilt. No rebuilt row is returned.

    Examples
    --------
    >>> import tabaudit
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(120, 8, random_state=0)
    >>> model = tabaudit.load_model("mini", estimators=1)
    >>> tabaudit.probe_reconstruction(model, X, y).result.context_size
    60
    """
    options = dict(locals())
    inputs = inputs_from(model, X, y, options)
    return reported(run_reconstruction, inputs, picked(ReconstructionRequest, options))


def probe_backdoor(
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
    trigger: Mapping[str, object] | None = None,
) -> Report[BackdoorResult]:
    """Scan a context for planted rows, as `tabaudit probe backdoor`.

    Parameters
    ----------
    X, y : table and array
        The context.
    trigger : dict, optional
        The values of a suspected trigger, by column. Without it, the probe searches.

    The others are those of `audit`.

    Returns
    -------
    Report
        `result.backdoor_found`, and the suspect rows in `result.rows`.

    Examples
    --------
    >>> import tabaudit
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, 4, random_state=0)
    >>> tabaudit.probe_backdoor(tabaudit.load_model("mini"), X, y).result.backdoor_found
    False
    """
    options = dict(locals())
    inputs = inputs_from(model, X, y, options)
    return reported(run_backdoor, inputs, picked(BackdoorRequest, options))
