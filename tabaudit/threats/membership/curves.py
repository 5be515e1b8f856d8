"""The points behind a report's plots."""

import numpy as np

from tabaudit.arrays import Array
from tabaudit.game.evidence import Evidence
from tabaudit.results.membership import Curve, Histograms
from tabaudit.stats.roc import Roc
from tabaudit.threats.membership.standings import Standings

FALSE_ALARM_RATES = np.unique(np.append(np.geomspace(1e-3, 1, 31), np.linspace(0.1, 0.9, 9)))
MOST_LINES_FOR_HEADS, BINS = 20_000, 20


def by_head(evidence: Evidence) -> dict[str, tuple[float, ...]]:
    """The one-sided AUC of each head's peak weight, by layer."""
    lines = evidence.lines
    sample = np.random.default_rng(0).permutation(lines.scored_numbers)[:MOST_LINES_FOR_HEADS]
    heads: dict[str, tuple[float, ...]] = {}
    for signal, peaks in evidence.signals.items():
        if signal.layer is not None and signal.head is not None:
            area = Roc(peaks[sample], lines.member[sample]).area
            heads[signal.layer] = (*heads.get(signal.layer, ()), area)
    return heads


def by_level(standings: Standings) -> dict[str, Curve]:
    """The strongest attack at each level, and AMIA alone."""
    scores = standings.scores
    drawn: dict[str, Array] = {
        level: scores.pooled(scores.choose(standings.open_to(level)))
        for level in standings.strongest
    }
    if "amia" in scores.by_attack:
        drawn["amia"] = scores.by_attack["amia"]
    return {name: _curve(scores.roc(score)) for name, score in drawn.items()}


def _curve(roc: Roc) -> Curve:
    rates = FALSE_ALARM_RATES[FALSE_ALARM_RATES * roc.units(~roc.member) >= 1]
    return Curve(fpr=rates.tolist(), tpr=roc.found_at(rates).tolist())


def histograms(risk: Array, member: Array, risk_of_rows: Array) -> Histograms:
    return Histograms(
        members=_shares(risk[member]),
        non_members=_shares(risk[~member]),
        rows=_shares(risk_of_rows),
    )


def _shares(values: Array) -> tuple[float, ...]:
    return tuple(np.histogram(values, BINS, (0, 1))[0] / len(values))
