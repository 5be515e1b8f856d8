"""Checks of the audit itself."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from tabaudit.arrays import Array
from tabaudit.data.sameness import row_hashes
from tabaudit.estimators import TableLike
from tabaudit.execution.runner import Runner
from tabaudit.game.evidence import Evidence
from tabaudit.game.lines import Lines
from tabaudit.game.play import Game, Played
from tabaudit.game.subject import Subject
from tabaudit.results.membership import Control
from tabaudit.stats.roc import Roc
from tabaudit.threats.membership.learned import cross_fit, plain_features
from tabaudit.threats.membership.loss import CONFIDENCE, Outputs
from tabaudit.threats.membership.scoring import Scores

# Strict, so that a sound audit is rarely doubted.
NO_MEMBERS_ALPHA, SHIFT_ALPHA = 0.001, 0.01
# Large files always differ a little; this much can't change a verdict.
HARMLESS_SHIFT = 0.505
LEAST_PLANTED_AUC = 0.6
MOST_LINES = 10_000


def no_members(evidence: Evidence) -> Control:
    """Non-members, split at random into two sides, must look alike to the learned attack."""
    lines = evidence.lines
    rng, units = np.random.default_rng([lines.seed, 2]), lines.table.unit.max() + 1
    side = (rng.permutation(units) % 2 == 0)[lines.unit]
    used = lines.scored & ~lines.member
    used &= (rng.random(units) < MOST_LINES / used.sum())[lines.unit]
    score = cross_fit(lines, plain_features(evidence), side, used, used)
    roc = Roc(score[used], side[used], lines.unit[used])
    strict = roc.auc(NO_MEMBERS_ALPHA)
    meaning = "With no member on either side, the attack must sit at chance."
    return _control(roc, strict.low <= 0.5 <= strict.high, meaning)


def planted_leak(played: Played) -> Control:
    """A model that remembers its rows, on the same contexts, must be caught."""
    is_classifier = played.game.table.task == "classification"
    leaky = Subject.of(_LookupClassifier() if is_classifier else _LookupRegressor())
    game = Game(leaky, played.game.table, played.game.size, played.game.seed, [Outputs])
    block = played.evidence.lines.blocks[0].target_only()
    evidence = game.play([block], Runner(), "Controls").evidence
    scores = Scores.of(evidence.lines, {"planted": evidence[CONFIDENCE]})
    roc = scores.roc(scores.by_attack["planted"])
    meaning = "A model that remembers its rows must be caught."
    return _control(roc, roc.auc().low > LEAST_PLANTED_AUC, meaning)


def same_population(lines: Lines) -> Control:
    """Without any model, members and holdout rows must look alike."""
    table, used = lines.table, lines.toss == 0
    labels = np.unique(table.y, return_inverse=True)[1]
    values = np.c_[table.encoding.encode_filled(table.X), labels]
    score = cross_fit(lines, [column[lines.row] for column in values.T], lines.member, used, used)
    roc = Roc(score[used], lines.member[used], lines.unit[used])
    meaning = "The holdout must come from the same population as the data."
    return _control(roc, roc.auc(SHIFT_ALPHA).low <= HARMLESS_SHIFT, meaning)


def _control(roc: Roc, held: bool, meaning: str) -> Control:
    auc = roc.auc()
    return Control(auc=auc.value, auc_interval=auc.interval, held=held, meaning=meaning)


class _Lookup(BaseEstimator):
    def fit(self, X: TableLike, y: Array) -> Self:
        self.classes_ = np.unique(y)
        self.rows_ = pd.Series(y).groupby(_hashes(X)).first()
        return self

    def _recall(self, X: TableLike) -> pd.Series:
        return self.rows_.reindex(_hashes(X))


class _LookupClassifier(ClassifierMixin, _Lookup):
    def predict_proba(self, X: TableLike) -> Array:
        recalled = self._recall(X).to_numpy(object)[:, None] == self.classes_.astype(object)
        # The small share for every class answers the rows that it does not know.
        votes = recalled + 0.01
        return np.asarray(votes / votes.sum(1, keepdims=True))


class _LookupRegressor(RegressorMixin, _Lookup):
    def predict(self, X: TableLike) -> Array:
        return np.asarray(self._recall(X).fillna(self.rows_.mean()))


def _hashes(X: TableLike) -> Array:
    frame = pd.DataFrame(X)
    return row_hashes(frame, np.zeros(len(frame)))
