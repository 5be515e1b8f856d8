"""Query a fitted estimator, through its pipeline and defenses, and keep what an attacker sees."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np
from sklearn.base import is_classifier, is_regressor

from tabaudit.arrays import Array
from tabaudit.errors import AuditError
from tabaudit.estimators import Estimator, TableLike
from tabaudit.models import nesting
from tabaudit.models.edits import Edit
from tabaudit.models.family import Family
from tabaudit.models.observation import Attention, Observation, Request, TopRows
from tabaudit.models.registry import family_of

__all__ = ["Observation", "Request", "attention_by_layer", "context_kept", "no_adapter", "observe"]


def observe(fitted: Estimator, X: TableLike, request: Request) -> Observation:
    if nesting.is_defense(fitted):
        return fitted.observe(X, request)
    X = nesting.model_input(fitted, X)
    if nesting.is_pipeline(fitted):
        return observe(nesting.last_step(fitted), nesting.before_last_step(fitted, X), request)
    family = family_of(fitted)
    if not request.reads_attention and request.edit == Edit():
        return _predict(family, fitted, X, request.y)
    if family is None:
        raise AuditError(no_adapter(fitted))
    return _predict_through_tap(family, fitted, X, request)


@contextmanager
def context_kept(fitted: Estimator) -> Iterator[None]:
    """For several calls of `observe`: the model encodes its context only for the first."""
    model = nesting.core(fitted)
    family = family_of(model)
    with ExitStack() as stack:
        if family is not None:
            family.keep_context(model, stack)
        yield


def attention_by_layer(fitted: Estimator, X: TableLike, context_rows: int) -> dict[str, Array]:
    """Weights of shape (heads, queries, context rows)."""
    from tabaudit.models.readers import Maps

    maps = Maps(np.shape(X)[0], context_rows)
    observe(fitted, X, Request(reader=maps))
    return {layer: weights.numpy() for layer, weights in maps.by_layer().items()}


def no_adapter(estimator: Estimator) -> str:
    return (
        f"No adapter reads the attention of a {type(estimator).__name__}. "
        "Use TabPFN, TabICL or TabDPT, or set --access probabilities."
    )


def _predict_through_tap(
    family: Family, fitted: Estimator, X: TableLike, request: Request
) -> Observation:
    # These load torch, which the command line must not wait for to list the defenses.
    from tabaudit.models.readers import Summary
    from tabaudit.models.tap import Tap

    summary = None
    if request.reads_attention and request.reader is None:
        summary = Summary(request.watched, keeps_last_layer=request.top_k > 0)
    tap = Tap(np.shape(X)[0], request.reader or summary, request.edit)
    with ExitStack() as stack:
        family.hook(fitted, tap, stack)
        seen = _predict(family, fitted, X, request.y)
    if tap.unseen:
        raise AuditError(f"Attention was not captured in {sorted(tap.unseen)}; is it compiled?")
    if summary is None:
        return seen
    top = TopRows(*summary.last_layer.top(request.top_k)) if summary.last_layer else None
    summary.last_layer = None
    return replace(seen, attention=Attention(summary) if request.watched else None, top=top)


def _predict(
    family: Family | None, fitted: Estimator, X: TableLike, y: Array | None
) -> Observation:
    if not is_regressor(fitted) and hasattr(fitted, "predict_proba"):
        probabilities = np.asarray(fitted.predict_proba(X), dtype=float)
        classes = getattr(fitted, "classes_", np.arange(probabilities.shape[1]))
        return Observation(probabilities, classes)
    if is_classifier(fitted) and hasattr(fitted, "classes_"):
        # It gives labels only.
        is_predicted = np.ravel(fitted.predict(X))[:, None] == fitted.classes_
        return Observation(is_predicted.astype(float), fitted.classes_)
    if family is None:
        predictions = np.asarray(fitted.predict(X), dtype=float)
        return Observation(predictions=predictions.reshape(np.shape(X)[0]))
    predictions, log_likelihood = family.regress(fitted, X, y)
    return Observation(predictions=np.asarray(predictions, float), log_likelihood=log_likelihood)
