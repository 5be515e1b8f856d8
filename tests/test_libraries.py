"""Settings and machines on which the model libraries take another way."""

import numpy as np
import pytest
import torch
from sklearn.base import clone
from tabpfn.architectures.shared import attention_backends
from tabpfn.architectures.shared.scaled_dot_product_attention import scaled_dot_product_attention

import tabaudit
from tabaudit.defenses import AggregatedKeys, AttentionDropout
from tabaudit.models.capture import Request, observe
from tabaudit.models.edits import Edit
from tabaudit.models.registry import MINI, family_of

N = 48
X = np.random.default_rng(0).normal(size=(2 * N, 4))
Y = (X[:, 0] > 0).astype(int)


def in_float32(weights, task="classification", estimators=2, **settings):
    model = tabaudit.load_model(weights, task, estimators=estimators)
    return model.set_params(inference_precision=torch.float32, **settings)


def test_with_two_gpus_a_named_model_takes_the_first(monkeypatch):
    family = family_of(tabaudit.load_model("mini"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert family.build(MINI["classification"], "classification", None, "auto").device == "cuda:0"
    with pytest.raises(tabaudit.AuditError, match="no device 'cuda:2'"):
        tabaudit.load_model("mini", device="cuda:2")


@pytest.mark.parametrize("fit_mode", ["fit_preprocessors", "low_memory", "fit_with_cache"])
def test_an_estimator_on_two_devices_is_captured_as_on_one(checkpoint, fit_mode):
    model = in_float32(checkpoint("v3"), estimators=4, fit_mode=fit_mode)
    on_two = clone(model).set_params(device=["cpu:0", "cpu:1"]).fit(X[:N], Y[:N])
    seen, expected = tabaudit.capture(on_two, X), tabaudit.capture(model.fit(X[:N], Y[:N]), X)
    np.testing.assert_allclose(seen.amia, expected.amia, atol=1e-5)
    np.testing.assert_allclose(seen.probabilities, on_two.predict_proba(X), atol=1e-5)
    assert len(on_two.executor_.get_devices()) == 2


@pytest.mark.parametrize("fit_mode", ["fit_preprocessors", "low_memory", "fit_with_cache"])
def test_members_that_tabpfn_regroups_by_width_keep_their_rows(checkpoint, fit_mode):
    # Their inputs have one shape until the SVD adds columns to every other member's.
    steps = [{"name": "none", "global_transformer_name": svd} for svd in ("svd", None)]
    config = {
        "SUBSAMPLE_SAMPLES": 20,
        "ENABLE_GPU_PREPROCESSING": True,
        "PREPROCESS_TRANSFORMS": steps,
    }
    model = in_float32(checkpoint("v3"), estimators=4, fit_mode=fit_mode, inference_config=config)
    fitted = model.fit(X[:N], Y[:N])
    found = tabaudit.attention_maps(fitted, X, N)["decoder"].mean(0)
    np.testing.assert_allclose(found, fitted.get_attention_readout(X, "decoder"), atol=1e-5)


@pytest.mark.parametrize("family", ["v2", "v3", "v3.5"])
def test_a_regressors_last_layer_is_the_one_behind_its_buckets(checkpoint, family):
    fitted = in_float32(checkpoint(family, True), "regression", 1).fit(X[:N], X[:N, 0])
    adapter = family_of(fitted)
    assert len(adapter.output_layer(fitted)) == adapter.logits(fitted, X).shape[1]
    with torch.no_grad():
        adapter.output_layer(fitted).zero_()
    assert np.ptp(fitted.predict(X)) < 1e-5


def test_a_constant_target_has_no_attention(checkpoint):
    fitted = in_float32(checkpoint("v3", True), "regression").fit(X[:N], np.zeros(N))
    with pytest.raises(tabaudit.AuditError, match="single value"):
        tabaudit.capture(fitted, X)


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize(("estimators", "passes"), [(None, 8), (1, 1), (3, 3)])
def test_tabdpt_predicts_with_the_passes_asked_for(checkpoint, task, estimators, passes):
    model = tabaudit.load_model(checkpoint("tabdpt"), task, estimators=estimators)
    fitted, runs = model.fit(X[:N], Y[:N]), []
    expected = fitted.estimator_.predict(X, n_ensembles=passes, seed=0)
    fitted.estimator_.model.register_forward_hook(lambda *_: runs.append(1))
    np.testing.assert_array_equal(fitted.predict(X), expected)
    assert len(runs) == passes
    if task == "classification":
        fitted.predict_proba(X)
        assert len(runs) - passes == (estimators or 1)
        assert family_of(fitted).predicts_likeliest_class(fitted) == (estimators is not None)


class RecordingKernel:
    """Stands in for TabPFN's kernels for Apple's GPUs."""

    name = "recording"

    def __init__(self):
        self.shapes = []

    def is_preferred(self, spec):
        return True

    def run(self, q, k, v, **_):
        self.shapes.append((q.shape[1], k.shape[1]))
        return scaled_dot_product_attention(q, k, v, backend=None)


def test_context_rows_go_through_the_kernel_that_tabpfn_prefers(checkpoint):
    fitted, kernel = in_float32(checkpoint("v3"), estimators=1).fit(X[:N], Y[:N]), RecordingKernel()
    attention_backends.register_attention_backend(kernel)
    try:
        tabaudit.capture(fitted, X)
    finally:
        attention_backends.unregister_attention_backend(kernel.name)
    assert kernel.shapes.count((N, N)) == len(fitted.model_.icl_blocks)


def test_aggregated_keys_need_no_operation_that_a_mac_lacks(mini, monkeypatch):
    for owner in (torch, torch.Tensor):
        monkeypatch.setattr(owner, "mode", pytest.fail)
    with_a_rare_class = np.r_[2, Y[1:N]]
    probabilities = AggregatedKeys(mini).fit(X[:N], with_a_rare_class).predict_proba(X)
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-5)


@pytest.mark.parametrize("family", ["v3", "v3.5"])
def test_an_edit_reaches_every_class_when_the_decoder_attends_in_chunks(checkpoint, family):
    # Heads that are 4 wide need three calls for 10 classes, as 64 wide ones do for 130.
    weights, labels = checkpoint(family, decoder_head_dim=4), np.arange(N) % 10
    model = in_float32(weights, estimators=1, softmax_temperature=1.0)
    fitted = clone(model).fit(X[:N], labels)
    seen = tabaudit.capture(fitted, X)
    np.testing.assert_allclose(seen.probabilities, fitted.predict_proba(X), atol=1e-6)
    evenly = observe(fitted, X, Request(edit=Edit(keys=lambda call: call.k_GJND * 0)))
    np.testing.assert_allclose(evenly.probabilities - np.bincount(labels) / N, 0, atol=1e-4)
    dropping = AttentionDropout(model, random_state=0).fit(X[:N], labels)
    votes = tabaudit.attention_maps(dropping, X, N)["decoder"].mean(0) @ np.eye(10)[labels]
    np.testing.assert_allclose(dropping.predict_proba(X), votes, atol=1e-4)
