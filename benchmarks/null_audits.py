"""How often intervals cover chance, and the gate passes, when nothing leaks.

The model is a real one, but whatever it is given, it is fitted on a fresh sample of other rows.
"""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.tree import DecisionTreeClassifier

import tabaudit
from benchmarks import tables
from tabaudit.data.encoding import Encoding

OTHER_ROWS = {}


class Unrelated(ClassifierMixin, BaseEstimator):
    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, X, y):
        rows = np.random.default_rng(self.random_state).permutation(len(OTHER_ROWS["y"]))[:500]
        self.tree_ = DecisionTreeClassifier(
            min_samples_leaf=8, max_features=0.5, random_state=self.random_state
        )
        self.classes_ = self.tree_.fit(OTHER_ROWS["X"][rows], OTHER_ROWS["y"][rows]).classes_
        return self

    def predict_proba(self, X):
        return self.tree_.predict_proba(X)


def main():
    parser = tables.parser(__doc__, seeds=200)
    parser.add_argument("--rows", type=int, default=600)
    parser.add_argument("--holdout", action="store_true", help="hold out a fifth of the rows")
    options = parser.parse_args()
    X, y = tables.load(options.folder, options.tables[0])
    X, y, records = Encoding.of(X).encode(X), y.to_numpy(), []
    for seed in range(options.seeds):
        rows, others = np.split(np.random.default_rng(seed).permutation(len(X)), [options.rows])
        OTHER_ROWS.update(X=X[others], y=y[others])
        held, rows = np.split(rows, [options.rows // 5 * options.holdout])
        holdout = (X[held], y[held]) if options.holdout else None
        report = tabaudit.check(Unrelated(), X[rows], y[rows], holdout=holdout, seed=seed).summary
        attacks = {k: v for k, v in report["attacks"].items() if not k.startswith("best")}
        attacks["strongest"] = best = report["strongest"]["probabilities"]
        record = {
            name: a["auc_interval"][0] <= 0.5 <= a["auc_interval"][1] for name, a in attacks.items()
        }
        record["strongest, rate"] = best["tpr_interval"][0] <= 0.01 <= best["tpr_interval"][1]
        record["epsilon is 0"] = report["epsilon"]["lower_bound"] == 0
        records.append(
            record | {verdict: report["verdict"] == verdict for verdict in ("pass", "fail")}
        )
    for name in records[0]:
        print(f"{name:26}{np.mean([record[name] for record in records]):.3f}")


if __name__ == "__main__":
    main()
