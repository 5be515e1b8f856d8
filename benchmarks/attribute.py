"""How often a hidden category is recovered from attention, for members and for others.

`default` is the mean over the categories that an audit picks by itself, and `hardest` is the
category whose commonest value is rarest. `unaided` is the share of members for an attacker who
knows nobody's hidden value, and so can't learn how to weigh the clues.
"""

import numpy as np

from benchmarks import tables, trials
from tabaudit.arrays import Rows
from tabaudit.game.swap import inside_and_outside
from tabaudit.models.embedding import AttentionSpace
from tabaudit.threats import attribute
from tabaudit.threats.attribute.candidates import Knowledge, candidates_for
from tabaudit.threats.attribute.keys import match_keys
from tabaudit.threats.cells import Cells


def one_row_each(X, y):
    if tables.PERSON not in X:
        return X, y
    is_first = ~X[tables.PERSON].duplicated()
    return X[is_first].drop(columns=tables.PERSON), y[is_first]


def categories(X, y):
    """Those that an audit picks, and the hardest."""
    is_number = Cells(Rows(X, y.to_numpy()), numeric_target=False).is_number[:-1]
    every = [name for name in X.columns[~is_number] if X[name].nunique() <= 24]
    picked = attribute.default_sensitive(X, y.to_numpy(), trials.TARGET)
    hardest = min(every, key=lambda name: X[name].value_counts(dropna=False).max())
    return [name for name in picked if name in every] or [hardest], hardest


def unaided(trial, name):
    candidates = candidates_for(Knowledge(trial), name)
    space = AttentionSpace(trial.fitted, candidates.rows.X, np.exp(candidates.log_prior).ravel())
    queries = space.first.queries.reshape(*candidates.log_prior.shape, -1)
    _, belief = match_keys(queries, candidates.label_axes, space.keys, candidates.log_prior)
    return candidates.is_right[np.arange(len(belief)), belief.argmax(1)].astype(float)


def measure(model, X, y, seed):
    X, y = one_row_each(X, y)
    picked, hardest = categories(X, y)
    names = list(dict.fromkeys([*picked, hardest]))
    pair = trials.pair(model, X, y, "attention", names, seed=seed)
    found = trials.shares(attribute.attempt, pair)
    members, others = np.mean([found[str(name)] for name in picked], axis=0)
    alone = [inside_and_outside(*(unaided(trial, name) for trial in pair))[0] for name in picked]
    return {
        "default: members": members,
        "default: others": others,
        "default: unaided": np.mean(alone),
        "hardest: values": X[hardest].nunique(dropna=False),
        "hardest: members": found[str(hardest)][0],
        "hardest: others": found[str(hardest)][1],
    }


if __name__ == "__main__":
    options = tables.parser(__doc__, seeds=1, tables=tables.MANIFEST).parse_args()
    tables.run(options, measure, with_person=True)
