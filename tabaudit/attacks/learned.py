"""Classifiers over every signal that an access level shows, each scoring rows it never saw."""

from functools import partial

import numpy as np

from tabaudit.arrays import Array
from tabaudit.attacks import lira, rmia
from tabaudit.attacks.evidence import ROWS_VERBATIM, Attack, Evidence, NotApplicable, folds
from tabaudit.attacks.learning import MOST_LINES, at_most, learn
from tabaudit.stats.verdict import LEVELS

LINES_AT_ONCE = 100_000


def plain_features(evidence: Evidence, access: str) -> list[Array]:
    """The signals that every line has."""
    signals = [values for values in evidence.visible(access).values() if not np.isnan(values).any()]
    return [*signals, evidence.stratum]


def calibrated_features(evidence: Evidence, access: str) -> list[Array]:
    features = [*evidence.visible(access).values(), evidence.stratum]
    for name in evidence.visible(access):
        # Names with a slash are details of one head or class: too many to calibrate.
        if "/" not in name:
            reference = evidence.reference(name)
            middle = (reference.inside + reference.outside) / 2
            spread = np.hypot(reference.inside_spread, reference.outside_spread)
            features.append((evidence.signal(name) - middle) / spread)
            features.append(np.arcsinh(lira.online(evidence, name)))
    reference = evidence.reference("confidence")
    influence = (reference.inside - reference.outside) / reference.outside_spread
    return [*features, influence, rmia.log_ratio(evidence)]


def cross_fit(
    evidence: Evidence, features: list[Array], label: Array, teach: Array, ask: Array
) -> Array:
    rng, scores = np.random.default_rng(evidence.seed), np.full(len(label), np.nan)

    def gather(lines: Array) -> Array:
        return np.stack([feature[lines] for feature in features], axis=1, dtype=np.float32)

    for known, fold in folds(evidence.fold):
        lines = at_most(known & teach, MOST_LINES, rng)
        predict, asked = (
            learn(gather(lines), label[lines], evidence.unit[lines]),
            np.flatnonzero(fold & ask),
        )
        for start in range(0, len(asked), LINES_AT_ONCE):
            part = asked[start : start + LINES_AT_ONCE]
            scores[part] = predict(gather(part))
    return scores


def _require_more_than_verbatim(evidence: Evidence, access: str) -> None:
    if access == "context":
        evidence.signal("distance", ROWS_VERBATIM)
    if access not in evidence.signals:
        raise NotApplicable("the model gives no such signal")


def learned(access: str, evidence: Evidence) -> Array:
    _require_more_than_verbatim(evidence, access)
    teach = evidence.scored | (not evidence.one_target)
    return cross_fit(
        evidence, plain_features(evidence, access), evidence.member, teach, evidence.scored
    )


def calibrated(access: str, evidence: Evidence) -> Array:
    _require_more_than_verbatim(evidence, access)
    features, every = calibrated_features(evidence, access), np.ones_like(evidence.member)
    return cross_fit(evidence, features, evidence.member, every, evidence.scored)


ATTACKS = [
    Attack(
        f"{score.__name__}_{access}",
        access,
        partial(score, access),
        description,
        score is calibrated,
    )
    for access in LEVELS
    for score, description in (
        (learned, "A classifier over all signals at this level"),
        (calibrated, "The same, with each row's results in reference contexts"),
    )
]
