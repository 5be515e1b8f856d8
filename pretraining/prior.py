"""Random synthetic tables: the only data that `mini` ever sees.

The ranges and shares in this file are the prior itself. They are meant to cover many kinds of
table, and changing one changes the weights that training gives.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[np.float64]

COLUMN_KINDS = ("smooth", "flag", "count", "category", "skewed", "mostly zero", "unrelated")
ACTIVATIONS = (
    lambda x: x,
    lambda x: x,
    np.tanh,
    lambda x: np.maximum(x, 0),
    lambda x: np.abs(x),
    lambda x: np.sin(1.5 * x),
    lambda x: (x > 0) * 1.0,
)


def sample_table(rng: Generator, rows: int, columns: int, regression: bool) -> tuple[Array, Array]:
    """Features as TabPFN's preprocessing would hand them over, and a target."""
    classes = 1 if regression else _class_count(rng, rows)
    derived = int(rng.integers(1, columns // 3 + 1)) if columns > 5 and rng.random() < 0.35 else 0
    raw_columns = columns - derived - 1
    entity = _entities(rng, rows)
    family = rng.choice(["network", "rules", "mixture"], p=[0.35, 0.4, 0.25])
    if family == "mixture":
        features, scores = _mixture(rng, rows, raw_columns, classes)
        features = _disguise(rng, features)
    else:
        nodes = _network(rng, entity, raw_columns + classes)
        features, scores = _disguise(rng, nodes[:, classes:]), nodes[:, :classes]
        if family == "rules":
            scores = _rules(rng, features, classes)
    # Rows of one entity share an unexplained offset, as one customer's records do.
    scores = _standardize(scores) + rng.uniform(0, 0.9) * _noise(rng, rows, classes)[entity]
    scores += _log_uniform(rng, 0.02, 0.7) * _noise(rng, rows, classes)
    if regression:
        target = _amount(rng, scores[:, 0])
    else:
        target = _label(rng, scores, ordered=family != "mixture" and rng.random() < 0.5)
    return _preprocess(rng, features, derived), target


def _class_count(rng: Generator, rows: int) -> int:
    many = rng.integers(11, 41) if rows >= 256 else 2
    return int(rng.choice(np.array([2, rng.integers(3, 11), many]), p=[0.37, 0.57, 0.06]))


def _entities(rng: Generator, rows: int) -> NDArray[np.int64]:
    if rng.random() < 0.75:
        return np.arange(rows)
    return rng.integers(0, max(8, int(rows / _log_uniform(rng, 1.5, 10))), rows)


def _network(rng: Generator, entity: NDArray[np.int64], count: int) -> Array:
    """`count` noisy nodes of a random sparse network."""
    rows, depth = len(entity), int(rng.integers(1, 5))
    width = max(4, int(count * rng.uniform(1, 2) / depth) + 1)
    repeats = len(np.unique(entity)) < rows

    def disturbance(size: int) -> Array:
        own = _noise(rng, rows, size)
        return own[entity] + rng.uniform(0.05, 0.5) * _noise(rng, rows, size) if repeats else own

    layer = disturbance(int(_log_uniform(rng, 2, max(4, width))))
    nodes, spread = [layer], _log_uniform(rng, 0.05, 1.2)
    for _ in range(depth):
        weights = rng.normal(size=(layer.shape[1], width))
        weights *= rng.random(weights.shape) < _log_uniform(rng, 1.5, 8) / len(weights)
        activation = ACTIVATIONS[rng.integers(len(ACTIVATIONS))]
        layer = _standardize(activation(_standardize(layer @ weights) + rng.normal(0, 0.5, width)))
        layer = _standardize(layer + spread * rng.uniform(0.2, 1.5, width) * disturbance(width))
        nodes.append(layer)
    pool = np.hstack(nodes)
    return pool[:, rng.permutation(pool.shape[1])[:count]]


def _mixture(rng: Generator, rows: int, columns: int, classes: int) -> tuple[Array, Array]:
    """Clusters that each tilt many columns a little."""
    clusters = max(classes * int(rng.choice([1, 1, 2, 3])), 6 if classes == 1 else 2)
    cluster = rng.choice(clusters, rows, p=rng.dirichlet(np.full(clusters, 3.0)))
    share = _log_uniform(rng, 0.15, 1)
    centres = rng.normal(size=(clusters, columns)) * (rng.random((clusters, columns)) < share)
    centres *= min(2.5, _log_uniform(rng, 1, 5) / np.sqrt(columns * share))
    shared = _noise(rng, rows, 3) @ rng.normal(0, rng.uniform(0, 0.5), (3, columns))
    features = centres[cluster] + shared + _noise(rng, rows, columns)
    if classes == 1:
        return features, rng.normal(size=(clusters, 1))[cluster]
    return features, np.eye(classes)[cluster % classes]


def _rules(rng: Generator, features: Array, outputs: int) -> Array:
    """A sum of slopes, steps, look-ups and conjunctions over the visible columns."""
    rows, columns = features.shape
    values = np.clip(_standardize(features), -3, 3)
    used = rng.permutation(columns)[: int(_log_uniform(rng, 1.5, 30))]
    decay, scores = rng.uniform(0.2, 1), np.zeros((rows, outputs))
    for order in range(len(used) + int(rng.integers(0, 5))):
        column, kind = values[:, used[order % len(used)]], rng.random()
        if kind < 0.4:
            term = column
        elif kind < 0.55:
            term = 1.0 * (column > rng.choice(column))
        elif kind < 0.75:
            term = np.interp(column, np.linspace(-2, 2, 6), rng.normal(size=6))
        else:
            other = values[:, rng.choice(used)]
            term = (other > rng.choice(other)) * (column if kind < 0.85 else 1.0 * (column > 0))
        weight = rng.normal(size=outputs) / (order + 1) ** decay
        scores += np.outer(term / (term.std() + 0.1), weight)
    return scores


def _disguise(rng: Generator, features: Array) -> Array:
    """Turn smooth columns into flags, counts, categories and skewed amounts."""
    features = _standardize(features)
    shares = rng.dirichlet([0.8, 0.4, 0.3, 0.3, 0.4, 0.15, 0.15])
    for index, kind in enumerate(rng.choice(COLUMN_KINDS, (len(features.T),), p=shares)):
        column: NDArray[np.floating | np.intp] = features[:, index]
        if kind == "flag":
            column = 1.0 * (column > rng.uniform(-0.3, 1.9))
        elif kind in ("count", "category"):
            levels = int(_log_uniform(rng, 3, 16))
            column = np.searchsorted(np.sort(rng.normal(size=levels - 1)), column)
            column = rng.permutation(levels)[column] if kind == "category" else column
        elif kind == "skewed":
            column = np.exp(np.clip(column, -5, 5) * rng.uniform(0.3, 1.5))
        elif kind == "mostly zero":
            column = np.maximum(column - rng.uniform(-0.5, 1.3), 0)
        elif kind == "unrelated":
            column = rng.permutation(column)
        features[:, index] = column * rng.choice([1, 1, -1])
    return features


def _label(rng: Generator, scores: Array, ordered: bool) -> Array:
    classes = scores.shape[1]
    if ordered:
        shares = rng.dirichlet(np.full(classes, 2.5))
        label = np.searchsorted(np.quantile(scores[:, 0], np.cumsum(shares)[:-1]), scores[:, 0])
    else:
        label = (scores + rng.normal(0, rng.uniform(0, 1), classes)).argmax(1)
    return rng.permutation(classes)[label].astype(float)


def _amount(rng: Generator, score: Array) -> Array:
    score = _standardize(score)
    return np.exp(np.clip(score, -4, 4) * rng.uniform(0.2, 0.9)) if rng.random() < 0.3 else score


def _preprocess(rng: Generator, features: Array, derived: int) -> Array:
    """Ranks or squashing, singular vectors, gaps, and a row hash, in a random column order."""
    rows, columns = features.shape
    choice = rng.random()
    if choice < 0.5:
        ordered = np.sort(features, axis=0)
        for index in range(columns):
            column, ladder = features[:, index], ordered[:, index]
            features[:, index] = ladder.searchsorted(column) + ladder.searchsorted(column, "right")
    elif choice < 0.75:
        features = np.tanh(_standardize(features) / 3)
    features = _standardize(features)
    components = np.empty((rows, 0))
    if derived:
        _, directions = np.linalg.eigh(features.T @ features)
        components = features @ directions[:, columns - derived :]
    if rng.random() < 0.3:
        rates = rng.beta(0.5, 4, columns) * (rng.random(columns) < rng.random())
        features[rng.random((rows, columns)) < rates] = np.nan
    table = np.hstack([features, components, rng.random((rows, 1))])
    return table[:, rng.permutation(table.shape[1])]


def _noise(rng: Generator, rows: int, columns: int) -> Array:
    return rng.standard_normal((rows, columns))


def _standardize(values: Array) -> Array:
    return np.asarray((values - values.mean(0)) / (values.std(0) + 1e-6))


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
