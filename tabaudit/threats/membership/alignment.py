"""Predict the key that a query's own row would have, and look for it in the context.

Mutual nearest neighbors among queries and keys are mostly true pairs. They teach a linear map from
a row's query to its own key, under which a member lands almost exactly on one. No known member is
needed.
"""

from functools import partial
from operator import itemgetter

import numpy as np
import pandas as pd
import torch
from scipy.stats import rankdata
from torch import Tensor

from tabaudit.arrays import Array
from tabaudit.game.signals import Scene, Sensor, Signal, Signals
from tabaudit.models.readers import Summary
from tabaudit.models.sketch import Nearest, nearest, whitener
from tabaudit.threats.membership.attack import Attack
from tabaudit.threats.membership.consensus import shared_sketch

ALIGNMENT, CLOSENESS = Signal("alignment", "attention"), Signal("closeness", "attention")
STEPS = 2
# The map has one input for this many queries and keys, so that the pairs can determine it.
QUERIES_PER_INPUT, KEYS_PER_INPUT, FEWEST_INPUTS, MOST_INPUTS = 12, 6, 4, 96
RIDGE = 5
# A key holds its row's label and a query does not. This weight spares the label from the ridge.
LABEL_WEIGHT = 3


def label_columns(y: Array, is_class: bool) -> Tensor:
    if is_class:
        return torch.tensor(pd.get_dummies(y).to_numpy(float))
    return torch.tensor(np.c_[rankdata(y) / len(y) * 2 - 1, (y - y.mean()) / (y.std() + 1e-12)])


def aligned_signals(summary: Summary, labels_MC: Tensor | None) -> dict[Signal, Tensor]:
    sketch = shared_sketch(summary)
    (queries, keys), near = sketch.unit_vectors, sketch.nearest
    width = min(len(queries) // QUERIES_PER_INPUT, len(keys) // KEYS_PER_INPUT, MOST_INPUTS)
    width = max(FEWEST_INPUTS, width)
    source, target = _components(queries, width), _components(keys, 2 * width // 3)
    if labels_MC is not None:
        source = torch.cat([source, LABEL_WEIGHT * labels_MC.to(source)], dim=1)
    for _ in range(STEPS):
        near = nearest(*_aligned(source, target, near), by_distance=True)
    distance, second, rival = map(_log_distance, (near.best, near.runner_up, near.crowding))
    return {
        CLOSENESS: -distance,
        Signal("closeness_gap", "attention"): second - distance,
        Signal("mutual", "attention"): near.mutual.float(),
        # In a crowded region everything is close, so a part of that is taken off.
        ALIGNMENT: (second + rival) / 4 - distance,
    }


def _log_distance(similarity: Tensor) -> Tensor:
    return (-similarity).clamp(min=1e-6).log()


def _components(values: Tensor, count: int) -> Tensor:
    """The leading principal components, each scaled to about unit variance."""
    # The ramp parts the equal eigenvalues of unused slots, on which LAPACK may not converge.
    ramp = torch.linspace(1e-10, 2e-10, values.shape[1]).diag()
    covariance = (values.T @ values / len(values)).cpu().double()
    variances, directions = torch.linalg.eigh(covariance + ramp)
    scale = (variances[-count:].clamp(min=0) + 1e-3 * variances.mean() + 1e-12).sqrt()
    return torch.mm(values, (directions[:, -count:] / scale).to(values))


def _aligned(source: Tensor, target: Tensor, near: Nearest) -> tuple[Tensor, Tensor]:
    """Each query's predicted key and the real keys, scaled by the prediction's errors."""
    inputs, outputs = source[near.mutual], target[near.row[near.mutual]]
    inverse = torch.linalg.inv(inputs.T @ inputs + RIDGE * torch.eye(source.shape[1]).to(source))
    predicted = source @ (inverse @ (inputs.T @ outputs))
    # Leave-one-out, so that a wrong pair does not confirm itself.
    leverage = ((inputs @ inverse) * inputs).sum(1, keepdim=True)
    predicted[near.mutual] = (predicted[near.mutual] - leverage * outputs) / (1 - leverage)
    scale = whitener(predicted[near.mutual] - outputs)[1].to(source).T
    return predicted @ scale, target @ scale


class Alignment(Sensor):
    access = "attention"

    def read(self, scene: Scene) -> Signals:
        labels = label_columns(scene.queries.y, scene.classes is not None)
        return scene.attention.read(partial(aligned_signals, labels_MC=labels))


ATTACKS = [
    Attack(
        "alignment",
        "attention",
        itemgetter(ALIGNMENT),
        "Whether a row holds the very key that this query's row would have",
        (Alignment,),
    )
]
