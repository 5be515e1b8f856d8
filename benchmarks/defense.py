"""`defend` with its default settings: leakage after it, and the change in utility."""

import time

import numpy as np

import tabaudit
from benchmarks import tables


def measure(model, X, y, seed):
    started = time.perf_counter()
    rows = np.random.default_rng(seed).permutation(len(X))[: options.rows]
    report = tabaudit.defend(model, X.iloc[rows], y.iloc[rows], seed=seed).summary
    after = report["after"]["strongest"]
    return {
        "passed": report["verdict"] == "pass",
        "attention auc": after["attention"]["auc"],
        "attention tpr": after["attention"]["tpr_at_1pct_fpr"],
        "context auc": after["context"]["auc"],
        **report["utility_change"],
        "seconds": time.perf_counter() - started,
        "redraw": report["defense"]["redraw"],
        "columns": report["defense"]["columns"] or X.shape[1],
    }


if __name__ == "__main__":
    parser = tables.parser(__doc__)
    parser.add_argument("--rows", type=int, default=3000)
    options = parser.parse_args()
    tables.run(options, measure)
