"""ROC-AUC of a private context made from all of Adult, against 1,000 real rows.

It reads datasets/adult.csv, and tests on the folder's adult.test. No schema is given.
"""

import numpy as np
from sklearn.metrics import roc_auc_score

import tabaudit
from benchmarks import tables
from benchmarks.capture_speed import ADULT
from tabaudit.defenses import PrivateContext
from tabaudit.models import nesting


def measure(model, X_test, y_test, seed):
    X = tabaudit.read_table(ADULT)
    y = X.pop("income").to_numpy() == ">50K"
    rng = np.random.default_rng(seed)
    test, rows = rng.permutation(len(X_test))[:4000], rng.permutation(len(X))[:1000]
    fits = {"1,000 real rows": nesting.fit(model, X.iloc[rows], y[rows])}
    fits |= {f"epsilon {e}": PrivateContext(model, epsilon=e).fit(X, y) for e in (1, 4)}
    queries, truth = X_test.iloc[test].set_axis(X.columns, axis=1), y_test.iloc[test] == ">50K."
    return {
        name: roc_auc_score(truth, fit.predict_proba(queries)[:, 1]) for name, fit in fits.items()
    }


if __name__ == "__main__":
    tables.run(tables.parser(__doc__).parse_args(), measure, only="adult")
