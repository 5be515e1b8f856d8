"""A context moves whole regions up or down; a member stands out from the rows around it."""

from functools import partial

import numpy as np
from sklearn.neighbors import NearestNeighbors

from tabaudit.arrays import Array
from tabaudit.attacks import lira
from tabaudit.attacks.evidence import Attack
from tabaudit.data.geometry import Geometry, strata
from tabaudit.data.splits import Block
from tabaudit.data.table import Table

SIZES = (4, 20, 100)


def contrast_signals(table: Table, blocks: list[Block], confidence: Array) -> dict[str, Array]:
    """Confidence less that of the nearest queries of the same class, where there are references."""
    contrasts, start = np.full((len(SIZES), len(confidence)), np.nan, np.float32), 0
    for block in blocks:
        lines = slice(start, start := start + block.inside.size)
        if block.has_references:
            by_round = confidence[lines].reshape(block.inside.shape)
            near = _neighbors(table, block.pool, by_round[block.toss > 0].mean(0))
            for contrast, size in zip(contrasts, SIZES, strict=True):
                contrast[lines] = (by_round - by_round[:, near[:, :size]].mean(2)).ravel()
    return {f"contrast_{size}": contrast for size, contrast in zip(SIZES, contrasts, strict=True)}


def _neighbors(table: Table, pool: Array, usual_confidence: Array) -> Array:
    """Near in their values and in how the model treats them. One unit's rows are kept apart."""
    matrix, stratum = table.encoding.encode(table.X.iloc[pool]), strata(table.y[pool], table.task)
    parts = Geometry(matrix, table.encoding.categorical).points(matrix), usual_confidence[:, None]
    points = np.hstack(
        [*(p / np.sqrt(p.var(0).sum() + 1e-12) for p in parts), 30 * stratum[:, None]]
    )
    search = NearestNeighbors(n_neighbors=min(max(SIZES), len(pool) - 1), algorithm="brute")
    near = search.fit(points).kneighbors(return_distance=False)
    own = table.unit[pool][near] == table.unit[pool][:, None]
    return np.take_along_axis(near, own.argsort(1, kind="stable"), 1)


ATTACKS = [
    Attack(
        "neighborhood",
        "probabilities",
        partial(lira.offline, signal="contrast_20"),
        "Confidence against similar rows', and against references",
        needs_references=True,
    )
]
