"""What two releases one row apart give away, to an attacker who holds both.

Each trial releases a table, then the same table less one row. The attacker looks for that row among
200 rows of the table, by how each of the context attacks' signals changed. The best signal counts.
"""

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier

from benchmarks import tables
from tabaudit.defenses import KAnonymousContext
from tabaudit.threats.membership.comparison import Population

ROWS, SUSPECTS = 1500, 200
STYLES = {
    "centroids": {"k": 10},
    "redrawn": {"k": 10, "redraw": 100, "columns": 16},
    "taught": {"k": 10, "teach": 0.75},
}


def measure(model, X, y, seed):
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(X))[:ROWS]
    X, y = X.iloc[rows].reset_index(drop=True), y.to_numpy()[rows]
    attacker, record = Population(X, y, "classification"), {}
    for style, settings in STYLES.items():
        defense, ranks = KAnonymousContext(DummyClassifier(), **settings), []
        for removed in range(SUSPECTS):
            releases = (
                defense.release(X[kept], y[kept], X.index[kept].to_numpy())
                for kept in (X.index >= 0, X.index != removed)
            )
            whole, less = (
                pd.DataFrame(attacker.compare(X[:SUSPECTS], y[:SUSPECTS], rows))
                for rows in releases
            )
            ranks.append((whole - less).rank(pct=True).iloc[removed])
        record[style] = pd.DataFrame(ranks).mean().max()
    return record


if __name__ == "__main__":
    tables.run(tables.parser(__doc__, seeds=1).parse_args(), measure)
