"""The game learns from fitting anew, so it is blind to whatever a fit did not make.

These checks find such parts: rows that the model came with, a trained model that `fit` only loads,
and answers of a given object that no fit explains.
"""

import joblib
import numpy as np
import pandas as pd

from tabaudit.arrays import Rows
from tabaudit.data.table import Table, recombined
from tabaudit.errors import without_quoting_data
from tabaudit.estimators import Estimator
from tabaudit.game.evidence import Evidence
from tabaudit.game.play import Played
from tabaudit.models import contents, nesting
from tabaudit.threats.membership.loss import CONFIDENCE

# Chance hardly ever puts the largest of one sample this far beyond the largest of another.
FAR_BEYOND = 4


def rows_it_came_with(model: Estimator, table: Table) -> str | None:
    """Where the object holds rows of the table, before the audit has fitted it."""
    rng = np.random.default_rng(0)
    made_up = Rows(recombined(table.X, len(table), rng), rng.permutation(table.y))
    return next(iter(contents.inspect(model, Rows(table.X, table.y), made_up).stored_in), None)


def trained_elsewhere(played: Played) -> str | None:
    """Where a trained model sits, if neither it nor any answer changes with the rows."""
    lines, game = played.evidence.lines, played.game
    answers = pd.Series(played.evidence[CONFIDENCE]).groupby(lines.row)
    if lines.one_target or (answers.max() > answers.min()).any():
        return None
    states = []
    for side in (0, 1):
        context = lines.blocks[0].context(side, game.size)
        rows = Rows(game.table.X, game.table.y).take(context)
        with without_quoting_data("The model failed on this table"):
            fitted = nesting.fit(game.subject.estimator, *rows, game.table.unit[context])
            states.append({(at, joblib.hash(part)) for at, part in contents.trained_in(fitted)})
    return min((at for at, _ in states[0] & states[1]), default=None)


def members_unlike_any_fit(evidence: Evidence) -> int:
    """Those whose answer from the given object departs from their references as no other's does."""
    evidence = evidence.with_references
    lines, reference = evidence.lines, evidence.reference(CONFIDENCE)
    expected = np.where(lines.member, reference.inside, reference.outside)
    spread = np.where(lines.member, reference.inside_spread, reference.outside_spread)
    departure = np.maximum(np.abs(evidence[CONFIDENCE] - expected) - FAR_BEYOND * spread, 0)
    given = lines.toss == 0
    usual = max(departure[given & ~lines.member].max(), evidence[CONFIDENCE][given].std() / 4)
    return len(np.unique(lines.unit[given & lines.member & (departure > FAR_BEYOND * usual)]))
