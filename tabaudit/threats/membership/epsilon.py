"""The least epsilon that the game's results allow."""

import numpy as np
import pandas as pd

from tabaudit.arrays import Array
from tabaudit.game.evidence import Evidence
from tabaudit.game.lines import Lines
from tabaudit.results.membership import EpsilonBound
from tabaudit.stats.epsilon import RELATION, epsilon_lower_bound
from tabaudit.threats.membership.learned import calibrated_features, plain_features

CONFIDENCE = 0.95


def epsilon_bound(evidence: Evidence, delta: float) -> EpsilonBound:
    if evidence.lines.blocks[0].has_references:
        evidence = evidence.with_references
        features = calibrated_features(evidence)
    else:
        features = plain_features(evidence)
    inside, outside = _pairs(evidence.lines).T
    gaps = [feature[inside] - feature[outside] for feature in features]
    differences = np.nan_to_num(np.stack(gaps, axis=1, dtype=float))
    rng = np.random.default_rng(evidence.lines.seed)
    return EpsilonBound(
        lower_bound=epsilon_lower_bound(differences, rng, delta, round(1 - CONFIDENCE, 9)),
        confidence=CONFIDENCE,
        delta=delta,
        pairs=len(inside),
        relation=RELATION,
    )


def _pairs(lines: Lines) -> Array:
    """The member's and the non-member's line of each pair, from each block's first round.

    No unit occurs twice.
    """
    pairs, seen = [], np.zeros(0, int)
    for block, span in lines.by_block():
        numbers = span.start + np.arange(len(block.pool))
        first = pd.DataFrame({"line": numbers, "pair": block.pair, "inside": block.inside[0]})
        first = first[~np.isin(lines.unit[numbers], seen)]
        sides = first.groupby(["pair", "inside"])["line"].first().unstack()
        pairs.append(sides.reindex(columns=[True, False]).dropna().to_numpy(int))
        seen = np.append(seen, lines.unit[first["line"]])
    return np.vstack(pairs)
