"""Every output that a deployed object gives, not only the one that capture reads."""

import inspect
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline

from tabaudit.arrays import Array
from tabaudit.estimators import Estimator, TableLike
from tabaudit.models import nesting
from tabaudit.models.capture import observe
from tabaudit.models.family import predicts_as
from tabaudit.models.observation import Observation, Request
from tabaudit.models.registry import families, family_of

OTHER_METHODS = ("decision_function", "predict_log_proba")


def served(fitted: Estimator, X: TableLike, request: Request) -> Observation:
    """As `observe`, with the labels of `predict` and whatever else the object answers."""
    seen = observe(fitted, X, request)
    X = nesting.model_input(fitted, X)
    outputs, unread = dict(_other_outputs(fitted, X)), []
    for method in _own_methods(fitted):
        try:
            outputs[method] = _as_columns(getattr(fitted, method)(X))
        except Exception:
            unread.append(method)
    seen = replace(seen, other_outputs=outputs, unread_outputs=tuple(unread))
    if seen.probabilities is None or seen.classes is None:
        return seen
    if _predicts_likeliest_class(fitted) or not hasattr(fitted, "predict"):
        return replace(seen, labels=np.asarray(seen.classes)[seen.probabilities.argmax(1)])
    return replace(seen, labels=np.ravel(fitted.predict(X)))


def _other_outputs(fitted: Estimator, X: TableLike) -> Iterator[tuple[str, Array]]:
    """Each has a line for each query."""
    methods = list(OTHER_METHODS)
    if not all(map(_passes_outputs_on, list(nesting.layers(fitted))[:-1])):
        methods.append("predict" if is_regressor(fitted) else "predict_proba")
    for method in methods:
        if hasattr(fitted, method):
            yield method, _as_columns(getattr(fitted, method)(X))
    inner = nesting.core(fitted)
    reachable = not any(map(nesting.is_defense, nesting.layers(fitted)))
    if reachable and is_regressor(inner) and _predicts_its_spread(inner):
        _, spread = fitted.predict(X, return_std=True)  # type: ignore[call-arg]
        yield "spread", _as_columns(spread)


def _own_methods(fitted: Estimator) -> list[str]:
    """Such as `predict_quantiles`. Those of a model library show what capture reads already."""
    known = {"predict_proba", *OTHER_METHODS}
    names = [
        name for name in dir(type(fitted)) if name.startswith("predict_") and name not in known
    ]
    libraries = {"tabaudit", *(family.library for family in families())} if names else set()
    return [
        name
        for name in names
        if inspect.ismethod(method := getattr(fitted, name, None))
        and method.__module__.partition(".")[0] not in libraries
    ]


def _predicts_its_spread(regressor: Estimator) -> bool:
    return "return_std" in inspect.signature(regressor.predict).parameters


def _as_columns(output: Array) -> Array:
    values = np.asarray(output, dtype=float)
    return values.reshape(len(values), -1)


def _passes_outputs_on(wrapper: Estimator) -> bool:
    """Whether capture, which goes around a wrapper's own methods, sees what they would return."""
    if nesting.is_defense(wrapper):
        return wrapper.answers_as_observed()
    return predicts_as(Pipeline, wrapper)


def _predicts_likeliest_class(fitted: Estimator) -> bool:
    """Where that is certain, it spares a second pass through the model."""
    for layer in nesting.layers(fitted):
        if nesting.is_defense(layer):
            return layer.answers_as_observed()
        if not predicts_as(Pipeline, layer):
            family = family_of(layer)
            return family is not None and family.predicts_likeliest_class(layer)
    return False
