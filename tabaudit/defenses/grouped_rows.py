"""Rows that carry their own labels: one centroid for each group, or rows redrawn from groups."""

import numpy as np

from tabaudit.arrays import Array
from tabaudit.data.geometry import Geometry
from tabaudit.defenses import aggregates, redrawing
from tabaudit.defenses.grouping import groups_by_class, nearby_groups
from tabaudit.defenses.sources import Sources

# The variance of a rank that runs evenly from 0 to 1.
RANK_VARIANCE = 1 / 12


def groups_of(sources: Sources, size: int, rng: np.random.Generator) -> list[Array]:
    """Groups of about `size` people who are alike, also in their target."""
    points = Geometry(sources.matrix, sources.categorical).points(sources.matrix)
    if sources.task == "classification":
        return groups_by_class(points, sources.stratum, sources.k, size, rng)
    # The target counts for as much as all the columns together.
    weight = np.sqrt((points.var(0).sum() or 1.0) / RANK_VARIANCE)
    rank = sources.y.argsort().argsort() / len(sources.y)
    return nearby_groups(np.c_[points, weight * rank].astype(np.float32), size, rng)


def centroids(
    sources: Sources, groups: list[Array], rng: np.random.Generator
) -> tuple[Array, Array]:
    made = aggregates.centroids(*_with_target(sources, rng), groups)
    return _finished(sources, made[:, :-1], made[:, -1], rng)


def redrawn(
    sources: Sources, groups: list[Array], size: int, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    matrix, categorical = _with_target(sources, rng)
    if sources.task == "classification":
        label = aggregates.centroids(matrix[:, -1:], categorical[-1:], groups)[:, 0]
    else:
        label = np.zeros(len(groups))
    owner = redrawing.allot(np.array([len(group) for group in groups]), label, count, rng)
    made = redrawing.redrawn(matrix, categorical, groups, owner, size, sources.k, rng)
    target = label[owner] if sources.task == "classification" else made[:, -1]
    return _finished(sources, made[:, :-1], target, rng)


def _with_target(sources: Sources, rng: np.random.Generator) -> tuple[Array, Array]:
    """The matrix and its kinds of column, with the target as a last one."""
    by_class = sources.task == "classification"
    target = sources.stratum if by_class else aggregates.capped(sources.y, sources.k, rng)
    return np.c_[sources.matrix, target], np.append(sources.categorical, by_class)


def _finished(
    sources: Sources, made: Array, target: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    rows, usable = sources.finished(made, rng)
    if sources.task == "classification":
        target = np.unique(sources.y)[target.astype(int)]
    return rows[usable], target[usable]
