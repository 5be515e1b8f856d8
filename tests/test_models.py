from pathlib import Path

import lightgbm.sklearn
import numpy as np
import pandas as pd
import pytest
import torch

import tabaudit
from pretraining.train import train
from tabaudit.models import hub, nesting, registry
from tabaudit.models.reference import paper_signals
from tests.samples import costs, patients


@pytest.mark.parametrize("name", ["bad.ckpt", "bad.safetensors"])
def test_a_corrupt_checkpoint_is_named(name):
    Path(name).write_bytes(registry.MINI["classification"].read_bytes()[:5000])
    with pytest.raises(tabaudit.AuditError, match=f"{name} can't be loaded"):
        tabaudit.load_model(name)


def test_a_checkpoint_that_would_run_code_is_refused(monkeypatch):
    class Payload:
        def __reduce__(self):
            return Path("ran").touch, ()

    torch.save({"config": Payload()}, "evil.ckpt")
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    with pytest.raises(tabaudit.AuditError):
        tabaudit.load_model("evil.ckpt")
    assert not Path("ran").exists()


def test_limits_of_a_model_are_named_before_any_fit(checkpoint):
    X = np.random.default_rng(0).normal(size=(200, 501))
    with pytest.raises(tabaudit.AuditError, match=r"at most 500 columns.*at most 10 classes"):
        tabaudit.audit(tabaudit.load_model(checkpoint("v2")), X, np.arange(200) % 11)


def test_a_classifiers_weights_are_no_regressor(checkpoint):
    with pytest.raises(tabaudit.AuditError):
        tabaudit.load_model(checkpoint("v3"), "regression")


def test_models_lists_licenses(cli):
    listed = {entry["name"]: entry for entry in cli("models --json").json()}
    assert "non-commercial" in listed["tabpfn-v3.5"]["license"]
    assert listed["tabicl"]["installed"] and listed["mini"]["cached"]
    assert "real-tabpfn" in cli("models").out


def test_mini_is_small_and_has_learned():
    assert sum(path.stat().st_size for path in registry.MINI.values()) < 8e6
    for task, (X, y), least in (
        ("classification", patients(600), 0.75),
        ("regression", costs(600), 0.9),
    ):
        assert (
            tabaudit.load_model("mini", task).fit(X[:300], y[:300]).score(X[300:], y[300:]) > least
        )


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="needs torch 2.9")
@pytest.mark.slow
def test_pretraining_writes_a_checkpoint_that_loads(monkeypatch):
    monkeypatch.setattr("pretraining.train.register_attention_backend", lambda backend: None)
    train("classifier", Path("new-v3.safetensors"), 2, 0, registry.MINI["regression"])
    X, y = patients(60)
    assert tabaudit.load_model("new-v3.safetensors").fit(X, y).predict_proba(X).shape == (60, 2)


@pytest.mark.parametrize("name", registry.releases())
def test_official_weights_where_they_are_cached(name):
    if hub.cached(registry.releases()[name][1], "classification") is None:
        pytest.skip(f"{name} is not cached")
    X, y = patients(200)
    model = tabaudit.load_model(name, estimators=1, device="cpu")
    report = tabaudit.audit(model, X, y)
    assert report.summary["model"]["name"] == name and report.verdict == "fail"
    seen = tabaudit.capture(model.fit(X[:100], y[:100]), X)
    np.testing.assert_allclose(seen.amia, paper_signals(model, X, 100)[0], atol=0.02)


def test_mini_keeps_a_wide_tables_telling_column_and_ranks_on_one_thread(mini, monkeypatch):
    threads, train = [], lightgbm.sklearn.train

    def note(params, **more):
        threads.append(params["num_threads"])
        return train(params, **more)

    monkeypatch.setattr(lightgbm.sklearn, "train", note)
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 300)))
    y = (X[217] > 0).to_numpy()
    assert nesting.fit(mini, X[:300], y[:300]).score(X[300:].to_numpy(), y[300:]) > 0.8
    assert threads == [1]
