"""How often a context file is said to hold real rows: sound files, and files with planted rows.

python -m benchmarks.copies FOLDER --seeds 40
"""

import numpy as np
import pandas as pd
from sklearn.base import is_regressor
from sklearn.dummy import DummyClassifier, DummyRegressor

from benchmarks import tables
from tabaudit.arrays import Rows
from tabaudit.data.copies import find_copies
from tabaudit.defenses import KAnonymousContext

MOST_ROWS = 4000


def joined(first, second):
    return Rows(pd.concat([first.X, second.X], ignore_index=True), np.r_[first.y, second.y])


def with_one_column_changed(rows, donors, rng):
    X, name = rows.X.copy(), rows.X.columns[rng.integers(rows.X.shape[1])]
    X[name] = donors.X[name].to_numpy()[: len(X)]
    return Rows(X, rows.y)


def measure(model, X, y, seed):
    """Half of the people are members, a quarter the holdout, and a quarter strangers to both."""
    rng = np.random.default_rng(seed)
    person = pd.factorize(X.pop(tables.PERSON))[0] if tables.PERSON in X else np.arange(len(X))
    quarter = rng.random(person.max() + 1)[person] * max(4, 4 * len(X) / MOST_ROWS) // 1
    inside, outside, apart = (
        rng.permutation(np.flatnonzero(np.isin(quarter, part))) for part in ([0, 1], [2], [3])
    )
    members, others, strangers = map(Rows(X, np.asarray(y)).take, (inside, outside, apart))
    dummy = DummyRegressor() if is_regressor(model) else DummyClassifier()
    defense = KAnonymousContext(dummy, k=10, redraw=50, random_state=seed)
    made = Rows(*defense.fit(*members, person[inside]).context_)
    files = {
        "redrawn": made,
        "strangers": strangers,
        "1 member": joined(made, members.take(slice(1))),
        "5 holdout": joined(made, others.take(slice(5))),
        "12 changed": joined(made, with_one_column_changed(members.take(slice(12)), others, rng)),
        "all holdout": others,
    }
    return {
        name: float(find_copies(file, members, others, person[inside], person[outside]).found)
        for name, file in files.items()
    }


if __name__ == "__main__":
    options = tables.parser(__doc__, tables=tables.MANIFEST).parse_args()
    tables.run(options, measure, with_person=True)
