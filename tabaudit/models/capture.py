"""Query a fitted estimator and keep what an attacker could see."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.stats import rankdata
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline

from tabaudit.arrays import Array
from tabaudit.errors import AuditError
from tabaudit.models.family import Family
from tabaudit.models.matching import match
from tabaudit.models.nesting import is_defense, model_input
from tabaudit.models.readers import Maps, Summary
from tabaudit.models.registry import family_of
from tabaudit.models.tap import Call, Edit, Reader, Tap


@dataclass(frozen=True)
class Observation:
    """A few numbers for each query."""

    probabilities: Array | None = None
    classes: Array | None = None
    predictions: Array | None = None
    """A regressor's output."""
    log_likelihood: Array | None = None
    attention: dict[str, Array] = field(default_factory=dict)
    """By name: `amia`, `entropy`, each head's peak, and the match across heads."""

    @property
    def amia(self) -> Array:
        return self.attention["amia"]

    def by_class(self, classes: Array) -> Array:
        """Probabilities for all of `classes`, some of which the context may have lacked."""
        frame = pd.DataFrame(self.probabilities, columns=pd.Index(self.classes, dtype=object))
        return np.array(frame.reindex(columns=classes.astype(object), fill_value=0.0))

    def outputs(self, classes: Array | None) -> Array:
        outputs = self.predictions if classes is None else self.probabilities
        if outputs is None:
            raise AuditError("A classifier needs predict_proba, and a regressor a numeric target.")
        return outputs if classes is None else self.by_class(classes)

    def where(self, chosen: Array, other: "Observation") -> "Observation":
        """This observation for the chosen queries, and the other for the rest."""

        def mix(mine: Any, theirs: Any) -> Any:
            return None if mine is None else np.where(chosen[: len(mine)], mine.T, theirs.T).T

        return Observation(
            mix(self.probabilities, other.probabilities),
            self.classes,
            mix(self.predictions, other.predictions),
            mix(self.log_likelihood, other.log_likelihood),
            {name: mix(values, other.attention[name]) for name, values in self.attention.items()},
        )


@dataclass(frozen=True)
class Request:
    """What to look at. Defenses pass it inwards, adding their edit."""

    y: Array | None = None
    watched: int = 0
    """Attention is summarized for this many leading queries."""
    edit: Edit = field(default_factory=Edit)
    reader: Reader | None = None
    """Sees the weights in place of the summary."""

    def with_keys(self, change: Callable[[Call], torch.Tensor]) -> "Request":
        """With one more change to the keys. Those of outer defenses come after it."""
        outer = self.edit.keys

        def both(call: Call) -> torch.Tensor:
            keys = change(call)
            return keys if outer is None else outer(replace(call, k_GJND=keys))

        return replace(self, edit=replace(self.edit, keys=both))

    def with_weights(self, change: Callable[[torch.Tensor], torch.Tensor]) -> "Request":
        """With one more change to the weights. Those of outer defenses come after it."""
        outer = self.edit.weights

        def both(weights: torch.Tensor) -> torch.Tensor:
            return change(weights) if outer is None else outer(change(weights))

        return replace(self, edit=replace(self.edit, weights=both))


def capture(fitted: Any, X: Any, y: Any = None) -> Observation:
    """Predict, and reduce the attention on the way. The queries' labels sharpen the match."""
    return observe(fitted, X, Request(None if y is None else np.asarray(y), watched=len(X)))


def attention_maps(fitted: Any, X: Any, context_rows: int) -> dict[str, Array]:
    """For each layer, weights of shape (heads, queries, context rows). Meant for a few queries."""
    if not isinstance(context_rows, Integral):
        raise AuditError("`context_rows` is the number of rows that the model was fitted on.")
    maps = Maps(len(X), context_rows)
    observe(fitted, X, Request(reader=maps))
    return {layer: weights.numpy() for layer, weights in maps.by_layer().items()}


def observe(fitted: Any, X: Any, request: Request) -> Observation:
    if is_defense(fitted):
        seen: Observation = fitted.observe(X, request)
        return seen
    X = model_input(fitted, X)
    if isinstance(fitted, Pipeline):
        return observe(fitted[-1], fitted[:-1].transform(X) if len(fitted) > 1 else X, request)
    family = family_of(fitted)
    summary = Summary(request.watched) if request.watched else None
    reader = request.reader or summary
    if reader is None and request.edit == Edit():
        return _predict(family, fitted, X, request.y)
    if family is None:
        raise AuditError(no_adapter(fitted))
    tap = Tap(len(X), reader, request.edit)
    with ExitStack() as stack:
        family.hook(fitted, tap, stack)
        seen = _predict(family, fitted, X, request.y)
    if tap.unseen:
        raise AuditError(f"Attention was not captured in {sorted(tap.unseen)}; is it compiled?")
    if summary is None or request.reader:
        return seen
    return replace(seen, attention=_attention(summary, request.y, seen.classes))


def no_adapter(estimator: Any) -> str:
    return (
        f"No adapter reads the attention of a {type(estimator).__name__}. "
        "Use TabPFN, TabICL or TabDPT, or set --access probabilities."
    )


def _predict(family: Family | None, fitted: Any, X: Any, y: Array | None) -> Observation:
    if not is_regressor(fitted) and hasattr(fitted, "predict_proba"):
        probabilities = np.asarray(fitted.predict_proba(X), dtype=float)
        return Observation(
            probabilities, getattr(fitted, "classes_", np.arange(probabilities.shape[1]))
        )
    if family is None:
        return Observation(predictions=np.asarray(fitted.predict(X), dtype=float).reshape(len(X)))
    predictions, log_likelihood = family.regress(fitted, X, y)
    return Observation(predictions=np.asarray(predictions, float), log_likelihood=log_likelihood)


@torch.inference_mode()
def _attention(summary: Summary, y: Array | None, classes: Array | None) -> dict[str, Array]:
    layers = summary.by_layer()
    signals = {
        "amia": torch.cat([peaks for peaks, _, _ in layers.values()]).mean(0),
        "entropy": torch.cat([e.expand_as(peaks) for peaks, e, _ in layers.values()]).mean(0),
        "agreement": torch.stack([agreement for _, _, agreement in layers.values()]).mean(0),
    }
    for layer, (peaks, entropy, agreement) in layers.items():
        signals |= {f"{layer}/head {head + 1}": peak for head, peak in enumerate(peaks)}
        signals |= {f"{layer}/entropy": entropy, f"{layer}/agreement": agreement}
    if summary.sketch is not None:
        labels = None if y is None else _label_columns(y[: summary.queries], classes)
        signals |= match(summary.sketch, labels)
    return {name: values.float().cpu().numpy() for name, values in signals.items()}


def _label_columns(y: Array, classes: Array | None) -> torch.Tensor:
    if classes is not None:
        return torch.tensor(pd.get_dummies(y).to_numpy(float))
    return torch.tensor(np.c_[rankdata(y) / len(y) * 2 - 1, (y - y.mean()) / (y.std() + 1e-12)])
