"""A small model of the target, which labels made-up rows.

It has few free figures, since each of them leans towards the people that it was fitted on: a
handful of trees for sharp rules and interactions, then a linear model that weighs their answer
against the columns themselves.
"""

from typing import NamedTuple

import lightgbm
import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, Ridge

from tabaudit.arrays import Array, Task

# Enough for a rule over three or four columns. More trees gained little and leaked more.
TREES, LEAVES, LEARNING_RATE, BINS = 25, 10, 0.25, 31
LEAF_PENALTY, COLUMNS_PER_TREE = 2, 0.8
# A split must gain about as much as a chi-squared of this size, which few chance splits do.
CLEAR_GAIN = 6
# For a numeric target of variance 1, the share that is taken for noise when splits are judged.
NOISE_SHARE = 0.06
# The linear model counts its prior belief, that a column says nothing, as this many people.
PENALTY = 10
# A number says more about a person than a class does.
PENALTY_FOR_NUMBERS = 3
# The trees have seen these very rows, so their answer enters the linear model scaled down.
TREES_SCALE = 0.3
# In the second linear fit no column is held back so far that it could not return.
LEAST_WEIGHT = 0.02
# Labels need no exact optimum, and the fit is repeated for every reference context.
TOLERANCE = 3e-3
TINY = 1e-9


class Examples(NamedTuple):
    points: Array
    y: Array
    """Classes are numbered from 0, and each one occurs."""
    weight: Array
    k: int
    """The fewest people in a leaf."""
    rows_of_a_person: int = 1
    """At most."""


def teach(known: Examples, asked: Array, task: Task, rng: np.random.Generator) -> Array:
    """What the examples say of the points `asked`: a number each, or class probabilities."""
    if task == "regression":
        centre, spread = known.y.mean(), known.y.std() or 1.0
        standard = known._replace(y=(known.y - centre) / spread)
        return np.asarray(centre + spread * _predict(standard, asked, task, rng))
    if not known.y.any():
        return np.ones((len(asked), 1))
    return _predict(known, asked, task, rng)


def _predict(known: Examples, asked: Array, task: Task, rng: np.random.Generator) -> Array:
    points, count = np.vstack([known.points, asked]), len(known.y)
    answers = np.asarray(_trees(known, task, rng).predict(points, raw_score=True, num_threads=1))
    features = np.column_stack([points, TREES_SCALE * answers])
    features -= features[:count].mean(0)
    if task == "regression":
        model = Ridge(PENALTY_FOR_NUMBERS)
    else:
        model = LogisticRegression(C=1 / PENALTY, tol=TOLERANCE, max_iter=1000)
    # Fitted twice: the second time, columns that said little are held back further.
    model.fit(features[:count], known.y, known.weight)
    strength = np.linalg.norm(np.atleast_2d(model.coef_), axis=0)
    typical = np.sqrt(np.mean(strength**2)) or 1.0
    features *= np.sqrt(strength / typical + LEAST_WEIGHT)
    model.fit(features[:count], known.y, known.weight)
    if task == "regression":
        return np.asarray(model.predict(features[count:]))
    if known.y.max() == 1:
        return np.asarray(model.predict_proba(features[count:]))
    scores = features[count:] @ model.coef_.T @ _clear_contrasts(model, features[:count], known)
    return np.asarray(softmax(scores + model.intercept_, axis=1))


def _clear_contrasts(model: LogisticRegression, features: Array, known: Examples) -> Array:
    """A matrix that shrinks each contrast between the classes' scores by its share of noise.

    Classes such as grades differ along one or two directions. The other directions fit single
    people, and would leak them for no gain.
    """
    chances, weight = model.predict_proba(features), known.weight[:, None]
    errors = (np.eye(chances.shape[1])[known.y] - chances) * weight
    curvature = (chances * (1 - chances) * weight).mean(0)
    spectrum = np.linalg.eigvalsh(features.T @ features)[:, None]
    # The variance of a ridge fit, summed over the rows. One person's rows err together.
    passed_on = np.square(spectrum / (spectrum * curvature + PENALTY)).sum(0)
    noise = np.sqrt(passed_on * np.square(errors).mean(0) * known.rows_of_a_person) + TINY
    _, strength, contrasts = np.linalg.svd(features @ model.coef_.T / noise, full_matrices=False)
    signal = np.maximum(1 - 1 / (strength**2 + TINY), 0)
    # The strongest contrast stays as it is: the penalty has shrunk it already.
    signal[0] = max(signal[0], TINY)
    return np.asarray((contrasts.T / noise[:, None] * signal / signal[0]) @ contrasts * noise)


def _trees(known: Examples, task: Task, rng: np.random.Generator) -> lightgbm.Booster:
    settings: dict[str, str | float] = {
        "objective": "regression" if task == "regression" else "binary",
        "num_leaves": LEAVES,
        "learning_rate": LEARNING_RATE,
        "max_bin": BINS,
        "min_data_in_leaf": known.k * known.rows_of_a_person,
        "min_gain_to_split": CLEAR_GAIN * NOISE_SHARE if task == "regression" else CLEAR_GAIN,
        "lambda_l2": LEAF_PENALTY,
        "feature_fraction": COLUMNS_PER_TREE,
        "feature_pre_filter": False,
        "seed": int(rng.integers(2**31)),
        "force_col_wise": True,
        "num_threads": 1,
        "verbose": -1,
    }
    if task == "classification" and known.y.max() > 1:
        settings |= {"objective": "multiclass", "num_class": int(known.y.max()) + 1}
    examples = lightgbm.Dataset(known.points, known.y, weight=known.weight)
    return lightgbm.train(settings, examples, TREES)
