"""From the evidence of a game to `exposure` and `why` for every row."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

from tabaudit.arrays import Array
from tabaudit.data.table import Table
from tabaudit.game.evidence import Evidence
from tabaudit.game.signals import Signal
from tabaudit.results.exposure import PERSON, ExposureResult, least_to_stand_out
from tabaudit.results.figures import Estimate
from tabaudit.threats.exposure import summary
from tabaudit.threats.exposure.causes import find_causes, in_words
from tabaudit.threats.exposure.pairs import Pairs
from tabaudit.threats.exposure.separation import (
    THRESHOLD,
    from_one_pair,
    from_references,
)
from tabaudit.threats.exposure.traits import Traits
from tabaudit.threats.membership.loss import CONFIDENCE

# Another signal takes the place of the confidence only if it finds this many times as many rows.
CLEARLY_BETTER = 1.5


@dataclass(frozen=True)
class Exposure:
    """Its arrays have a line for each row of the table."""

    result: ExposureResult
    chance: Array
    why: Array
    traits: Traits
    rests_on_confidence: bool
    """Rather than on another output, or on too few references."""


def find_exposure(evidence: Evidence, found_by_attacks: Estimate | None) -> Exposure | None:
    """None for a holdout without references, where no row was seen on both sides.

    `found_by_attacks` is the audit's own rate at `probabilities`. Exposure never falls surely
    below it, whatever the model leaks through.
    """
    evidence, lines = evidence.up_to("probabilities"), evidence.lines
    has_references, table = lines.blocks[0].has_references, lines.table
    if lines.one_target and not has_references:
        return None
    traits, targets = Traits.of(table), Pairs.of_targets(evidence, CONFIDENCE)
    outside, rests_on_confidence = targets.outside[0].copy(), False
    if has_references:
        confidence = Pairs.of_references(evidence, CONFIDENCE)
        measured = _most_telling(evidence, confidence)
        separation = from_references(traits, table.unit, targets, measured, confidence)
        outside[confidence.rows] = confidence.outside.mean(0)
        rests_on_confidence = measured is confidence
    else:
        separation = from_one_pair(traits, table.unit, targets)
    members = np.flatnonzero(~table.held_out)
    if found_by_attacks:
        separation = separation.raised_to(found_by_attacks.low, members)
    chance = separation.chance
    stands_out = (chance >= least_to_stand_out(chance[members].mean())) & ~table.held_out
    causes = find_causes(table, traits, outside, stands_out)
    result = ExposureResult(
        basis="references" if has_references else "one_pair",
        mean=chance[members].mean(),
        bands=summary.bands(chance[members]),
        drivers=summary.drivers(table, traits, chance, members),
        causes=summary.cause_shares(table, causes, stands_out),
    )
    why = in_words(causes, list(map(str, table.X)))
    return Exposure(result, chance, why, traits, rests_on_confidence)


def exposure_columns(table: Table, exposure: Exposure | None) -> pd.DataFrame:
    """A line for each input row, which is empty if the row was never a member."""
    columns = pd.DataFrame({"exposure": np.full(len(table), np.nan), "why": None})
    if exposure:
        columns = pd.DataFrame({"exposure": exposure.chance, "why": exposure.why})
    members = ~table.held_out
    if table.person is not None:
        # Numbered by first appearance, so that the number says nothing of the name.
        columns.loc[members, PERSON] = pd.factorize(table.person[members])[0]
        columns[PERSON] = columns[PERSON].astype("Int64")
    return columns[members].set_axis(table.position[members]).reindex(range(len(table.ids)))


def _most_telling(evidence: Evidence, confidence: Pairs) -> Pairs:
    """A model may hide in its probabilities what it shows in another output."""
    best, most = confidence, CLEARLY_BETTER * _share_found(confidence)
    for signal in filter(_is_a_candidate, evidence.signals):
        pairs = Pairs.of_references(evidence, signal)
        for candidate in (pairs, pairs.turned()):
            # A signal with gaps gives NaN, and never wins.
            if _share_found(candidate) > most:
                best, most = candidate, _share_found(candidate)
    return best


def _is_a_candidate(signal: Signal) -> bool:
    return signal.access == "probabilities" and not signal.is_detail


def _share_found(pairs: Pairs) -> float:
    return float(ndtr(pairs.separation - THRESHOLD).mean())
