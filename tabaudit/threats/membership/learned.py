"""Classifiers over every signal that an access level shows, each scoring rows it never saw."""

from collections.abc import Sequence

import numpy as np

from tabaudit.access import Access
from tabaudit.arrays import Array
from tabaudit.game.evidence import Evidence
from tabaudit.game.lines import Lines, folds
from tabaudit.game.signals import Sensor
from tabaudit.threats.membership import lira, rmia
from tabaudit.threats.membership.attack import Attack
from tabaudit.threats.membership.learning import MOST_LINES, at_most, learn
from tabaudit.threats.membership.loss import CONFIDENCE
from tabaudit.threats.membership.released_rows import Comparison

LINES_AT_ONCE = 100_000


def plain_features(evidence: Evidence) -> list[Array]:
    """The signals that every line has."""
    complete = [values for values in evidence.signals.values() if not np.isnan(values).any()]
    return [*complete, evidence.lines.stratum]


def calibrated_features(evidence: Evidence) -> list[Array]:
    """Every signal, and how it stands against the row's references."""
    features = [*evidence.signals.values(), evidence.lines.stratum]
    for signal, values in evidence.signals.items():
        # Those of single heads and classes are too many to calibrate.
        if not signal.is_detail:
            reference = evidence.reference(signal)
            middle = (reference.inside + reference.outside) / 2
            spread = np.hypot(reference.inside_spread, reference.outside_spread)
            features.append((values - middle) / spread)
            features.append(np.arcsinh(lira.online(evidence, signal)))
    if CONFIDENCE in evidence.signals:
        reference = evidence.reference(CONFIDENCE)
        influence = (reference.inside - reference.outside) / reference.outside_spread
        features += [influence, rmia.log_ratio(evidence)]
    return features


def cross_fit(
    lines: Lines, features: Sequence[Array], label: Array, teach: Array, ask: Array
) -> Array:
    """Scores for the lines in `ask`, learned from the lines in `teach` of other folds."""
    rng, scores = np.random.default_rng(lines.seed), np.full(len(label), np.nan)

    def gather(numbers: Array) -> Array:
        return np.stack([feature[numbers] for feature in features], axis=1, dtype=np.float32)

    for known, fold in folds(lines.fold):
        taught = at_most(known & teach, MOST_LINES, rng)
        predict = learn(gather(taught), label[taught], lines.unit[taught])
        asked = np.flatnonzero(fold & ask)
        for start in range(0, len(asked), LINES_AT_ONCE):
            part = asked[start : start + LINES_AT_ONCE]
            scores[part] = predict(gather(part))
    return scores


def learned(evidence: Evidence) -> Array:
    lines = evidence.lines
    # References may differ from a given target in ways that only calibration takes out.
    teach = lines.scored if lines.one_target else np.ones(len(lines), dtype=bool)
    return cross_fit(lines, plain_features(evidence), lines.member, teach, lines.scored)


def calibrated(evidence: Evidence) -> Array:
    lines, every = evidence.lines, np.ones(len(evidence.lines), dtype=bool)
    return cross_fit(lines, calibrated_features(evidence), lines.member, every, lines.scored)


def learned_attack(access: Access, sensors: tuple[type[Sensor], ...] = ()) -> Attack:
    description = "A classifier over all signals at this level"
    return Attack(
        f"learned_{access}",
        access,
        learned,
        description,
        sensors,
        learns_on_members=True,
        is_costly=True,
    )


def calibrated_attack(access: Access, sensors: tuple[type[Sensor], ...] = ()) -> Attack:
    description = "The same, with each row's results in reference contexts"
    return Attack(
        f"calibrated_{access}",
        access,
        calibrated,
        description,
        sensors,
        needs_references=True,
        is_costly=True,
    )


ATTACKS = [
    calibrated_attack("labels"),
    learned_attack("probabilities"),
    calibrated_attack("probabilities"),
    learned_attack("neighbors"),
    calibrated_attack("neighbors"),
    learned_attack("attention"),
    calibrated_attack("attention"),
    learned_attack("context", (Comparison,)),
    calibrated_attack("context", (Comparison,)),
]
