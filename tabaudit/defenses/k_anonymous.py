"""The default defense: the rows give way to made-up ones, each from at least k people."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import JsonValue
from sklearn.dummy import DummyClassifier, DummyRegressor

from tabaudit.arrays import Array, ColumnName
from tabaudit.data.columns import find_column
from tabaudit.data.encoding import Encoding
from tabaudit.data.people import person_codes
from tabaudit.defenses import candidates, grouped_rows, taught_rows
from tabaudit.defenses.base import Defense, require
from tabaudit.defenses.description import Ladder, Option, Settings, Situation
from tabaudit.defenses.exposure import exposure
from tabaudit.defenses.sources import Real, Sources
from tabaudit.defenses.taught_rows import Material
from tabaudit.estimators import Estimator
from tabaudit.models import nesting
from tabaudit.models.capture import Request, observe

Ranker = Callable[[Estimator, pd.DataFrame, Array], Array]
"""(estimator, X, y) to a risk for each row."""

# A large table's context has this share of its rows.
SHARE_OF_ROWS = 0.25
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
        Option("max_rows", "whole", "the most rows to make", lowest=1),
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

    @classmethod
    def for_stand_in(cls, settings: Settings) -> Settings:
        return {**settings, "lessons": candidates.LESSONS} if settings.get("teach") else settings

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

    def context_rows(self, rows: int) -> int:
        self._check_settings()
        if self.share < 1:
            return rows
        return self._row_count(rows) if self._is_taught or self.redraw else rows // self._k

    def further_fits(self) -> int:
        return self.lessons or 0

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
        encoding = Encoding.of(X)
        person = person_codes(X, y) if groups is None else pd.factorize(groups)[0]
        real = Real(encoding, encoding.encode(X), y, person, self.task)
        people = len(np.unique(person))
        require(people >= self._k, f"k = {self._k} needs as many people, but n_samples = {people}.")
        replaced = self._most_exposed(X, y, person, rng)
        names = [self.keep] if isinstance(self.keep, str) else self.keep or ()
        keep = X.columns.get_indexer([find_column(X, name) for name in names])
        if self._is_taught:
            count = self._row_count(people)
            if self.share < 1:
                count = min(count, replaced.sum())
            # The most exposed people are the least typical, so on their own they teach badly.
            rows, labels = self._taught(real, keep, count, rng)
        else:
            rows, labels = self._grouped(real.take(replaced), keep, rng)
        fresh = ~real.take(replaced).resembled_by(rows, labels, self._k)
        require(
            bool(fresh.any()),
            "Every made-up row equals a real one: the table has too few distinct values.",
        )
        self.rows_unchanged_ = int((~replaced).sum())
        order = rng.permutation(fresh.sum() + self.rows_unchanged_)
        frame = encoding.decode(np.vstack([rows[fresh], real.matrix[~replaced]])[order])
        return frame, np.concatenate([labels[fresh], y[~replaced]])[order]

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
        self, X: pd.DataFrame, y: Array, person: Array, rng: np.random.Generator
    ) -> Array:
        """A mask of the rows of the people to replace."""
        if self.share == 1:
            return np.ones(len(y), dtype=bool)
        if self.ranker is None:
            risk = exposure(X, y, self.task, rng)
        else:
            risk = self.ranker(self.estimator, X, y)
        of_person = pd.Series(risk).groupby(person).max()
        count = max(self._k, round(self.share * len(of_person)))
        return np.isin(person, of_person.nlargest(count).index)

    def _row_count(self, people: int) -> int:
        usual = max(candidates.USUAL_ROWS, int(SHARE_OF_ROWS * people))
        most = MOST_TAUGHT_ROWS_PER_PERSON * people if self._is_taught else people
        return min(usual, most, self.max_rows)

    def _taught(
        self, real: Real, keep: Array, count: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        sources, share, columns = self._sources(real, rng), self.teach, self.columns
        if share is None:
            columns = columns or candidates.EVERY_COLUMN_UP_TO
            share = candidates.safe_teaching_share(sources, columns)
        teachers = taught_rows.teaching_people(sources, share, rng)
        varying = sources.varying_columns(columns, keep, teachers)
        narrow, read = sources.only(varying), np.arange(len(varying))
        if len(varying) == len(sources.categorical):
            read = taught_rows.teaching_columns(sources, teachers, keep)
        seen = np.isin(real.person, sources.person[teachers])
        if self.task == "classification":
            seen &= np.isin(real.y, sources.y[teachers])
        material = Material.of(real.matrix[seen][:, varying], real.y[seen], real.person[seen], rng)

        def student(rows: Array, labels: Array, asked: Array) -> Array:
            held, new = (real.encoding.decode(sources.widened(m, varying)) for m in (rows, asked))
            answers = observe(nesting.fit(self.estimator, held, labels), new, Request())
            return answers.outputs(np.unique(labels) if self.task == "classification" else None)

        # The search puts a dummy here to attack the rows alone. It has nothing to learn.
        learns = not isinstance(self.estimator, DummyClassifier | DummyRegressor)
        lessons = self.lessons if learns else 0
        rows, labels = taught_rows.taught(
            narrow, material, read, share, count, lessons, student, rng
        )
        self.k_achieved_ = self._k
        return sources.widened(rows, varying), sources.finished_target(labels, rng)

    def _grouped(self, real: Real, keep: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        sources = self._sources(real, rng)
        people, size = len(sources.y), max(self._k, self.redraw or 0)
        varying = sources.varying_columns(self.columns, keep, np.arange(people))
        narrow = sources.only(varying)
        groups = grouped_rows.groups_of(narrow, size, rng)
        self.k_achieved_ = min(len(group) for group in groups)
        if self.redraw:
            rows, labels = grouped_rows.redrawn(narrow, groups, size, self._row_count(people), rng)
        else:
            rows, labels = grouped_rows.centroids(narrow, groups, rng)
        return sources.widened(rows, varying), sources.finished_target(labels, rng)

    def _sources(self, real: Real, rng: np.random.Generator) -> Sources:
        sources = Sources.of(real, self._k, rng)
        require(
            self.task == "regression" or np.bincount(sources.stratum).max() >= self._k,
            f"No class has k = {self._k} people (n_samples = {len(sources.y)}). Lower k, or merge "
            "classes.",
        )
        return sources
