"""Rows rebuilt from attention at full strength, from the real context and from a defended one.

`cells` is the share of the context's cells that are right, without the labels. `9 in 10` is the
share of people for whom some rebuilt row has that many cells right.
"""

import numpy as np

from benchmarks import tables, trials
from tabaudit.defenses import KAnonymousContext
from tabaudit.game.swap import inside_and_outside
from tabaudit.threats.cells import is_right
from tabaudit.threats.reconstruction.climb import climb


def rebuild(trial):
    *_, last = climb(trial)
    people = last.cells.known[: len(last.copies.near), :-1]
    best = np.array([is_right(last.rebuilt[:, :-1], row).mean(1).max() for row in people])
    right = is_right(last.rebuilt, last.cells.places(trial.held))
    return last, (best >= 0.9).astype(float), right


def figures(model, X, y, seed):
    pair = trials.pair(model, X, y, "attention", context=options.context, seed=seed)
    stages, mostly_right, right = zip(*map(rebuild, pair), strict=True)
    copied = inside_and_outside(*(stage.copies.near.astype(float) for stage in stages))
    nine_in_ten = inside_and_outside(*mostly_right)
    return {
        "queries": stages[0].queries,
        "cells": np.concatenate(right)[:, :-1].mean(),
        "labels": np.concatenate(right)[:, -1].mean(),
        "copies: members": copied[0].mean(),
        "copies: others": copied[1].mean(),
        "9 in 10: members": nine_in_ten[0].mean(),
        "9 in 10: others": nine_in_ten[1].mean(),
    }


def measure(model, X, y, seed):
    if options.defended:
        model = KAnonymousContext(model, k=10, redraw=50, random_state=seed)
    return figures(model, X, y, seed)


if __name__ == "__main__":
    parser = tables.parser(__doc__, seeds=1, tables=["adult"])
    parser.add_argument("--context", type=int, default=500)
    parser.add_argument("--defended", action="store_true", help="with --k 10 --redraw 50")
    options = parser.parse_args()
    tables.run(options, measure)
