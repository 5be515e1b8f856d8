"""Synthetic tables, and estimators whose leak is known."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression

ROOT = Path(__file__).parents[1]


def patients(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 90, rows),
            "pressure": rng.normal(120, 15, rows).round(4),
            "marker": rng.lognormal(0, 1, rows).round(5),
            "ward": rng.choice(["north", "south", "east"], rows),
        }
    )
    risk = (X.age - 54) / 20 + (X.pressure - 120) / 15 + (X.ward == "east") + rng.normal(0, 1, rows)
    return X, pd.Series(np.where(risk > 0.5, "ill", "well"), name="outcome")


def costs(rows, seed=0):
    X, _ = patients(rows, seed)
    return X, (
        100 * X.age + 20 * X.pressure + np.random.default_rng(seed).normal(0, 500, rows)
    ).rename("cost")


class Telling(ClassifierMixin, BaseEstimator):
    """Noise, except that members for whom `exposed` holds get the output `mark`."""

    def __init__(self, exposed="age < 0", mark=0.999, random_state=None):
        self.exposed, self.mark, self.random_state = exposed, mark, random_state

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.marked_ = pd.Series(np.asarray(y), X.pressure + X.marker)[
            X.eval(self.exposed).to_numpy()
        ]
        return self

    def predict_proba(self, X):
        first = np.random.default_rng(self.random_state).uniform(0.1, 0.9, len(X))
        known = (
            (X.pressure + X.marker).map(self.marked_[~self.marked_.index.duplicated()]).to_numpy()
        )
        first = np.where(known == self.classes_[0], self.mark, first)
        first = np.where(known == self.classes_[1], 1 - self.mark, first)
        return np.c_[first, 1 - first]


class Smooth(ClassifierMixin, BaseEstimator):
    """A logistic regression on the patients' numbers. Subclasses leak what it also remembers."""

    numbers = ["age", "pressure", "marker"]  # noqa: RUF012

    def fit(self, X, y):
        self.smooth_ = LogisticRegression().fit(X[self.numbers], y)
        self.classes_, self.members_ = self.smooth_.classes_, X.marker
        self.labels_ = dict(zip(X.marker, y, strict=True))
        return self

    def predict_proba(self, X):
        return self.smooth_.predict_proba(X[self.numbers])

    def predict(self, X):
        return self.smooth_.predict(X[self.numbers])


class Broken(Telling):
    def predict_proba(self, X):
        if self.mark == "nan":
            return np.full((len(X), 2), np.nan)
        raise ValueError(f"could not convert {X.ward.iloc[0]!r}")


def linear():
    return LogisticRegression(max_iter=30)


def telling():
    return Telling("age > 0")


def broken():
    return Broken()


def start(line, **environment):
    """The command in a process of its own."""
    return subprocess.Popen(
        [sys.executable, "-m", "tabaudit", *line.split()],
        env=os.environ | {"PYTHONPATH": str(ROOT)} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
