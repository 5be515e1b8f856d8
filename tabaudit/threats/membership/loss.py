"""LOSS (Yeom et al. 2018): a model is surer of the rows that it holds."""

from operator import itemgetter

import numpy as np
from scipy.special import entr

from tabaudit.arrays import Array
from tabaudit.game.signals import Scene, Sensor, Signal, Signals
from tabaudit.models.observation import Observation
from tabaudit.threats.membership.attack import Attack

CONFIDENCE = Signal("confidence", "probabilities")
TINY = 1e-12
MOST_CLASS_SIGNALS = 10


def confidence(seen: Observation, y: Array, classes: Array | None) -> Array:
    """The log-odds of the true class, or the log-likelihood of the true value."""
    outputs = seen.outputs(classes)
    if classes is None:
        return _exactness(outputs, y) if seen.log_likelihood is None else seen.log_likelihood
    true = y[:, None] == classes
    return np.asarray(np.log(outputs[true] + TINY) - np.log((outputs * ~true).sum(1) + TINY))


def _exactness(predictions: Array, y: Array) -> Array:
    return np.asarray(-np.log(np.abs(predictions - y) + TINY))


class Outputs(Sensor):
    access = "probabilities"

    def read(self, scene: Scene) -> Signals:
        outputs, y = scene.seen.outputs(scene.classes), scene.queries.y
        signals = {CONFIDENCE: confidence(scene.seen, y, scene.classes)}
        if scene.classes is None:
            signals[Signal("exactness", self.access)] = _exactness(outputs, y)
            signals[Signal("output", self.access, part=0)] = outputs
            return signals
        signals[Signal("certainty", self.access)] = -entr(outputs).sum(1)
        for index, column in enumerate(outputs.T[:MOST_CLASS_SIGNALS]):
            signals[Signal("output", self.access, part=index)] = np.log(column + TINY)
        return signals


ATTACKS = [
    Attack(
        "loss", "probabilities", itemgetter(CONFIDENCE), "Confidence in the true label", (Outputs,)
    )
]
