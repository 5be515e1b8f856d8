"""Finding a model's family, adding one, and what each says about its estimators."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, clone

import tabaudit
from tabaudit.models import registry
from tabaudit.models.family import Facts, Family
from tabaudit.models.registry import family_of, register_family
from tabaudit.models.tap import TorchAttentionSeam
from tests.samples import ROOT

X = np.random.default_rng(0).normal(size=(40, 3))
Y = np.where(X[:, 0] > 0, "ill", "well")


def test_a_plain_estimator_loads_no_model_library():
    program = """
import sys
from sklearn.dummy import DummyClassifier
from tabaudit.models import edits, family, registry
assert registry.family_of(registry.load_model("sklearn.dummy:DummyClassifier")) is None
print(sorted({"torch", "tabpfn", "tabicl", "tabdpt"} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.strip() == "[]", done.stderr


class Vote(torch.nn.Module):
    def __init__(self, rows, labels):
        super().__init__()
        self.rows, self.labels = rows, labels

    def forward(self, queries):
        heads = [tensor[None, None] for tensor in (queries, self.rows, self.labels)]
        return torch.nn.functional.scaled_dot_product_attention(*heads, scale=1.0)[0, 0]


class Lookup(ClassifierMixin, BaseEstimator):
    """One head of attention, with the labels as its values."""

    def fit(self, X, y):
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.layer_ = Vote(torch.tensor(X), torch.eye(X.shape[1]).double()[codes])
        return self

    def predict_proba(self, X):
        return self.layer_(torch.tensor(X))[:, : len(self.classes_)].numpy()


class LookupFamily(Family):
    library = "tests"

    def owns(self, estimator):
        return isinstance(estimator, Lookup)

    def facts(self, estimator):
        return Facts("Lookup 1", None)

    def hook(self, fitted, tap, stack):
        tap.watch(stack, fitted.layer_, "vote", lambda queries: (0, len(queries)))
        stack.enter_context(TorchAttentionSeam(tap))


def test_a_family_is_added_from_outside_the_package(monkeypatch):
    monkeypatch.setattr(registry, "_registered", [])
    fitted = Lookup().fit(X, Y)
    with pytest.raises(tabaudit.AuditError, match="No adapter"):
        tabaudit.attention_maps(fitted, X, len(X))
    register_family(LookupFamily())
    weights = tabaudit.attention_maps(fitted, X, len(X))["vote"][0]
    np.testing.assert_allclose(weights, torch.tensor(X @ X.T).softmax(-1), atol=1e-6)
    with pytest.raises(tabaudit.AuditError, match="instance"):
        register_family(LookupFamily)


def awkward_frame():
    days = pd.to_timedelta(np.arange(len(X)), unit="D")
    ratio = np.r_[np.inf, X[1:, 1]]
    return pd.DataFrame(
        {"age": X[:, 0], "ratio": ratio, "seen": pd.Timestamp("2020-01-01") + days, "stay": days}
    )


@pytest.mark.parametrize(
    ("name", "config", "changed"),
    [
        ("v3", {}, ["ratio", "seen"]),
        ("v3", {"TRANSFORM_DATES": True}, ["ratio"]),
        ("v3", {"PASSTHROUGH_INF": True}, ["seen"]),
        ("tabicl", None, ["ratio", "stay"]),
        ("tabdpt", None, []),
    ],
)
def test_only_what_a_model_would_refuse_is_replaced(checkpoint, name, config, changed):
    model, frame = tabaudit.load_model(checkpoint(name), estimators=1), awkward_frame()
    if config:
        model.set_params(inference_config=config)
    prepared = family_of(model).prepare_input(model, frame)
    assert [column for column in frame if not prepared[column].equals(frame[column])] == changed
    pd.testing.assert_frame_equal(frame, awkward_frame())
    for column in changed:
        with pytest.raises((ValueError, TypeError)):
            clone(model).fit(prepared.assign(**{column: frame[column]}), Y)
    model.fit(prepared, Y)
    pd.testing.assert_frame_equal(family_of(model).prepare_input(model, frame), prepared)
    assert np.isfinite(model.predict_proba(prepared)).all()


@pytest.mark.parametrize("name", ["v3", "tabicl", "tabdpt"])
def test_predict_is_the_likeliest_class_unless_it_is_replaced(checkpoint, name):
    fitted = tabaudit.load_model(checkpoint(name), estimators=2).fit(X, Y)
    family = family_of(fitted)
    assert family.predicts_likeliest_class(fitted)
    assert (fitted.predict(X) == fitted.classes_[fitted.predict_proba(X).argmax(1)]).all()
    for method in ("predict", "predict_proba"):
        subclass = type("Cautious", (type(fitted),), {method: lambda self, X: None})
        assert not family.predicts_likeliest_class(subclass(**fitted.get_params(deep=False)))
    fitted.predict = lambda X: None
    assert not family.predicts_likeliest_class(fitted)
