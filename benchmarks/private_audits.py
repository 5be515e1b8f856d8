"""How often the audit's bound exceeds the claimed epsilon of 1, with planted outliers.

A quarter of the rows lie far outside the rest. The broken mechanism lets those rows through.
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier

import tabaudit
from tabaudit.defenses import PrivateContext
from tabaudit.defenses.private import TARGET

SCHEMA = {name: {"min": -3, "max": 3} for name in "abc"} | {TARGET: {"categories": [0, 1]}}


class Unbounded(PrivateContext):
    def release(self, X, y, groups):
        rows, labels = super().release(X, y, groups)
        outside = (X.a > 3).to_numpy()
        rows = pd.concat([rows, X[outside].assign(b=0)], ignore_index=True)
        return rows, np.concatenate([labels, y[outside]])


def audit(mechanism, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(1200, 3)), columns=list("abc"))
    X.loc[:299, "a"] += 1000
    defense = mechanism(DummyClassifier(), epsilon=1, schema=SCHEMA, rows=300)
    return tabaudit.audit(
        defense, X, rng.integers(0, 2, len(X)), access="context", seed=seed
    ).summary


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40)
    seeds = parser.parse_args().seeds
    for mechanism, count in ((PrivateContext, seeds), (Unbounded, max(1, seeds // 4))):
        bounds = np.array(
            [audit(mechanism, seed)["epsilon"]["lower_bound"] for seed in range(count)]
        )
        print(
            f"{mechanism.__name__}: {(bounds > 1).sum()} of {count} exceed 1; "
            f"bounds {bounds.min():.2f} to {bounds.max():.2f}"
        )
