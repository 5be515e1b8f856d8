"""A context moves whole regions up or down; a member stands out from the rows around it."""

from functools import partial

import numpy as np
from sklearn.neighbors import NearestNeighbors

from tabaudit.arrays import Array
from tabaudit.data.geometry import Geometry, strata
from tabaudit.data.table import Table
from tabaudit.game.evidence import Evidence
from tabaudit.game.signals import Signal, Signals
from tabaudit.threats.membership import lira
from tabaudit.threats.membership.attack import Attack
from tabaudit.threats.membership.loss import CONFIDENCE

CONTRASTS = {size: Signal(f"contrast_{size}", "probabilities") for size in (4, 20, 100)}
# Further than any two rows of one class lie apart.
BETWEEN_CLASSES = 30


def contrast_signals(evidence: Evidence) -> Signals:
    """Confidence less that of the nearest queries of the same class, where there are references."""
    lines, confidence = evidence.lines, evidence[CONFIDENCE]
    contrasts = {signal: np.full(len(lines), np.nan, np.float32) for signal in CONTRASTS.values()}
    for block, span in lines.with_references.by_block():
        by_round = confidence[span].reshape(block.inside.shape)
        near = _neighbors(lines.table, block.pool, by_round[block.toss > 0].mean(0))
        for size, signal in CONTRASTS.items():
            contrasts[signal][span] = (by_round - by_round[:, near[:, :size]].mean(2)).ravel()
    return contrasts


def _neighbors(table: Table, pool: Array, usual_confidence: Array) -> Array:
    """Near in their values and in how the model treats them. One unit's own rows come last."""
    matrix = table.encoding.encode(table.X.iloc[pool])
    values = Geometry(matrix, table.encoding.categorical).points(matrix)
    classes = BETWEEN_CLASSES * strata(table.y[pool], table.task)[:, None]
    points = np.hstack([_unit_spread(values), _unit_spread(usual_confidence[:, None]), classes])
    search = NearestNeighbors(n_neighbors=min(max(CONTRASTS), len(pool) - 1), algorithm="brute")
    near = search.fit(points).kneighbors(return_distance=False)
    own = table.unit[pool][near] == table.unit[pool][:, None]
    return np.take_along_axis(near, own.argsort(1, kind="stable"), 1)


def _unit_spread(points: Array) -> Array:
    return np.asarray(points / np.sqrt(points.var(0).sum() + 1e-12))


ATTACKS = [
    Attack(
        "neighborhood",
        "probabilities",
        partial(lira.offline, signal=CONTRASTS[20]),
        "Confidence against similar rows', and against references",
        needs_references=True,
        derive=contrast_signals,
    )
]
