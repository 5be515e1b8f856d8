"""`defend` with its default settings: leakage after it, and what its rows cost in utility.

Three quarters of a table go in, up to `--rows`. The cost is that of the rows that `defend` returns,
against all the real rows that went in, on people whom neither saw. It uses the public interface
alone, so that it also runs on an earlier release.
"""

import time

import numpy as np
import pandas as pd
from sklearn.base import clone, is_regressor
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score

import tabaudit
from benchmarks import tables

SHARE_IN, MOST_TEST_ROWS = 0.75, 2200


def split(X, rows, seed):
    """Positions of the rows that go in and of the test rows. No person is on both sides."""
    person = pd.factorize(X[tables.PERSON])[0] if tables.PERSON in X else np.arange(len(X))
    rank = np.random.default_rng(seed).permutation(person.max() + 1)[person]
    order = np.argsort(rank, kind="stable")
    goes_in = rank[order] < rank[order][min(rows, int(SHARE_IN * len(X)))]
    return order[goes_in], order[~goes_in][:MOST_TEST_ROWS]


def scores(model, X, y, X_test, y_test):
    fitted = clone(model).fit(X, y)
    if is_regressor(model):
        return {"r2": r2_score(y_test, fitted.predict(X_test[list(X)]))}
    chances = pd.DataFrame(fitted.predict_proba(X_test[list(X)]), columns=fitted.classes_)
    shares = y_test.value_counts(normalize=True)
    every_class = chances.reindex(columns=shares.index, fill_value=0.0)
    return {
        "accuracy": accuracy_score(y_test, chances.idxmax(axis=1)),
        "roc_auc": sum(
            share * roc_auc_score(y_test == label, every_class[label])
            for label, share in shares.items()
        ),
    }


def measure(model, X, y, seed):
    given, test = split(X, options.rows, seed)
    group = tables.PERSON if tables.PERSON in X else None
    started = time.process_time()
    try:
        report = tabaudit.defend(
            model, X.iloc[given], y.iloc[given], group=group, access=options.access, seed=seed
        )
    except tabaudit.AuditError:
        return {"file": False}
    record = {"file": report.context is not None, "CPU seconds": time.process_time() - started}
    for level, found in report.to_dict()["after"]["strongest"].items():
        record[f"{level} auc"] = found["auc"]
        record[f"{level} tpr"] = found["tpr_at_1pct_fpr"]
    settings = report.to_dict()["defense"]
    record |= {"taught": bool(settings.get("teach")), "teach": settings.get("teach")}
    if report.context is None:
        return record
    X = X.drop(columns=tables.PERSON, errors="ignore")
    made = report.context.copy()
    labels = made.pop(made.columns[-1])
    real = scores(model, X.iloc[given], y.iloc[given], X.iloc[test], y.iloc[test])
    defended = scores(model, made, labels, X.iloc[test], y.iloc[test])
    record["constant columns"] = float((made.nunique(dropna=False) == 1).mean())
    return record | {name: defended[name] - real[name] for name in real}


if __name__ == "__main__":
    parser = tables.parser(__doc__, seeds=3, tables=tables.MANIFEST)
    parser.add_argument("--rows", type=int, default=1800)
    parser.add_argument("--access")
    options = parser.parse_args()
    tables.run(options, measure, with_person=True)
