"""Signals in a model's predictions."""

import numpy as np
from scipy.special import entr

from tabaudit.arrays import Array
from tabaudit.models.capture import Observation

TINY = 1e-12
MOST_CLASS_SIGNALS = 10


def output_signals(seen: Observation, y: Array, classes: Array | None) -> dict[str, Array]:
    """`confidence` is the log-odds of the true class, or the log-likelihood of the true value."""
    outputs = seen.outputs(classes)
    if classes is None:
        exactness = -np.log(np.abs(outputs - y) + TINY)
        confidence = exactness if seen.log_likelihood is None else seen.log_likelihood
        return {"confidence": confidence, "exactness": exactness, "output/value": outputs}
    true = y[:, None] == classes
    confidence = np.log(outputs[true] + TINY) - np.log((outputs * ~true).sum(1) + TINY)
    shown = np.log(outputs[:, :MOST_CLASS_SIGNALS] + TINY)
    signals = {"confidence": confidence, "certainty": -entr(outputs).sum(1)}
    return signals | {f"output/class {index}": column for index, column in enumerate(shown.T)}
