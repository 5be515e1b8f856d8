"""One contract for every adapter, on tiny random checkpoints from the real libraries."""

import platform
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tabpfn.architectures.shared.attention_backends import registered_attention_backends
from tabpfn.settings import settings

import tabaudit
from benchmarks.checkpoints import FAMILIES, TABPFN
from tabaudit.access import LEVELS
from tabaudit.defenses import DEFENSES, make_defense
from tabaudit.models import cpu, kernel
from tabaudit.models.capture import Request, context_kept, observe
from tabaudit.models.edits import Edit
from tabaudit.models.reference import paper_signals, slow_capture
from tabaudit.threats.membership.amia import peak_signals

N = 48
RNG = np.random.default_rng(0)
X = RNG.normal(size=(2 * N, 4))
Y = (X[:, 0] > 0).astype(int) + (X[:, 1] > 1)


@pytest.fixture
def build(checkpoint):
    def make(family, regression=False, estimators=2, config=None, **settings):
        task = "regression" if regression else "classification"
        model = tabaudit.load_model(
            checkpoint(family, regression, **(config or {})), task, estimators=estimators
        )
        if family in TABPFN:
            model.set_params(inference_precision=torch.float32)
        return model.set_params(**settings)

    return make


def assert_same_attention(seen, expected, tolerance=1e-5):
    for name in ("amia", "entropy"):
        np.testing.assert_allclose(seen.attention[name], expected.attention[name], atol=tolerance)


@pytest.mark.parametrize("family", FAMILIES)
def test_agrees_with_the_slow_reference_and_leaves_predictions(build, family, monkeypatch):
    monkeypatch.setattr(kernel, "CPU_TILE_WEIGHTS", 1)
    fitted = build(family).fit(X[:N], Y[:N])
    # As many queries as context rows, so that shapes can't tell the two calls apart.
    queries = X[N // 2 :][:N]
    seen = tabaudit.capture(fitted, queries)
    amia, entropy = paper_signals(fitted, queries, N)
    np.testing.assert_allclose(seen.probabilities, fitted.predict_proba(queries), atol=1e-5)
    np.testing.assert_allclose(seen.amia, amia, atol=1e-6)
    np.testing.assert_allclose(seen.attention["entropy"], entropy, atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_captured_weights_are_the_ones_that_make_the_output(build, family):
    fitted = build(family, estimators=1).fit(X[:N], Y[:N])
    expected = slow_capture(fitted, X, N).maps
    maps = tabaudit.attention_maps(fitted, X, N)
    for found, weights in zip(maps.values(), expected, strict=True):
        np.testing.assert_allclose(found, weights, atol=1e-6)
    same, reversed_ = (
        observe(fitted, X, Request(edit=Edit(weights=f))).probabilities
        for f in (torch.clone, lambda w: w.flip(-1))
    )
    np.testing.assert_allclose(same, fitted.predict_proba(X), atol=1e-5)
    assert np.abs(reversed_ - same).max() > 1e-5


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_kept_context_is_encoded_once_and_changes_no_answer(build, family, regression):
    fitted = build(family, regression).fit(X[:N], X[:N, 0] if regression else Y[:N])
    queries, rows_seen = X[N:-5], []
    expected = tabaudit.capture(fitted, queries)
    with context_kept(fitted):
        tabaudit.capture(fitted, X[:7])
        hook = part_of_the_first_layer(fitted, family).register_forward_hook(
            lambda _, args, output: rows_seen.append(first_tensor(output).shape[1])
        )
        seen = tabaudit.capture(fitted, queries)
    assert set(rows_seen) == {len(queries)}
    assert_same_attention(seen, expected)
    name = "predictions" if regression else "probabilities"
    np.testing.assert_allclose(getattr(seen, name), getattr(expected, name), atol=1e-4)

    rows_seen.clear()
    fitted.predict(queries)
    hook.remove()
    assert min(rows_seen) >= N + len(queries)
    assert family not in TABPFN or "forward" not in vars(fitted.models_[0])
    assert family != "tabicl" or not fitted.model_.has_cache


def part_of_the_first_layer(fitted, family):
    if family == "tabicl":
        return fitted.model_.icl_predictor.tf_icl.blocks[0]
    if family == "tabdpt":
        return fitted.estimator_.model.transformer_encoder[0].ff.up
    network = fitted.models_[0]
    return (getattr(network, "blocks", None) or network.icl_blocks)[0]


def first_tensor(output):
    return output[0] if isinstance(output, tuple) else output


@pytest.mark.parametrize("family", FAMILIES)
def test_queries_that_nobody_watches_get_the_same_answers(build, family, monkeypatch):
    monkeypatch.setattr(kernel, "CPU_TILE_WEIGHTS", 1)
    fitted, watched = build(family).fit(X[:N], Y[:N]), kernel.FEWEST_QUERIES_PER_TILE + 3
    whole, part = (observe(fitted, X, Request(watched=count)) for count in (len(X), watched))
    np.testing.assert_allclose(part.probabilities, whole.probabilities, atol=1e-5)
    peaks = whole.attention.read(peak_signals)
    for signal, values in part.attention.read(peak_signals).items():
        np.testing.assert_allclose(values, peaks[signal][:watched], atol=1e-5)


def test_a_kept_context_changes_no_answer_where_a_column_varies_in_the_queries_only(build):
    context = X[:N].copy()
    context[:, 3] = np.where(np.arange(N) % 2, 1.0, np.nan)
    fitted = build("v2").fit(context, Y[:N])
    expected = fitted.predict_proba(X[N:])
    with context_kept(fitted):
        fitted.predict_proba(context[:7])
        np.testing.assert_allclose(fitted.predict_proba(X[N:]), expected, atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_attention_follows_a_row_to_its_place(build, family):
    order = RNG.permutation(N)
    model = build(family, estimators=1)
    plain, shuffled = (
        tabaudit.attention_maps(clone(model).fit(X[rows], Y[rows]), X[:N], N)
        for rows in (np.arange(N), order)
    )
    for layer in plain:
        # TabPFN's singular vectors depend a little on the order of rows.
        assert np.corrcoef(plain[layer][..., order].ravel(), shuffled[layer].ravel())[0, 1] > 0.99


@pytest.mark.parametrize("family", FAMILIES)
def test_regressors_give_the_likelihood_of_the_true_value(build, family):
    fitted = build(family, regression=True).fit(X[:N], X[:N, 0] * 3)
    seen, absurd = (tabaudit.capture(fitted, X, y) for y in (X[:, 0] * 3, X[:, 0] + 1e4))
    np.testing.assert_allclose(seen.predictions, fitted.predict(X), atol=1e-3)
    assert np.isfinite(seen.log_likelihood).all()
    assert seen.log_likelihood.mean() > absurd.log_likelihood.mean()
    assert seen.amia.shape == (len(X),)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_every_attack_and_defense_runs(build, family):
    model = build(family, estimators=1)
    report = tabaudit.audit(model, X, Y).to_dict()
    assert set(report["strongest"]) == set(LEVELS)
    assert all(reason.startswith("not needed") for reason in report["not_run"].values())
    for name in DEFENSES:
        budget = {"epsilon": 100, "rows": 50} if name == "private" else {}
        seen = tabaudit.capture(make_defense(name, model, budget).fit(X[:N], Y[:N]), X)
        assert np.isfinite(seen.amia).all() and np.allclose(seen.probabilities.sum(1), 1, atol=1e-4)


@pytest.mark.parametrize("family", ["v3", "v3.5"])
@pytest.mark.parametrize("fit_mode", ["fit_preprocessors", "low_memory", "fit_with_cache"])
def test_matches_tabpfns_own_readout_on_subsampled_contexts(build, family, fit_mode):
    rows = [list(RNG.choice(N, 30)) for _ in range(4)]
    model = build(
        family, estimators=4, fit_mode=fit_mode, inference_config={"SUBSAMPLE_SAMPLES": rows}
    )
    fitted = model.set_params(memory_saving_mode=True).fit(X[:N], Y[:N])
    maps = tabaudit.attention_maps(fitted, X, N)
    for ours, theirs in (("layer 2", "last_icl"), ("decoder", "decoder")):
        np.testing.assert_allclose(
            maps[ours].mean(0), fitted.get_attention_readout(X, theirs), atol=1e-4
        )
    assert np.isfinite(tabaudit.capture(fitted, X).attention["alignment"]).all()


@pytest.mark.parametrize("family", TABPFN)
def test_memory_saving_and_the_cache_change_nothing(build, family, monkeypatch):
    expected = tabaudit.capture(build(family).fit(X[:N], Y[:N]), X)
    assert_same_attention(
        tabaudit.capture(build(family, memory_saving_mode=True).fit(X[:N], Y[:N]), X), expected
    )
    monkeypatch.setattr(settings.tabpfn, "max_batched_test_rows", 40)
    cached = build(family, fit_mode="fit_with_cache", kv_cache_precision="auto").fit(X[:N], Y[:N])
    assert_same_attention(tabaudit.capture(cached, X), expected, 1e-4)


def test_tabicl_with_its_cache(build):
    plain, cached = (
        tabaudit.capture(build("tabicl", kv_cache=on).fit(X[:N], Y[:N]), X) for on in (False, True)
    )
    assert_same_attention(cached, plain)


def test_tabicl_above_ten_classes_maps_each_stage_to_its_rows(build):
    labels = np.arange(N) % 12
    fitted, calls = build("tabicl", estimators=1).fit(X[:N], labels), []
    observe(fitted, X, Request(edit=Edit(keys=lambda call: calls.append(call) or call.k_GJND)))
    stages = [call for call in calls if call.layer == "layer 1"]
    assert (
        [len(call.rows) for call in stages]
        == [call.k_GJND.shape[2] for call in stages]
        == [N, 24, 24]
    )
    assert not set(labels[stages[1].rows]) & set(labels[stages[2].rows])
    np.testing.assert_allclose(
        tabaudit.capture(fitted, X).probabilities, fitted.predict_proba(X), atol=1e-5
    )


def test_tabdpt_retrieval_attends_to_each_querys_neighbors(build):
    model = build("tabdpt", context_size=7, estimator__context_reduction="retrieval")
    fitted = model.fit(X[:N], Y[:N])
    weights = tabaudit.attention_maps(fitted, X[:N], N)["layer 1"][0]
    assert ((weights > 0).sum(1) == 7).all() and (np.diag(weights) > 0).all()
    np.testing.assert_allclose(
        tabaudit.capture(fitted, X).probabilities, fitted.predict_proba(X), atol=1e-5
    )


def test_tabdpts_own_estimator_with_many_classes(build):
    raw = clone(build("tabdpt").estimator)
    raw.fit(X[:N], np.arange(N) % 12)
    np.testing.assert_allclose(
        tabaudit.capture(raw, X).probabilities, raw.predict_proba(X), atol=1e-5
    )


def test_a_member_attends_to_its_own_row(mini):
    votes = tabaudit.attention_maps(clone(mini).fit(X[:N], Y[:N]), X[:N], N)
    pooled = sum(np.log(weights + 1e-30).sum(0) for weights in votes.values())
    assert (pooled.argmax(1) == np.arange(N)).mean() > 0.5


def test_sees_through_a_pipeline(build):
    model = build("v2")
    piped = make_pipeline(StandardScaler(), clone(model)).fit(X[:N], Y[:N])
    by_hand = model.fit(piped[0].transform(X[:N]), Y[:N])
    assert_same_attention(
        tabaudit.capture(piped, X), tabaudit.capture(by_hand, piped[0].transform(X))
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_nothing_is_left_behind_after_an_exception(build, family):
    fitted = build(family).fit(X[:N], Y[:N])
    network = fitted.estimator_.model if family == "tabdpt" else fitted.model_

    def state():
        modules = [
            (len(m._forward_hooks), len(m._forward_pre_hooks), sorted(vars(m)))
            for m in network.modules()
        ]
        return modules, registered_attention_backends(), torch._C._len_torch_function_stack()

    expected, before = fitted.predict_proba(X), state()
    with pytest.raises(ZeroDivisionError):
        observe(fitted, X, Request(edit=Edit(keys=lambda call: 1 / 0)))
    assert state() == before
    np.testing.assert_array_equal(fitted.predict_proba(X), expected)


def test_an_unknown_architecture_is_refused_by_name(build):
    fitted = build("v3").fit(X[:N], Y[:N])
    fitted.model_.__class__ = type("TabPFNV9", (type(fitted.model_),), {})
    with pytest.raises(tabaudit.AuditError, match="TabPFNV9"):
        tabaudit.capture(fitted, X)


@pytest.mark.parametrize("family", ["v2", "v3", "tabicl"])
def test_the_private_fast_product_agrees_with_the_public_one(build, family, monkeypatch):
    fitted = build(family).fit(X[:N], Y[:N])
    monkeypatch.setattr(cpu, "SMALLEST_PRODUCT", 1)
    monkeypatch.setattr(kernel, "CPU_TILE_WEIGHTS", 1)

    monkeypatch.setattr(cpu, "onednn_is_faster", lambda: platform.machine() == "x86_64")

    # The watched queries end inside a tile.
    def peaks():
        seen = observe(fitted, X, Request(watched=N + 3))
        return replace(
            seen, attention={s.label: v for s, v in seen.attention.read(peak_signals).items()}
        )

    fast, fast_maps = peaks(), tabaudit.attention_maps(fitted, X, N)
    monkeypatch.setattr(cpu, "onednn_is_faster", lambda: False)
    slow, slow_maps = peaks(), tabaudit.attention_maps(fitted, X, N)
    assert_same_attention(fast, slow)
    for layer, weights in slow_maps.items():
        np.testing.assert_allclose(fast_maps[layer], weights, atol=1e-6)
    for name in (name for name in slow.attention if "/" in name):
        np.testing.assert_allclose(fast.attention[name], slow.attention[name], atol=1e-5)
    np.testing.assert_allclose(fast.probabilities, slow.probabilities, atol=1e-5)


def test_agreement_is_the_peak_of_the_heads_product(build, monkeypatch):
    monkeypatch.setattr(cpu, "SMALLEST_PRODUCT", 1)
    fitted = build("v3", estimators=1).fit(X[:N], Y[:N])
    product = np.log(tabaudit.attention_maps(fitted, X, N)["layer 2"]).mean(0)
    expected = product.max(1) - np.logaddexp.reduce(product, axis=1)
    found = tabaudit.capture(fitted, X).attention["layer 2/agreement"]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_no_tensor_has_the_size_of_queries_times_context(mini):
    rows = np.random.default_rng(0).normal(size=(4000, 1))
    fitted = clone(mini).fit(rows[:2500], rows[:2500, 0] > 0)
    with torch.profiler.profile(profile_memory=True) as profile:
        tabaudit.capture(fitted, rows)
    assert max(event.self_cpu_memory_usage for event in profile.events()) < 4000 * 2500 * 4 / 2


def test_an_all_missing_column_works_and_the_callers_rows_stay(mini):
    frame = pd.DataFrame(X).add_prefix("c").assign(gone=np.nan, huge=np.inf)
    before = frame.copy()
    assert tabaudit.audit(mini, frame, Y).rows["risk"].between(0, 1).all()
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("family", ["v2", "v3"])
def test_a_gpu_agrees_with_the_reference(build, family):
    fitted = build(family, device="cuda").fit(X[:N], Y[:N])
    seen = tabaudit.capture(fitted, X)
    np.testing.assert_allclose(seen.probabilities, fitted.predict_proba(X), atol=1e-4)
    np.testing.assert_allclose(seen.amia, paper_signals(fitted, X, N)[0], atol=1e-4)
