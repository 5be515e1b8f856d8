"""A model may give away in one output what it hides in another, or keep a sharper model inside."""

from contextlib import suppress
from operator import itemgetter

import numpy as np

from tabaudit.arrays import Array
from tabaudit.game.signals import CouldNotRead, NotApplicable, Scene, Sensor, Signal, Signals
from tabaudit.models.capture import observe
from tabaudit.models.contents import held_estimators
from tabaudit.models.observation import Request
from tabaudit.models.registry import family_of
from tabaudit.threats.membership.attack import Attack
from tabaudit.threats.membership.loss import confidence

OTHER, INNER = Signal("other_outputs", "probabilities"), Signal("inner_models", "context")
MOST_INNER_MODELS = 4
# Stands in for the log of zero.
LARGE = 1e6


class OtherOutputs(Sensor):
    """Such as `decision_function`, and the spread that a Gaussian process predicts."""

    access = "probabilities"

    def read(self, scene: Scene) -> Signals:
        if scene.seen.unread_outputs:
            raise CouldNotRead(f"`{scene.seen.unread_outputs[0]}(X)` gave no array of numbers")
        if not scene.seen.other_outputs:
            raise NotApplicable("not needed: the model has no other output")
        signals = {
            Signal(name, self.access): _for_true_label(name, values, scene)
            for name, values in scene.seen.other_outputs.items()
        }
        # There is no telling what a method of the model's own returns.
        sizes = {
            Signal(f"{name}_size", self.access): np.log(np.abs(_finite(values)).mean(1) + 1e-12)
            for name, values in scene.seen.other_outputs.items()
            if name.startswith("predict_") and not name.endswith("_proba")
        }
        return {OTHER: np.sum(list(signals.values()), axis=0), **signals, **sizes}


class InnerModels(Sensor):
    """Whoever holds the fitted object can ask the models inside it, without the wrapper."""

    access = "context"

    def read(self, scene: Scene) -> Signals:
        if scene.holding is None or self.briefing.in_context or self.briefing.rows_differ:
            raise NotApplicable("not needed: the context itself is attacked")
        X, y = scene.queries
        held = [part for _, part in held_estimators(scene.holding.fitted) if not family_of(part)]
        answers: list[Array] = []
        for inner in held:
            # One that takes other columns than the table's is reached through its pipeline.
            with suppress(Exception):
                answers.append(confidence(observe(inner, X, Request()), y, scene.classes))
            if len(answers) == MOST_INNER_MODELS:
                break
        if not answers:
            raise NotApplicable("not needed: no model inside takes the table's rows")
        signals = {Signal(f"inner_{n}", self.access): _finite(v) for n, v in enumerate(answers)}
        return {INNER: np.sum(list(signals.values()), axis=0), **signals}


def _for_true_label(name: str, values: Array, scene: Scene) -> Array:
    values, y, classes = _finite(values), scene.queries.y, scene.seen.classes
    if classes is None:
        errors = values.mean(1) - y if name.startswith("predict") else values[:, 0]
        return np.asarray(-np.log(np.abs(errors) + 1e-12))
    is_true = y.astype(object)[:, None] == np.asarray(classes, dtype=object)
    if values.shape[1] == len(classes):
        return np.asarray((values * is_true).sum(1))
    # With two classes there is one score, which is for the second.
    return np.asarray(values.mean(1) * np.where(is_true[:, -1], 1, -1))


def _finite(values: Array) -> Array:
    return np.asarray(np.nan_to_num(values, nan=0, posinf=LARGE, neginf=-LARGE))


ATTACKS = [
    Attack(
        "other_outputs",
        "probabilities",
        itemgetter(OTHER),
        "Confidence in the model's other outputs",
        (OtherOutputs,),
    ),
    Attack(
        "inner_models",
        "context",
        itemgetter(INNER),
        "Confidence of the models inside the fitted object",
        (InnerModels,),
    ),
]
