"""How well a model predicts rows that were not in its context."""

import numpy as np
from sklearn.metrics import (
    accuracy_score,
    mean_absolute_error,
    r2_score,
    recall_score,
    roc_auc_score,
)

from tabaudit.arrays import Array
from tabaudit.results.figures import Utility

# A class that the context lacks has probability 0, and must not swamp the log-loss.
LEAST_PROBABILITY = 1e-6


def classification_utility(probabilities: Array, label: Array) -> Utility:
    """`label` indexes the columns. ROC-AUC is one against the rest, weighted by class size."""
    predicted, present = probabilities.argmax(1), np.unique(label)
    roc_auc = None
    if len(present) > 1:
        is_class = label[:, None] == present
        roc_auc = roc_auc_score(is_class, probabilities[:, present], average="weighted")
    of_true_class = probabilities[np.arange(len(label)), label]
    return Utility(
        accuracy=accuracy_score(label, predicted),
        balanced_accuracy=recall_score(label, predicted, labels=present, average="macro"),
        roc_auc=roc_auc,
        log_loss=-np.log(np.maximum(of_true_class, LEAST_PROBABILITY)).mean(),
    )


def regression_utility(predictions: Array, y: Array) -> Utility:
    return Utility(r2=r2_score(y, predictions), mae=mean_absolute_error(y, predictions))
