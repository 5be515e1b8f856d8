"""How well a model predicts rows that were not in its context."""

import numpy as np
from sklearn.metrics import r2_score

from tabaudit.arrays import Array, Json
from tabaudit.stats.roc import Roc


def classification_utility(probabilities: Array, label: Array) -> Json:
    """`label` indexes the columns. ROC-AUC is one against the rest, weighted by class size."""
    right, present = probabilities.argmax(1) == label, np.unique(label)
    areas = [Roc(probabilities[:, c], label == c).area for c in present if len(present) > 1]
    truth = probabilities[np.arange(len(label)), label]
    return {
        "accuracy": float(right.mean()),
        "balanced_accuracy": float(np.mean([right[label == c].mean() for c in present])),
        "roc_auc": float(np.average(areas, weights=np.bincount(label)[present])) if areas else None,
        "log_loss": float(-np.log(np.maximum(truth, 1e-6)).mean()),
    }


def regression_utility(predictions: Array, y: Array) -> Json:
    return {"r2": float(r2_score(y, predictions)), "mae": float(np.abs(y - predictions).mean())}


def headline(utility: Json) -> tuple[str, float]:
    """The one figure by which settings are compared."""
    name = next(name for name in ("roc_auc", "r2", "accuracy") if utility.get(name) is not None)
    return name, utility[name]


def change(before: Json, after: Json) -> Json:
    """After less before: a loss of accuracy is negative."""
    return {k: after[k] - before[k] for k in before if None not in (before[k], after.get(k))}
