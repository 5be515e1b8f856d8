"""ROC-AUC, or R2, of a private context against the real rows, on rows that neither saw.

A quarter of a table is held out, up to 1,000 rows. Up to 5,000 of the others go in.
"""

import time

import numpy as np
from sklearn.base import is_regressor
from sklearn.metrics import r2_score, roc_auc_score

from benchmarks import tables
from tabaudit.data.encoding import is_quantity
from tabaudit.defenses import PrivateContext
from tabaudit.defenses.private import TARGET
from tabaudit.models import nesting

MOST_HELD_OUT, MOST_GIVEN = 1000, 5000


def quality(fitted, X, y):
    """R2, or the mean ROC-AUC of each class against the rest. A lost class counts as 0.5."""
    if is_regressor(fitted):
        return r2_score(y, fitted.predict(X))
    chances = dict(zip(fitted.classes_, fitted.predict_proba(X).T, strict=True))
    return np.mean([roc_auc_score(y == c, chances.get(c, np.zeros(len(y)))) for c in np.unique(y)])


def entry(column, numeric):
    if numeric:
        return {"min": float(column.min()), "max": float(column.max())}
    return {"categories": column.dropna().unique().tolist()}


def schema_of(X, y, regression):
    """These tables are public, so their own ranges can stand in for public knowledge."""
    columns = {name: entry(column, is_quantity(column)) for name, column in X.items()}
    return columns | {TARGET: entry(y, regression)}


def measure(model, X, y, seed, options):
    schema = schema_of(X, y, is_regressor(model)) if options.schema else None
    order = np.random.default_rng(seed).permutation(len(X))
    held_out, given = np.split(order, [min(len(X) // 4, MOST_HELD_OUT)])
    given = given[:MOST_GIVEN]
    rows = X.iloc[given].reset_index(drop=True), y.to_numpy()[given]
    unseen = X.iloc[held_out], y.to_numpy()[held_out]
    figures = {}
    if not options.only_private:
        figures["real rows"] = quality(nesting.fit(model, *rows), *unseen)
    for epsilon in options.epsilons:
        defense = PrivateContext(model, epsilon=epsilon, schema=schema)
        start = time.process_time()
        defense.fit(*rows)
        figures[f"CPU seconds to fit at {epsilon:g}"] = time.process_time() - start
        figures[f"epsilon {epsilon:g}"] = quality(defense, *unseen)
    return figures


if __name__ == "__main__":
    parser = tables.parser(__doc__, seeds=3, tables=["adult", "bank", "churn", "dropout"])
    parser.add_argument("--epsilons", type=float, nargs="+", default=[1, 4])
    parser.add_argument("--schema", action="store_true", help="declare all ranges public")
    parser.add_argument("--only-private", action="store_true", help="skip the real rows")
    options = parser.parse_args()
    tables.run(options, lambda *arguments: measure(*arguments, options))
