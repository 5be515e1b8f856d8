"""A Gaussian copula: it joins columns that are drawn one by one."""

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc, rankdata

from tabaudit.arrays import Array

# Keeps a quantile off 0 and 1, and a spread off 0.
EDGE = 1e-9
# A correlation within this many standard errors of zero carries only the members' own marks.
CLEAR = 5
# Noise can make a correlation matrix singular. No direction's variance falls below this.
LEAST_VARIANCE = 0.02


def normal_scores(values: Array) -> Array:
    """Each column's ranks, spaced as a normal sample is."""
    return np.asarray(ndtri(rankdata(values, axis=0) / (len(values) + 1)))


def correlations(scores: Array) -> Array:
    """Unlike `np.corrcoef`, it gives 0 for a constant column."""
    standard = (scores - scores.mean(0)) / (scores.std(0) + EDGE)
    return np.asarray(standard.T @ standard / len(scores))


def errors_of(correlation: Array, rows: int, rng: np.random.Generator) -> Array:
    """Random errors of the size that a sample of `rows` rows has."""
    errors = np.triu(rng.standard_normal(correlation.shape))
    return np.asarray((errors + errors.T) * (1 - correlation**2) / np.sqrt(rows))


def is_clear(correlation: Array, rows: int) -> Array:
    return np.asarray(np.abs(correlation) >= CLEAR / np.sqrt(rows))


def clear_pairs(correlation: Array, rows: int) -> int:
    return int(np.triu(is_clear(correlation, rows), 1).sum())


def blurred(correlation: Array, rows: int, blur: float, rng: np.random.Generator) -> Array:
    """The clear correlations, with `blur` standard errors of noise. Those it drowns shrink."""
    errors = errors_of(correlation, rows, rng)
    noise = blur * (1 - correlation**2) / np.sqrt(rows)
    trust = correlation**2 / (correlation**2 + noise**2)
    return np.where(is_clear(correlation + errors, rows), trust * (correlation + blur * errors), 0)


def even_normals(correlation: Array, count: int, rng: np.random.Generator) -> Array:
    """`count` rows of standard normal numbers with these correlations."""
    variances, directions = np.linalg.eigh(correlation)
    factor = (directions * np.sqrt(np.maximum(variances, LEAST_VARIANCE)))[:, ::-1]
    # Sobol points cover the space evenly: they teach as much as four times as many random ones.
    even = qmc.Sobol(len(factor), rng=rng).random_base2(count.bit_length())[:count]
    return np.asarray(ndtri(even.clip(EDGE, 1 - EDGE)) @ factor.T / np.linalg.norm(factor, axis=1))
