"""Checks of the audit itself."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from tabaudit.arrays import Array, Json
from tabaudit.attacks.evidence import Evidence
from tabaudit.attacks.learned import cross_fit, plain_features
from tabaudit.data.sameness import row_hashes
from tabaudit.stats.roc import Roc
from tabaudit.workflows.game import play
from tabaudit.workflows.rounds import Subject
from tabaudit.workflows.runner import Runner
from tabaudit.workflows.scoring import oriented

# Strict, so that a sound audit is rarely doubted.
ALPHA = 0.001
SHIFT_ALPHA, SHIFT_MARGIN = 0.01, 0.505
MOST_LINES = 10_000


def _control(roc: Roc, alpha: float, holds: Any, meaning: str) -> Json:
    auc = roc.auc(alpha)
    return {
        "auc": auc.value,
        "auc_interval": roc.auc().interval,
        "held": bool(holds(auc)),
        "meaning": meaning,
    }


def no_members(evidence: Evidence, access: str) -> Json:
    """Non-members, split at random into two sides, must look alike to the learned attack."""
    rng = np.random.default_rng([evidence.seed, 2])
    units = evidence.table.unit.max() + 1
    side = (rng.permutation(units) % 2 == 0)[evidence.unit]
    lines = evidence.scored & ~evidence.member
    lines &= (rng.random(units) < MOST_LINES / lines.sum())[evidence.unit]
    score = cross_fit(evidence, plain_features(evidence, access), side, lines, lines)
    roc = Roc(score[lines], side[lines], evidence.unit[lines])
    return _control(
        roc,
        ALPHA,
        lambda auc: auc.low <= 0.5 <= auc.high,
        "With no member on either side, the attack must sit at chance.",
    )


def planted_leak(evidence: Evidence, size: int) -> Json:
    """A model that remembers its rows, on the same contexts, must be caught."""
    table, block = evidence.table, evidence.blocks[0].target_only()
    leaky = Subject(
        _LookupClassifier() if table.task == "classification" else _LookupRegressor(), key="planted"
    )
    planted = play(
        leaky,
        table,
        [block],
        size,
        evidence.seed,
        Runner(quiet=True),
        score_references=False,
        label="Controls",
    ).evidence
    lines = oriented(planted, {"planted": planted.signal("confidence")})
    return _control(
        lines.roc(lines.scores["planted"]),
        0.05,
        lambda auc: auc.low > 0.6,
        "A model that remembers its rows must be caught.",
    )


def same_population(evidence: Evidence) -> Json:
    """Without any model, members and holdout rows must look alike."""
    table, lines = evidence.table, evidence.toss == 0
    values = np.c_[
        table.encoding.encode_filled(table.X), np.unique(table.y, return_inverse=True)[1]
    ]
    features = [column[evidence.row] for column in values.T]
    score = cross_fit(evidence, features, evidence.member, lines, lines)
    roc = Roc(score[lines], evidence.member[lines], evidence.unit[lines])
    return _control(
        roc,
        SHIFT_ALPHA,
        lambda auc: auc.low <= SHIFT_MARGIN,
        "The holdout must come from the same population as the data.",
    )


class _Lookup(BaseEstimator):
    def fit(self, X: Any, y: Array) -> Self:
        self.classes_ = np.unique(y)
        self.rows_ = pd.Series(y).groupby(_hashes(X)).first()
        return self

    def _recall(self, X: Any) -> pd.Series:
        return self.rows_.reindex(_hashes(X))


class _LookupClassifier(ClassifierMixin, _Lookup):
    def predict_proba(self, X: Any) -> Array:
        votes = (self._recall(X).to_numpy(object)[:, None] == self.classes_.astype(object)) + 0.01
        return np.asarray(votes / votes.sum(1, keepdims=True))


class _LookupRegressor(RegressorMixin, _Lookup):
    def predict(self, X: Any) -> Array:
        return np.asarray(self._recall(X).fillna(self.rows_.mean()))


def _hashes(X: Any) -> Array:
    return row_hashes(pd.DataFrame(X), np.zeros(len(X)))
