"""Attribute inference from probabilities, beside the two attacks of ART on the same models.

It needs `adversarial-robustness-toolbox`. ART is given more than our attacker: its black-box attack
gets the model's prediction for the true row, and its membership attack gets known members.
"""

import numpy as np
import pandas as pd
from art.attacks.inference.attribute_inference import (
    AttributeInferenceBlackBox,
    AttributeInferenceMembership,
)
from art.attacks.inference.membership_inference import MembershipInferenceBlackBox
from art.estimators.classification import BlackBoxClassifier

from benchmarks import tables, trials
from benchmarks.attribute import categories
from tabaudit.data.encoding import Encoding
from tabaudit.game.swap import inside_and_outside
from tabaudit.threats import attribute
from tabaudit.threats.attribute.candidates import PEOPLE


def wrapped(trial):
    def predict(rows):
        return trial.fitted.predict_proba(np.asarray(rows, dtype=float))

    classifier = BlackBoxClassifier(predict, trial.targets.X.shape[1:], len(trial.classes))
    # ART would send 128 rows a call, and the model would encode its context for each.
    classifier.predict = lambda rows, **_: predict(rows)
    return classifier


def art_attempts(trial, column):
    """Each attack's successes, on the people whom ours tries."""
    classifier, one_hot = wrapped(trial), np.eye(len(trial.classes))
    X, y = trial.targets.X.to_numpy()[:PEOPLE], one_hot[trial.targets.y[:PEOPLE]]
    public_X, public_y = trial.public.X.to_numpy(), one_hot[trial.public.y]
    rest = np.delete(X, column, axis=1)

    black_box = AttributeInferenceBlackBox(classifier, "rf", attack_feature=column)
    black_box.fit(public_X, public_y)
    by_black_box = black_box.infer(rest, y, pred=classifier.predict(X).argmax(1)[:, None])

    known = trial.held.take(slice(PEOPLE // 2, None))
    count = min(len(known.y), len(public_y))
    membership = MembershipInferenceBlackBox(classifier, attack_model_type="rf")
    membership.fit(
        known.X.to_numpy()[:count], one_hot[known.y][:count], public_X[:count], public_y[:count]
    )
    values = np.unique(trial.targets.X[column]).tolist()
    through = AttributeInferenceMembership(classifier, membership, column)
    by_membership = through.infer(rest, y, values=values)
    return {
        "ART black box": (by_black_box == X[:, column]).astype(float),
        "ART membership": (by_membership == X[:, column]).astype(float),
    }


def measure(model, X, y, seed):
    # ART takes arrays of float32, and seeds its forests from NumPy's global state.
    np.random.seed(seed)
    X = pd.DataFrame(Encoding.of(X).encode_filled(X).astype(np.float32).astype(float))
    y = pd.Series(pd.factorize(y, sort=True)[0])
    columns, _ = categories(X, y)
    pair = trials.pair(model, X, y, "probabilities", columns, seed=seed)
    found = {"tabaudit": list(trials.shares(attribute.attempt, pair).values())}
    for column in columns:
        first, second = (art_attempts(trial, column) for trial in pair)
        for name in first:
            sides = inside_and_outside(first[name], second[name])
            found.setdefault(name, []).append([side.mean() for side in sides])
    record = {}
    for name, by_column in found.items():
        members, others = np.mean(by_column, axis=0)
        record |= {f"{name}: members": members, f"{name}: advantage": members - others}
    return record


if __name__ == "__main__":
    usual = ["adult", "dropout", "bank", "churn", "hpc", "arrests"]
    tables.run(tables.parser(__doc__, seeds=2, tables=usual).parse_args(), measure)
