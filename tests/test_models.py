import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import lightgbm.sklearn
import numpy as np
import pandas as pd
import pytest
import torch
from huggingface_hub import constants
from tabpfn.checkpoint import Checkpoint
from tabpfn.settings import settings

import tabaudit
from benchmarks.paper_capture import paper_signals
from pretraining.train import train
from tabaudit.models import hub, nesting, registry
from tests.samples import costs, patients


@pytest.fixture
def mock_hub(checkpoint, tmp_path, monkeypatch):
    """Serves a tiny v2 checkpoint on loopback under any name."""
    torch.save(Checkpoint(checkpoint("v2")).load(), "served.ckpt")
    body = Path("served.ckpt").read_bytes()

    class Hub(BaseHTTPRequestHandler):
        mode, paths = "serve", []

        def do_HEAD(self):
            Hub.paths.append(self.path)
            if Hub.mode == "hang":
                return released.wait(30)
            self.send_response(200 if Hub.mode == "serve" else 403)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    released, server = threading.Event(), ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(
        constants,
        "HUGGINGFACE_CO_URL_TEMPLATE",
        address + "/{repo_id}/resolve/{revision}/{filename}",
    )
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(settings.tabpfn, "model_cache_dir", tmp_path / "tabpfn")
    monkeypatch.delenv("TABPFN_TOKEN", raising=False)
    yield Hub
    released.set()
    server.shutdown()


def test_the_default_model_is_fetched_once_and_named(mock_hub, cli, write_patients):
    write_patients(60)
    result = cli("score --data data.csv --estimators 1 --no-track")
    assert result.out.startswith("Model: tabpfn (TabPFN v2")
    assert "TabPFNClassifier(" in result.out
    assert mock_hub.paths[0].startswith("/Prior-Labs/TabPFN-v2-clf/")
    mock_hub.mode, asked = "refuse", len(mock_hub.paths)
    assert registry.default_model_name("classification") == "tabpfn"
    assert len(mock_hub.paths) == asked


@pytest.mark.parametrize("mode", ["refuse", "hang"])
def test_without_the_hub_the_default_is_mini(mock_hub, mode, monkeypatch):
    mock_hub.mode = mode
    monkeypatch.setattr(hub, "PATIENCE_SECONDS", 0.3)
    assert registry.default_model_name("classification") == "mini"


def test_a_named_model_is_never_replaced(mock_hub):
    mock_hub.mode = "refuse"
    with pytest.raises(tabaudit.AuditError, match="--model PATH"):
        tabaudit.load_model("tabpfn")
    mock_hub.paths.clear()
    with pytest.raises(tabaudit.AuditError, match="TABPFN_TOKEN"):
        tabaudit.load_model("tabpfn-v3")
    assert not mock_hub.paths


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


def test_pretraining_writes_a_checkpoint_that_loads(monkeypatch):
    monkeypatch.setattr("pretraining.train.register_attention_backend", lambda backend: None)
    train("classifier", Path("new-v3.safetensors"), 2, 0, registry.MINI["regression"])
    X, y = patients(60)
    assert tabaudit.load_model("new-v3.safetensors").fit(X, y).predict_proba(X).shape == (60, 2)


@pytest.mark.parametrize("name", registry.RELEASES)
def test_official_weights_where_they_are_cached(name):
    if hub.cached(registry.RELEASES[name][1], "classification") is None:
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
