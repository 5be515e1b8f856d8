"""Whoever holds the context looks the row up."""

from operator import itemgetter

import numpy as np
import pandas as pd

from tabaudit.arrays import Array, Rows
from tabaudit.data.encoding import Encoding
from tabaudit.data.sameness import value_hashes
from tabaudit.game.signals import NotApplicable, Scene, Sensor, Signal, Signals
from tabaudit.threats.membership.attack import Attack
from tabaudit.threats.membership.released_rows import NO_ROWS

VERBATIM = Signal("verbatim", "context")


def found_verbatim(queries: Rows, context: Rows) -> Array:
    """2 if a context row has the same values and label, 1 if only the same values, else 0."""
    both, count = pd.concat([queries.X, context.X]), len(queries.y)
    values = value_hashes(Encoding.of(both).encode(both))
    labels = pd.factorize(np.concatenate([queries.y, context.y]))[0].astype(np.uint64)
    found = [np.isin(hashes[:count], hashes[count:]) for hashes in (values, values + labels)]
    return np.asarray(np.sum(found, axis=0, dtype=float))


class LookUp(Sensor):
    access = "context"

    def read(self, scene: Scene) -> Signals:
        has_context = self.briefing.in_context or self.briefing.rows_differ
        if scene.holding is None or not has_context:
            raise NotApplicable(NO_ROWS)
        queries = Rows(scene.holding.queries, scene.queries.y)
        return {VERBATIM: found_verbatim(queries, scene.holding.rows)}


ATTACKS = [
    Attack("verbatim", "context", itemgetter(VERBATIM), "The row is there as it was", (LookUp,))
]
