"""A small model of the target, which labels made-up rows.

It has few free figures, since each of them leans towards the people that it was fitted on: a
handful of trees for sharp rules and interactions, then a linear model that weighs their answer
against the columns themselves.
"""

import lightgbm
import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from tabaudit.arrays import Array, Task

TREES, LEAVES, LEARNING_RATE, BINS = 25, 10, 0.25, 31
# A split must gain about as much as a chi-squared of this size, which few chance splits do.
CLEAR_GAIN = 6
# For a numeric target of variance 1, the share that is taken for noise when splits are judged.
NOISE_SHARE = 0.1
PENALTY = 10
# The trees have seen these very rows, so their answer enters the linear model scaled down.
TREES_SCALE = 0.3
# In the second linear fit no column is held back so far that it could not return.
LEAST_WEIGHT = 0.02
# Labels need no exact optimum, and the fit is repeated for every reference context.
TOLERANCE = 3e-3


def teach(
    known: Array, y: Array, asked: Array, task: Task, k: int, rng: np.random.Generator
) -> Array:
    """What the points `known` say of the points `asked`: a number each, or class probabilities.

    Classes are numbered from 0, and each one occurs in `y`. No leaf has fewer than k people.
    """
    if task == "regression":
        centre, spread = y.mean(), y.std() or 1.0
        standard = _predict(known, (y - centre) / spread, asked, task, k, rng)
        return np.asarray(centre + spread * standard)
    if not y.any():
        return np.ones((len(asked), 1))
    return _predict(known, y, asked, task, k, rng)


def _predict(
    known: Array, y: Array, asked: Array, task: Task, k: int, rng: np.random.Generator
) -> Array:
    points = np.vstack([known, asked])
    trees = _trees(known, y, task, k, rng)
    answers = np.asarray(trees.predict(points, raw_score=True, num_threads=1))
    features = np.column_stack([points, TREES_SCALE * answers])
    features -= features[: len(known)].mean(0)
    if task == "regression":
        model = Ridge(PENALTY)
    else:
        model = LogisticRegression(C=1 / PENALTY, tol=TOLERANCE, max_iter=1000)
    # Fitted twice: the second time, columns that said little are held back further.
    strength = np.linalg.norm(np.atleast_2d(model.fit(features[: len(known)], y).coef_), axis=0)
    typical = np.sqrt(np.mean(strength**2)) or 1.0
    features *= np.sqrt(strength / typical + LEAST_WEIGHT)
    model.fit(features[: len(known)], y)
    predict = model.predict if task == "regression" else model.predict_proba
    return np.asarray(predict(features[len(known) :]))


def _trees(
    known: Array, y: Array, task: Task, k: int, rng: np.random.Generator
) -> lightgbm.Booster:
    settings = {
        "num_leaves": LEAVES,
        "learning_rate": LEARNING_RATE,
        "max_bin": BINS,
        "min_data_in_leaf": k,
        "min_gain_to_split": CLEAR_GAIN * NOISE_SHARE if task == "regression" else CLEAR_GAIN,
        "lambda_l2": 2,
        "feature_fraction": 0.8,
        "feature_pre_filter": False,
        "seed": int(rng.integers(2**31)),
        "force_col_wise": True,
        "num_threads": 1,
        "verbose": -1,
    }
    return lightgbm.train(settings | objective(y, task), lightgbm.Dataset(known, y), TREES)


def objective(y: Array, task: Task) -> dict[str, str | int]:
    if task == "regression":
        return {"objective": "regression"}
    if y.max() == 1:
        return {"objective": "binary"}
    return {"objective": "multiclass", "num_class": int(y.max()) + 1}
