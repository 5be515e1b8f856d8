"""The default defense: risky rows give way to aggregates of at least k rows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import JsonValue
from sklearn.neighbors import NearestNeighbors

from tabaudit.arrays import Array
from tabaudit.data.encoding import Encoding
from tabaudit.data.geometry import Geometry, strata
from tabaudit.data.sameness import row_codes, value_hashes
from tabaudit.defenses import aggregates, redrawing
from tabaudit.defenses.base import Defense, one_row_each, require
from tabaudit.defenses.description import Ladder, Option, Settings, Situation
from tabaudit.defenses.grouping import groups_by_class, nearby_groups
from tabaudit.defenses.relevance import most_relevant
from tabaudit.estimators import Estimator
from tabaudit.models import nesting
from tabaudit.models.capture import Request, observe

Ranker = Callable[[Any, pd.DataFrame, Array], Array]
USUAL_ROWS = 1000
SMALLEST_K = 10
WIDTHS = (128, 64, 32, 16, 8)
REDRAWS = (20, 32, 50, 80, 125, 180, 250, 350, 500, 800, 1500, 4000)


class KAnonymousContext(Defense):
    """Fits `estimator` on aggregates. The aggregated rows are not kept.

    k: the fewest distinct rows (people, given `groups`) behind any aggregate.
    share: the riskiest share of the rows is aggregated; the rest stay as they are.
    redraw: None gives one centroid for each group. A number forms groups of about that many rows
        and draws new rows from their spread, with noise that grows with the number.
    columns: only this many of the most telling columns vary among the aggregates.
    max_rows: 1,000 rows are redrawn, or a quarter of a large table, but no more than this.
    ranker: (estimator, X, y) to a risk for each row. By default, how isolated the row is.
    random_state: leave it None for a context that others will see; a known seed can be replayed.
    """

    name = "k-anonymous"
    changes_rows = True
    options = (
        Option("k", "whole", "the fewest people behind an aggregate", lowest=2),
        Option("share", "number", "the riskiest share to aggregate", lowest=0, highest=1),
        Option("redraw", "whole", "draw rows from groups of this size", lowest=1),
        Option("columns", "whole", "how many columns vary", lowest=1),
    )
    usual_grid: ClassVar = {"k": (5, 20), "share": (0.5, 1.0)}

    def __init__(
        self,
        estimator: Any,
        k: int = 5,
        share: float = 1.0,
        redraw: int | None = None,
        columns: int | None = None,
        max_rows: int = 2000,
        ranker: Ranker | None = None,
        random_state: int | None = None,
    ) -> None:
        self.estimator, self.k, self.share, self.redraw = estimator, k, share, redraw
        self.columns, self.max_rows = columns, max_rows
        self.ranker, self.random_state = ranker, random_state

    @classmethod
    def around(cls, estimator: Estimator, settings: Settings) -> Self:
        ranker = attention_risk if nesting.shows_attention(estimator) else None
        return cls(estimator, **{"ranker": ranker, **settings})  # type: ignore[arg-type]

    @classmethod
    def sweep_points(cls, values: Mapping[str, Sequence[JsonValue]]) -> list[Settings]:
        points = super().sweep_points(values)
        if not values:
            points += [{"k": SMALLEST_K, "redraw": size, "columns": 16} for size in (50, 250)]
        return points

    @classmethod
    def ladders(cls, situation: Situation, fixed: Settings) -> list[Ladder]:
        """Fewer columns come first."""
        k, count = fixed.get("k", SMALLEST_K), situation.columns
        # Redrawn rows predict better than centroids that leak as much.
        strengths: Ladder = [
            {"k": k, "redraw": size} for size in REDRAWS if size < 4 * situation.rows
        ]
        if "k" in fixed:
            strengths = [{"redraw": k}, {}]
        # TabPFN fails if one of its members happens to get constant columns only.
        missed = max(0, 1 - situation.columns_per_member / count)
        narrow = [width for width in WIDTHS if width < 0.8 * count and missed**width < 1e-4]
        widths = [None] * (count <= 40 or not narrow) + narrow
        result = [[{**step, "columns": width} for step in strengths] for width in widths[::-1][:3]]
        if situation.access != "context" and "share" not in fixed:
            # Rows left as they are fail at `context`, so only a lower access level can keep some.
            result.append([{"k": k, "share": share} for share in (0.2, 0.5, 0.8, 0.95)])
        merged: list[Ladder] = [[{**step, **fixed} for step in ladder] for ladder in result]
        distinct = [
            [step for i, step in enumerate(ladder) if step not in ladder[:i]] for ladder in merged
        ]
        return [ladder for i, ladder in enumerate(distinct) if ladder not in distinct[:i]]

    def explain(self) -> str:
        which = "The rows" if self.share == 1 else f"The riskiest {self.share:.0%} of the rows"
        return f"{which} were replaced by made-up ones, each from at least {self.k} people."

    def replaces_every_row(self) -> bool:
        return self.share == 1

    def achieved(self) -> Settings:
        return {
            "k_achieved": self.k_achieved_,
            "rows_left_as_they_were": self.rows_unchanged_,
            "rows_written": len(self.context_[1]),
        }

    def release(
        self, X: pd.DataFrame, y: Array, groups: Array | None
    ) -> tuple[pd.DataFrame, Array]:
        require(
            np.issubdtype(type(self.k), np.integer) and self.k >= 2,
            "k must be a whole number from 2.",
        )
        require(0 < self.share <= 1, "The share must be above 0 and at most 1.")
        require(self.columns is None or self.columns >= 1, "At least one column must be kept.")
        rng = np.random.default_rng(self.random_state)
        encoding, same = Encoding.of(X), row_codes(X, y)
        matrix, person = encoding.encode(X), same if groups is None else pd.factorize(groups)[0]
        # Copies of a row, or one person's many rows, must not pass for k people.
        sources = one_row_each(person, rng)
        sources = sources[one_row_each(same[sources], rng)]
        require(
            len(sources) >= self.k,
            f"k = {self.k} needs as many distinct rows, but n_samples = {len(sources)}.",
        )
        kept = np.zeros(len(X), dtype=bool)
        if self.share < 1:
            risk = (self.ranker or isolation)(self.estimator, X, y)
            order = np.argsort(
                -pd.Series(risk).groupby(person).transform("max").to_numpy()[sources]
            )
            sources, safer = np.split(
                sources[order], [max(self.k, round(self.share * len(sources)))]
            )
            kept = np.isin(person, person[safer]) & ~np.isin(same, same[sources])
        rows, labels = self._aggregate(matrix[sources], y[sources], encoding.categorical, rng)
        # By chance an aggregate may equal a real row, the more so the fewer the columns.
        people = np.arange(len(X)) if groups is None else person
        rare = _rare_rows(matrix[~kept], people[~kept], same[~kept], self.k)
        fresh = ~np.isin(value_hashes(encoding.encode(encoding.decode(rows))), rare)
        require(
            bool(fresh.any()),
            "Every aggregate equals a real row: the table has too few distinct values.",
        )
        self.rows_unchanged_ = int(kept.sum())
        order = rng.permutation(fresh.sum() + kept.sum())
        frame = encoding.decode(np.vstack([rows[fresh], matrix[kept]])[order])
        return frame, np.concatenate([labels[fresh], y[kept]])[order]

    def _aggregate(
        self, matrix: Array, y: Array, categorical: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        matrix = aggregates.without_rare_values(matrix, categorical, self.k, rng)
        geometry, stratum = Geometry(matrix, categorical), strata(y, self.task)
        points, varying = geometry.points(matrix), np.arange(matrix.shape[1])
        if self.columns is not None and self.columns < len(varying):
            varying = most_relevant(points, geometry, stratum, self.columns)
            points = points[:, np.isin(geometry.column_of_axis, varying)]
        size, by_class = max(self.k, self.redraw or 0), self.task == "classification"
        if by_class:
            require(
                np.bincount(stratum).max() >= self.k,
                f"No class has k = {self.k} distinct rows (n_samples = {len(y)}). Lower k, or "
                "merge classes.",
            )
            groups = groups_by_class(points, stratum, self.k, size, rng)
        else:
            # The target counts for as much as all the columns together.
            rank = y.argsort().argsort() / len(y) * np.sqrt(12 * points.var(0).sum() + 1e-9)
            groups = nearby_groups(np.c_[points, rank].astype(np.float32), size, rng)
        sizes = np.array([len(group) for group in groups])
        self.k_achieved_ = int(sizes.min())
        # The target rides along as a last column.
        source = np.c_[
            matrix[:, varying], stratum if by_class else aggregates.capped(y, self.k, rng)
        ]
        kinds = np.append(categorical[varying], by_class)
        if self.redraw:
            count = min(len(y), max(USUAL_ROWS, len(y) // 4), self.max_rows)
            label = aggregates.centroids(source[:, -1:], kinds[-1:], groups)[:, 0]
            owner = redrawing.allot(sizes, label * by_class, count, rng)
            made = redrawing.redrawn(source, kinds, groups, owner, size, self.k, rng)
            target = label[owner] if by_class else made[:, -1]
        else:
            made = aggregates.centroids(source, kinds, groups)
            target = made[:, -1]
        rows = np.empty((len(made), matrix.shape[1]))
        for index in np.setdiff1d(np.arange(matrix.shape[1]), varying):
            rows[:, index] = aggregates.typical(matrix[:, index], categorical[index], self.k)
        rows[:, varying] = made[:, :-1]
        return rows, np.unique(y)[target.astype(int)] if by_class else target


def _rare_rows(matrix: Array, person: Array, same: Array, k: int) -> Array:
    """The hashes of rows that fewer than k people share, or that may be copies of one record."""
    holders = (
        pd.DataFrame({"people": person, "records": same}).groupby(value_hashes(matrix)).nunique()
    )
    return np.asarray(holders.index[(holders["people"] < k) | (holders["records"] < 2)])


def attention_risk(estimator: Estimator, X: pd.DataFrame, y: Array) -> Array:
    """How clearly each row's own query singles it out. It sees no row but the ones given."""
    seen = observe(nesting.fit(estimator, X, y), X, Request(y, watched=len(X)))
    assert seen.attention is not None and seen.attention.summary.sketch is not None
    nearest = seen.attention.summary.sketch.nearest
    return np.asarray((nearest.best - nearest.runner_up).cpu())


def isolation(estimator: Any, X: pd.DataFrame, y: Array) -> Array:
    """The mean distance to the nearest rows of a sample."""
    encoding = Encoding.of(X)
    matrix = encoding.encode(X)
    points = Geometry(matrix, encoding.categorical).points(matrix)
    sample = points[:: 1 + len(points) // 5000]
    search = NearestNeighbors(n_neighbors=min(6, len(sample))).fit(sample)
    return np.asarray(search.kneighbors(points)[0][:, 1:].mean(1))
