"""The doctor passes every sound model, and catches a capture that is broken."""

import dataclasses

import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tabpfn import TabPFNClassifier

import tabaudit
from benchmarks.checkpoints import FAMILIES
from tabaudit.defenses import AttentionDropout
from tabaudit.models import doctor, tabpfn_attention
from tabaudit.models.doctor import examine, require_sound
from tabaudit.models.tap import Tap

CHECKS = ["attention weights", "attention scores", "predictions"]
SUBSAMPLED = {"inference_config": {"SUBSAMPLE_SAMPLES": [[500, 600, 700]]}}
RETRIEVING = {"context_size": 1000, "estimator__context_reduction": "retrieval"}
BFLOAT16 = {"inference_precision": torch.bfloat16}


@pytest.fixture(autouse=True)
def nothing_examined_yet(monkeypatch):
    monkeypatch.setattr(doctor, "_found_sound", set())


@pytest.fixture
def build(checkpoint):
    def make(family, task="classification", **settings):
        weights = "mini" if family == "mini" else checkpoint(family, task == "regression")
        return tabaudit.load_model(weights, task).set_params(**settings)

    return make


def assert_sound(checks):
    assert [(check.name, check.held) for check in checks] == [(n, True) for n in CHECKS], checks


def failed(checks):
    return [check.name for check in checks if not check.held]


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_is_sound(build, family, task):
    assert_sound(examine(build(family, task), quick=True))


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("mini", BFLOAT16),
        ("mini", {"fit_mode": "fit_with_cache", "random_state": None} | SUBSAMPLED),
        ("v2.5", {"memory_saving_mode": True} | SUBSAMPLED),
        ("v2", {"fit_mode": "fit_with_cache", "categorical_features_indices": [17]}),
        ("v3.5", {"fit_mode": "low_memory", "inference_config": {"N_ESTIMATORS": 16}}),
        ("v3", {"device": ["cpu:0", "cpu:1"], "group_col": "patient", "presets": "grouped"}),
        ("tabicl", {"kv_cache": True, "use_amp": True}),
        ("tabdpt", {"context_size": 1000}),
        ("tabdpt", RETRIEVING),
    ],
)
def test_no_setting_raises_a_false_alarm(build, family, settings):
    assert_sound(examine(build(family, **settings), quick=True))


def test_the_thorough_examination_sees_through_wrappers(build):
    wrapped = make_pipeline(StandardScaler(), AttentionDropout(build("mini")))
    assert_sound(examine(wrapped, quick=False))


def test_a_model_without_attention_has_nothing_to_examine():
    assert examine(LogisticRegression(), quick=True) == ()
    require_sound(LogisticRegression())


def scale_attention_wrongly(monkeypatch, factor):
    attend = Tap.attend
    monkeypatch.setattr(
        Tap,
        "attend",
        lambda tap, q, k, v, scale, usual: attend(tap, q, k, v, scale * factor, usual),
    )


@pytest.mark.parametrize(
    ("family", "settings"), [("v2", {}), ("v3.5", BFLOAT16), ("tabicl", {}), ("tabdpt", {})]
)
def test_a_scale_that_is_five_percent_off_stops_the_audit(build, monkeypatch, family, settings):
    scale_attention_wrongly(monkeypatch, 1.05)
    with pytest.raises(tabaudit.AuditError, match=r"can't be trusted.*attention weights differ"):
        require_sound(build(family, **settings))


@pytest.mark.parametrize(("family", "settings"), [("v3", SUBSAMPLED), ("tabdpt", RETRIEVING)])
def test_attention_on_the_wrong_rows_is_caught(build, monkeypatch, family, settings):
    report = Tap._report
    monkeypatch.setattr(
        Tap,
        "_report",
        lambda tap, call, *rest: report(
            tap, dataclasses.replace(call, rows=call.rows.roll(1)), *rest
        ),
    )
    assert "attention weights" in failed(examine(build(family, **settings), quick=True))


def test_a_layer_that_capture_misses_is_caught(build, monkeypatch):
    monkeypatch.setattr(tabpfn_attention, "_hook_decoder", lambda *_: None)
    assert "attention weights" in failed(examine(build("v3"), quick=True))


def test_a_changed_prediction_is_caught_where_the_weights_are_right(build, monkeypatch):
    votes = tabpfn_attention._Votes
    monkeypatch.setattr(tabpfn_attention, "_Votes", lambda labels: votes(labels.roll(1, -1)))
    assert failed(examine(build("mini"), quick=True)) == ["predictions"]


def test_a_capture_that_crashes_stops_the_audit(build, monkeypatch):
    monkeypatch.setattr(Tap, "attend", lambda *_: 1 / 0)
    with pytest.raises(tabaudit.AuditError, match="Capture failed"):
        require_sound(build("v3"))


def test_a_model_that_takes_only_its_own_table_is_no_mismatch(checkpoint):
    class Ward(TabPFNClassifier):
        def fit(self, X, y):
            return super().fit(X[["age"]], y)

    model = Ward(model_path=checkpoint("v3"))
    assert failed(examine(model, quick=True)) == ["model runs"]
    require_sound(model)


def test_each_model_but_mini_is_examined_once(build, monkeypatch):
    examined = []
    monkeypatch.setattr(doctor, "examine", lambda model, quick: examined.append(model) or ())
    models = [build("mini"), build("v3"), build("v3"), build("v3", **BFLOAT16), build("v2")]
    for model in models:
        require_sound(model)
    assert examined == [models[1], models[3], models[4]]
