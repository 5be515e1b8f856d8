"""The attention of a fitted model, to look at."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from tabaudit.arrays import Array
from tabaudit.errors import AuditError
from tabaudit.estimators import Estimator, TableLike
from tabaudit.game.signals import CouldNotRead, NotApplicable
from tabaudit.models.capture import attention_by_layer, observe
from tabaudit.models.observation import Request
from tabaudit.threats.membership.alignment import aligned_signals, label_columns
from tabaudit.threats.membership.amia import peak_signals
from tabaudit.threats.membership.consensus import consensus_signals


@dataclass(frozen=True)
class Capture:
    """A few numbers for each query."""

    probabilities: Array | None
    classes: Array | None
    predictions: Array | None
    """A regressor's output."""
    log_likelihood: Array | None
    """A regressor's, of the true value."""
    attention: Mapping[str, Array]
    """By name: `amia`, `entropy`, `consensus`, `alignment`, each head's peak, and more."""

    @property
    def amia(self) -> Array:
        return self.attention["amia"]


def capture(fitted: Estimator, X: TableLike, y: ArrayLike | None = None) -> Capture:
    """Predict, and reduce the attention to a few numbers for each query on the way.

    Parameters
    ----------
    fitted : estimator
        A fitted TabPFN, TabICL or TabDPT, alone or inside a pipeline or a defense.
    X : table
        The queries.
    y : array, optional
        Their labels, which sharpen `alignment`.

    Returns
    -------
    Capture

    Examples
    --------
    >>> import tabaudit
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(60, 5, random_state=0)
    >>> fitted = tabaudit.load_model("mini", estimators=1).fit(X[:40], y[:40])
    >>> tabaudit.capture(fitted, X).amia.shape
    (60,)
    """
    labels = None if y is None else np.asarray(y)
    seen = observe(fitted, X, Request(labels, watched=np.shape(X)[0]))
    assert seen.attention is not None
    signals = seen.attention.read(peak_signals)
    columns = None if labels is None else label_columns(labels, seen.classes is not None)
    # Where each query has a context of its own, there is nothing to match across queries.
    with suppress(NotApplicable, CouldNotRead):
        signals |= seen.attention.read(consensus_signals)
        signals |= seen.attention.read(partial(aligned_signals, labels_MC=columns))
    by_name = {signal.label: values for signal, values in signals.items()}
    return Capture(seen.probabilities, seen.classes, seen.predictions, seen.log_likelihood, by_name)


def attention_maps(fitted: Estimator, X: TableLike, context_rows: int) -> dict[str, Array]:
    """The whole attention weights of a few queries.

    Parameters
    ----------
    fitted : estimator
        As for `capture`.
    X : table
        The queries. Memory grows with their number times `context_rows`.
    context_rows : int
        The number of rows that the model was fitted on.

    Returns
    -------
    dict
        By layer name, weights of shape (heads, queries, context rows).

    Examples
    --------
    >>> import tabaudit
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(40, 5, random_state=0)
    >>> fitted = tabaudit.load_model("mini", estimators=1).fit(X, y)
    >>> tabaudit.attention_maps(fitted, X[:2], context_rows=40)["layer 1"].shape[1:]
    (2, 40)
    """
    if not isinstance(context_rows, Integral):
        raise AuditError("`context_rows` is the number of rows that the model was fitted on.")
    return attention_by_layer(fitted, X, int(context_rows))
