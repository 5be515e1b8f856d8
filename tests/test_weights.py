"""Where weights come from, and how they are named. No test goes beyond loopback."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import constants, file_download, hf_hub_url
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tabpfn import TabPFNClassifier, TabPFNRegressor, browser_auth, model_loading
from tabpfn.checkpoint import Checkpoint
from tabpfn.settings import settings

import tabaudit
from tabaudit.models import hub, registry
from tabaudit.models.hashing import file_sha256
from tabaudit.models.registry import family_of
from tabaudit.models.weights import with_own_weights

X = np.random.default_rng(0).normal(size=(30, 3))
Y = (X[:, 0] > 0).astype(int)
V3_5_REPOSITORY, V3_5_FILE = registry.releases()["tabpfn-v3.5"][1].classification


def facts(estimator):
    return family_of(estimator).facts(estimator)


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.fixture
def mock_hub(checkpoint, tmp_path, monkeypatch):
    """Serves a tiny v2 checkpoint on loopback under any name, and TabPFN's license checks."""
    torch.save(Checkpoint(checkpoint("v2")).load(), "served.ckpt")
    body = Path("served.ckpt").read_bytes()

    class Hub(BaseHTTPRequestHandler):
        mode, paths, license_accepted = "serve", [], True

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
            if self.path.startswith(("/protected/", "/account/license/")):
                self.send_response(200 if self.headers["Authorization"] == "Bearer saved" else 401)
                self.end_headers()
                self.wfile.write(json.dumps({"accepted": Hub.license_accepted}).encode())
                return
            self.do_HEAD()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    released, server = threading.Event(), ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    # Older versions of the hub's client keep a copy of the template.
    for module in (constants, file_download):
        monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
    assert hf_hub_url("owner/name", "file").startswith(address), "the client must stay offline"
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(settings.tabpfn, "model_cache_dir", tmp_path / "tabpfn")
    monkeypatch.delenv("TABPFN_TOKEN", raising=False)
    monkeypatch.setattr(settings.tabpfn, "auth_api_url", address)
    monkeypatch.setattr(settings.tabpfn, "auth_gui_url", address)
    # These would go to fixed addresses, and to the tokens in the home folder.
    monkeypatch.setattr(browser_auth, "_get_license_name", lambda repository: "license")
    monkeypatch.setattr(model_loading, "_version_has_direct_download_option", lambda version: False)
    monkeypatch.setattr(browser_auth, "_CACHE_DIR", tmp_path)
    monkeypatch.setattr(browser_auth, "_TOKEN_FILE", tmp_path / "token")
    monkeypatch.setattr(browser_auth, "_CLIENT_TOKEN_FILE", tmp_path / "client-token")
    monkeypatch.setattr(browser_auth, "_accepted_repos", set())
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "hub-token"))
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


def test_a_saved_token_fetches_gated_weights(mock_hub):
    Path("token").write_text("saved")
    weights = Path(tabaudit.load_model("tabpfn-v3").model_path)
    assert weights.read_bytes() == Path("served.ckpt").read_bytes()


@pytest.mark.parametrize(
    "load", [lambda: tabaudit.load_model("tabpfn-v3"), lambda: facts(TabPFNClassifier())]
)
def test_a_license_that_is_not_accepted_says_where_to_accept_it(mock_hub, load):
    Path("token").write_text("saved")
    mock_hub.license_accepted = False
    with pytest.raises(tabaudit.AuditError, match=r"Accept it once at http://127\.0\.0\.1"):
        load()


def test_offline_a_plain_estimator_without_weights_asks_nobody(mock_hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(browser_auth, "_get_license_name", pytest.fail)
    with pytest.raises(tabaudit.AuditError, match=f"{V3_5_FILE} are not in"):
        facts(TabPFNClassifier())


def put_in_the_hubs_cache(weights, repository, file):
    folder = Path("hub", f"models--{repository.replace('/', '--')}")
    blob, link = folder / "blobs" / sha256(weights), folder / "snapshots" / ("a" * 40) / file
    for path in (blob, link, folder / "refs" / "main"):
        path.parent.mkdir(parents=True)
    (folder / "refs" / "main").write_text("a" * 40)
    shutil.copyfile(weights, blob)
    link.symlink_to(Path("..", "..", "blobs", blob.name))
    return link


@pytest.mark.parametrize(
    ("name", "family"), [("tabpfn-v3.5", "v3.5"), ("tabicl", "tabicl"), ("tabdpt", "tabdpt")]
)
def test_weights_load_from_the_hubs_cache(mock_hub, checkpoint, name, family):
    source = registry.releases()[name][1].classification
    link = put_in_the_hubs_cache(checkpoint(family), *source)
    for given in (name, link):
        fitted = tabaudit.load_model(given, estimators=1).fit(X, Y)
        assert registry.name_of(facts(fitted).weights) == name
        assert facts(fitted).weights_sha256 == sha256(checkpoint(family))
    assert not mock_hub.paths


def test_a_cache_that_takes_no_copy_is_named(mock_hub, checkpoint):
    put_in_the_hubs_cache(checkpoint("v3.5"), V3_5_REPOSITORY, V3_5_FILE)
    Path("tabpfn").write_text("a file in the folder's place")
    with pytest.raises(tabaudit.AuditError, match="TABPFN_MODEL_CACHE_DIR"):
        tabaudit.load_model("tabpfn-v3.5")


@pytest.mark.parametrize("kind", [TabPFNClassifier, TabPFNRegressor])
@pytest.mark.parametrize("path", ["auto", None, V3_5_FILE, Path(V3_5_FILE)])
def test_weights_are_found_as_tabpfn_finds_them(mock_hub, checkpoint, tmp_path, kind, path):
    Path("tabpfn").mkdir()
    weights = shutil.copyfile(checkpoint("v3.5"), tmp_path / "tabpfn" / V3_5_FILE)
    found = facts(kind(model_path=path))
    assert (found.weights, found.weights_sha256) == (weights, sha256(weights))


def test_a_list_of_checkpoints_has_a_hash_of_its_own(checkpoint):
    first, second = checkpoint("v3"), checkpoint("v3", nlayers=1)
    lists = ([first], [second], [first, second], [second, first])
    hashes = [facts(TabPFNClassifier(model_path=paths)).weights_sha256 for paths in lists]
    assert hashes[0] == sha256(first) and len(set(hashes) - {None}) == len(lists)


def nudge(fitted):
    network = fitted.estimator_.model if hasattr(fitted, "estimator_") else fitted.model_
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.mul_(1.1)
    return fitted


@pytest.mark.parametrize(("family", "task"), [("v3", "classification"), ("v2", "regression")])
def test_weights_changed_in_memory_are_the_ones_that_are_audited(checkpoint, family, task):
    weights = checkpoint(family, task == "regression")
    model = tabaudit.load_model(weights, task, estimators=1)
    in_half = clone(model).set_params(inference_precision=torch.bfloat16).fit(X, Y)
    in_half.predict(X)
    assert facts(in_half).weights == weights and with_own_weights(in_half) is in_half
    tuned = nudge(clone(model).fit(X, Y))
    assert facts(tuned).weights is None
    assert facts(tuned).weights_sha256 not in (None, sha256(weights))
    copy = clone(with_own_weights(make_pipeline(StandardScaler(), tuned)))[-1]
    assert facts(copy).weights_sha256 == facts(tuned).weights_sha256
    method = "predict" if task == "regression" else "predict_proba"
    outputs = [getattr(m, method)(X) for m in (tuned, copy.fit(X, Y), model.fit(X, Y))]
    np.testing.assert_array_equal(outputs[0], outputs[1])
    assert not np.array_equal(outputs[0], outputs[2])


@pytest.mark.parametrize("family", ["tabicl", "tabdpt"])
def test_weights_that_copies_would_lose_are_refused(checkpoint, family):
    fitted = tabaudit.load_model(checkpoint(family), estimators=1).fit(X, Y)
    assert with_own_weights(fitted) is fitted
    assert facts(nudge(fitted)).weights_sha256 not in (None, sha256(checkpoint(family)))
    with pytest.raises(tabaudit.AuditError, match="Save the weights"):
        with_own_weights(fitted)


def test_a_file_is_hashed_once_until_it_changes(monkeypatch):
    path, digests, digest = Path("weights"), [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *args: digests.append(1) or digest(*args))
    for content in (b"old", b"newer"):
        path.write_bytes(content)
        assert file_sha256(path) == file_sha256(path) == sha256(path)
    assert len(digests) == 2
