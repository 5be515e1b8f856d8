"""The model's ROC-AUC against a 200-tree random forest's, with up to 1,000 context rows."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from benchmarks import tables
from tabaudit.models import nesting
from tabaudit.models.capture import Request, observe

ROWS = 1000


def areas(model, X, y, seed):
    """One class against the rest: weighted by class size, and plain over classes on both sides."""
    order, size = np.random.default_rng(seed).permutation(len(X)), min(ROWS, len(X) // 2)
    context, test, y = order[:size], order[size:][:ROWS], y.to_numpy()
    classes = np.intersect1d(y[context], y[test])
    seen = observe(nesting.fit(model, X.iloc[context], y[context]), X.iloc[test], Request())
    truth = y[test, None] == classes
    return [roc_auc_score(truth, seen.by_class(classes), average=a) for a in ("weighted", "macro")]


def measure(model, X, y, seed):
    ours, forest = (
        areas(m, X, y, seed) for m in (model, RandomForestClassifier(200, random_state=seed))
    )
    return {
        "model": ours[0],
        "forest": forest[0],
        "model macro": ours[1],
        "forest macro": forest[1],
    }


if __name__ == "__main__":
    tables.run(tables.parser(__doc__).parse_args(), measure)
