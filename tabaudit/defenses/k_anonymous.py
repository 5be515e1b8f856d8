"""The default defense: the rows give way to made-up ones, each from at least k people."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import JsonValue
from sklearn.dummy import DummyClassifier, DummyRegressor

from tabaudit.arrays import Array, ColumnName, Rows, Task
from tabaudit.data.columns import find_column
from tabaudit.data.copies import telling_rows
from tabaudit.data.encoding import Encoding
from tabaudit.data.people import person_codes
from tabaudit.defenses import candidates, grouped_rows, taught_rows
from tabaudit.defenses.base import Defense, one_row_each, require
from tabaudit.defenses.description import Ladder, Option, Settings, Situation
from tabaudit.defenses.exposure import exposure
from tabaudit.defenses.precision import chance_hits, like_source
from tabaudit.defenses.sources import Sources
from tabaudit.estimators import Estimator
from tabaudit.models import nesting
from tabaudit.models.capture import Request, observe

Ranker = Callable[[Estimator, pd.DataFrame, Array], Array]
"""(estimator, X, y) to a risk for each row."""

# A context has this many rows, or this share of a large table.
USUAL_ROWS, SHARE_OF_ROWS = 1000, 0.25
# A small table is taught with more rows than it has people, but there is no gain beyond this.
MOST_TAUGHT_ROWS_PER_PERSON = 4
# The k of redrawn rows, unless one is given.
REDRAW_K = 5


class KAnonymousContext(Defense):
    """Fits `estimator` on made-up rows. The rows that they replace are not kept.

    There are three ways to make rows. With no settings, or with `teach`, blurred inputs are
    labelled by a small teacher. With `redraw`, rows are drawn from the spread of groups of like
    people. With `k` alone, each group of k people gives one centroid.

    Parameters
    ----------
    estimator : the model to protect.
    k : the fewest people behind any value that is written. By default 10, or 5 with `redraw`.
    share : this share of the people is replaced, the most exposed first. The rest stay as they are.
    redraw : the size of the groups to draw from. The noise grows with it.
    columns : only this many of the most telling columns vary. The others hold one typical value.
    max_rows : 1,000 rows are made, or a quarter of a large table, but no more than this.
    ranker : replaces the ranking by exposure that `share` uses.
    random_state : leave it None for a context that others will see; a known seed can be replayed.
    teach : the share of the people, drawn at random, that the teacher sees. Less is safer.
    lessons : how often `estimator` is fitted on the way, to correct taught rows for its errors.
    keep : columns that vary whatever `columns` says.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> model = KAnonymousContext(RandomForestClassifier(20, random_state=0), random_state=0)
    >>> model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.85
    True
    """

    name = "k-anonymous"
    changes_rows = True
    options = (
        Option("k", "whole", "the fewest people behind a made-up value", lowest=2),
        Option("share", "number", "the most exposed share to replace", lowest=0, highest=1),
        Option("teach", "number", "the share of people that the teacher sees", lowest=0, highest=1),
        Option("lessons", "whole", "how often taught rows are corrected for the model", lowest=0),
        Option("redraw", "whole", "draw rows from groups of this size", lowest=1),
        Option("columns", "whole", "how many columns vary", lowest=1),
        Option("keep", "columns", "a column that must vary"),
    )
    usual_grid: ClassVar = {"k": (5, 20), "share": (0.5, 1.0)}

    def __init__(
        self,
        estimator: Estimator,
        k: int | None = None,
        share: float = 1.0,
        redraw: int | None = None,
        columns: int | None = None,
        max_rows: int = 2000,
        ranker: Ranker | None = None,
        random_state: int | None = None,
        teach: float | None = None,
        lessons: int = 0,
        keep: Sequence[ColumnName] | None = None,
    ) -> None:
        self.estimator = estimator
        self.k = k
        self.share = share
        self.redraw = redraw
        self.columns = columns
        self.max_rows = max_rows
        self.ranker = ranker
        self.random_state = random_state
        self.teach = teach
        self.lessons = lessons
        self.keep = keep

    @classmethod
    def around(cls, estimator: Estimator, settings: Settings) -> Self:
        defense = super().around(estimator, settings)
        defense._check_settings()
        return defense

    @classmethod
    def sweep_points(cls, values: Mapping[str, Sequence[JsonValue]]) -> list[Settings]:
        points = super().sweep_points(values)
        return points if values else [*points, *candidates.SWEEP_POINTS]

    @classmethod
    def ladders(cls, situation: Situation, fixed: Settings) -> list[Ladder]:
        return candidates.ladders(situation, fixed)

    def explain(self) -> str:
        which = "The rows" if self.share == 1 else f"The most exposed {self.share:.0%} of the rows"
        if self._is_taught:
            how = "made-up ones, labelled by a small model that saw a random part of the people"
        elif self.redraw:
            how = f"made-up ones, drawn from groups of about {max(self._k, self.redraw)} people"
        else:
            how = "the means of groups of like people"
        return f"{which} were replaced by {how}; at least {self._k} people stand behind each value."

    def crowd(self) -> int:
        return self._k

    def replaces_every_row(self) -> bool:
        return self.share == 1

    def achieved(self) -> Settings:
        return {
            "k_achieved": self.k_achieved_,
            "rows_left_as_they_were": self.rows_unchanged_,
            "rows_written": len(self.context_[1]),
        }

    @property
    def _is_taught(self) -> bool:
        return self.teach is not None or (self.k is None and self.redraw is None)

    @property
    def _k(self) -> int:
        if self.k is not None:
            return self.k
        return candidates.USUAL_K if self._is_taught else REDRAW_K

    def release(
        self, X: pd.DataFrame, y: Array, groups: Array | None
    ) -> tuple[pd.DataFrame, Array]:
        self._check_settings()
        rng = np.random.default_rng(self.random_state)
        person = person_codes(X, y) if groups is None else pd.factorize(groups)[0]
        # One person's many rows must not pass for k people.
        everyone = one_row_each(person, rng)
        require(
            len(everyone) >= self._k,
            f"k = {self._k} needs as many people, but n_samples = {len(everyone)}.",
        )
        replaced = self._most_exposed(X, y, person, everyone, rng)
        kept = ~np.isin(person, person[replaced])
        # The most exposed people are the least typical, so they would make a poor teacher.
        used = everyone if self._is_taught else replaced
        encoding = Encoding.of(X)
        matrix = encoding.encode(X)
        sources = Sources.of(matrix[used], encoding.categorical, y[used], self.task, self._k, rng)
        rows, labels = self._made_up(sources, X, encoding, len(replaced), rng)
        if self.task == "regression":
            labels = like_source(labels, sources.y, self._k, rng)
        made, real = Rows(encoding.decode(rows), labels), Rows(X, y).take(np.flatnonzero(~kept))
        numbers = _numbers(rows, labels, encoding, self.task)
        real_numbers = _numbers(matrix[~kept], y[~kept], encoding, self.task)
        fresh = ~chance_hits(numbers, real_numbers, person[~kept], self._k)
        fresh &= ~telling_rows(made, real, person[~kept])
        require(
            bool(fresh.any()),
            "Every made-up row equals a real one: the table has too few distinct values.",
        )
        self.rows_unchanged_ = int(kept.sum())
        order = rng.permutation(fresh.sum() + kept.sum())
        frame = encoding.decode(np.vstack([rows[fresh], matrix[kept]])[order])
        return frame, np.concatenate([labels[fresh], y[kept]])[order]

    def _check_settings(self) -> None:
        require(isinstance(self._k, Integral) and self._k >= 2, "k must be a whole number from 2.")
        require(0 < self.share <= 1, "The share must be above 0 and at most 1.")
        require(self.teach is None or 0 < self.teach <= 1, "teach must be above 0 and at most 1.")
        require(self.columns is None or self.columns >= 1, "At least one column must be kept.")
        require(
            self.teach is None or self.redraw is None,
            "teach and redraw are two ways to make rows. Give one of them.",
        )
        require(self._is_taught or not self.lessons, "Only taught rows take lessons. Give teach.")

    def _most_exposed(
        self, X: pd.DataFrame, y: Array, person: Array, everyone: Array, rng: np.random.Generator
    ) -> Array:
        """Those of the rows `everyone` whose people are to be replaced, in the same order."""
        if self.share == 1:
            return everyone
        if self.ranker is None:
            risk = exposure(X, y, self.task, rng)
        else:
            risk = self.ranker(self.estimator, X, y)
        worst_of_person = pd.Series(risk).groupby(person).transform("max").to_numpy()
        count = max(self._k, round(self.share * len(everyone)))
        return np.asarray(everyone[np.sort(np.argsort(-worst_of_person[everyone])[:count])])

    def _made_up(
        self,
        sources: Sources,
        X: pd.DataFrame,
        encoding: Encoding,
        replaced: int,
        rng: np.random.Generator,
    ) -> tuple[Array, Array]:
        people = len(sources.y)
        require(
            self.task == "regression" or np.bincount(sources.stratum).max() >= self._k,
            f"No class has k = {self._k} people (n_samples = {people}). Lower k, or merge classes.",
        )
        names = [self.keep] if isinstance(self.keep, str) else self.keep or ()
        kept_columns = X.columns.get_indexer([find_column(X, name) for name in names])
        count = min(max(USUAL_ROWS, int(SHARE_OF_ROWS * people)), self.max_rows)
        if self._is_taught:
            most = MOST_TAUGHT_ROWS_PER_PERSON * people if self.share == 1 else replaced
            return self._taught(sources, encoding, kept_columns, min(count, most), rng)
        return self._grouped(sources, kept_columns, min(count, people), rng)

    def _taught(
        self,
        sources: Sources,
        encoding: Encoding,
        keep: Array,
        count: int,
        rng: np.random.Generator,
    ) -> tuple[Array, Array]:
        share, columns = self.teach, self.columns
        if share is None:
            columns = columns or candidates.EVERY_COLUMN_UP_TO
            share = candidates.safe_teaching_share(sources, columns)
        teachers = taught_rows.teaching_people(sources, share, rng)
        varying = _varying(sources, columns, keep, teachers)
        student = partial(self._student, encoding, partial(sources.widened, columns=varying))
        # The search puts a dummy here to attack the rows alone. It has nothing to learn.
        learns = not isinstance(self.estimator, DummyClassifier | DummyRegressor)
        lessons = self.lessons if learns else 0
        rows, labels = taught_rows.taught(
            sources.only(varying), teachers, share, count, lessons, student, rng
        )
        self.k_achieved_ = self._k
        return sources.widened(rows, varying), labels

    def _grouped(
        self, sources: Sources, keep: Array, count: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        varying = _varying(sources, self.columns, keep, np.arange(len(sources.y)))
        narrow, size = sources.only(varying), max(self._k, self.redraw or 0)
        groups = grouped_rows.groups_of(narrow, size, rng)
        self.k_achieved_ = min(len(group) for group in groups)
        if self.redraw:
            rows, labels = grouped_rows.redrawn(narrow, groups, size, count, rng)
        else:
            rows, labels = grouped_rows.centroids(narrow, groups, rng)
        return sources.widened(rows, varying), labels

    def _student(
        self,
        encoding: Encoding,
        widened: Callable[[Array], Array],
        rows: Array,
        labels: Array,
        asked: Array,
    ) -> Array:
        fitted = nesting.fit(self.estimator, encoding.decode(widened(rows)), labels)
        seen = observe(fitted, encoding.decode(widened(asked)), Request())
        return seen.outputs(np.unique(labels) if self.task == "classification" else None)


def _numbers(matrix: Array, y: Array, encoding: Encoding, task: Task) -> Array:
    numbers = matrix[:, ~encoding.categorical]
    return np.column_stack([numbers, y]) if task == "regression" else numbers


def _varying(sources: Sources, count: int | None, keep: Array, rows: Array) -> Array:
    every = np.arange(len(sources.categorical))
    if count is None or count >= len(every):
        return every
    return np.union1d(sources.telling_columns(count, rows), keep)
