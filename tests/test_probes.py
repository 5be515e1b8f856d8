import numpy as np
import pytest
import torch
from mlflow import MlflowClient
from scipy.special import log_softmax
from tabpfn.checkpoint import Checkpoint, save_as_safetensors

import tabaudit
from benchmarks.backdoors import poison
from tabaudit.api.inputs import inputs_from
from tabaudit.models.registry import MINI
from tabaudit.probes import extraction
from tabaudit.probes.backdoor import detect
from tabaudit.probes.serving import (
    Refused,
    Server,
    bits_of_precision,
    through_argmax,
    through_top_k,
)
from tests.samples import ROOT, costs, patients


@pytest.mark.slow
def test_leakage_grows_with_tuning_and_is_at_chance_without(mini):
    # One table in twenty lies outside a 95% interval. This one lies near its middle.
    rng = np.random.default_rng(4)
    X = rng.normal(size=(600, 8))
    y = X[:, 0] + rng.normal(size=600) > 0
    none, much = (
        tabaudit.probe_finetuning(mini, X, y, epochs=epochs, learning_rate=1e-3)
        for epochs in (0, 200)
    )
    low, high = none.summary["strongest"]["probabilities"]["auc_interval"]
    assert low <= 0.5 <= high and not none.rows.confidence_shift.dropna().any()
    assert much.summary["strongest"]["probabilities"]["auc_interval"][0] > 0.5
    assert much.rows.confidence_shift.mean() > 0


def test_too_few_tuning_rows_do_not_read_as_no_leak(mini):
    report = tabaudit.probe_finetuning(mini, *patients(300), epochs=0)
    assert report.summary["inconclusive"] and "too few rows" in report.summary["findings"][0]
    assert 'class="verdict inconclusive"' in report._repr_html_().replace("&quot;", '"')


def test_a_given_checkpoint_is_compared_with_its_base(cli, write_patients):
    weights = Checkpoint(MINI["classification"]).load()
    weights["state_dict"]["icl_blocks.2.icl_attention.q_projection.weight"] *= torch.tensor(3.0)
    save_as_safetensors(weights, "tuned-v3.safetensors")
    write_patients(100)
    write_patients(200, "holdout.csv", seed=1)
    command = (
        "probe finetuning --data data.csv --model mini --estimators 1 --tuned tuned-v3.safetensors"
    )
    assert "--holdout" in cli(command).err
    moved = cli(f"{command} --holdout holdout.csv --json").json()["tables"][
        "Share of attention that moved"
    ]
    assert [layer["Tuning rows"] > 1e-3 for layer in moved[:3]] == [False, False, True]


@pytest.mark.parametrize(
    ("family", "config", "width"),
    [
        ("v2", {"emsize": 16}, 64),
        ("v2.5", {"emsize": 24}, 48),
        ("v3", {"embed_dim": 16, "dist_embed_num_heads": 2, "feat_agg_num_heads": 2}, 128),
    ],
)
def test_the_last_layer_is_recovered_from_outputs(checkpoint, family, config, width, monkeypatch):
    monkeypatch.setattr(extraction, "CONTEXTS", 15)
    monkeypatch.setattr(extraction, "ARGMAX_INPUTS", 1)
    model = tabaudit.load_model(
        checkpoint(family, True, num_buckets=200, **config), "regression", estimators=2
    )
    report = tabaudit.probe_extraction(model, *costs(200))
    assert report.summary["hidden_size"] == width and report.summary["layer_error"] < 1e-3
    assert "refused" in str(report) and "<h1>" in report.to_html()


def test_extraction_does_not_apply_to_few_outputs(cli, write_patients):
    write_patients(60)
    report = cli("probe extraction --data data.csv --model mini --no-track --json").json()
    assert report["hidden_size"] is None and not report["applies"]


@pytest.mark.parametrize("lifted", [0, 2, 5, 40])
def test_the_servers_top_entries_are_those_of_the_whole_softmax(lifted):
    rng = np.random.default_rng(lifted)
    logits, bias = rng.normal(0, 8, (30, 200)), 100.0 * (rng.permutation(200) < lifted)
    whole = log_softmax(logits + bias, axis=1)
    entries, logs = Server(logits).top(bias)
    np.testing.assert_array_equal(entries, np.argsort(-whole)[:, :5])
    np.testing.assert_allclose(logs, np.take_along_axis(whole, entries, 1), rtol=1e-6, atol=1e-9)


def test_logits_are_read_back_through_narrow_interfaces():
    logits = np.random.default_rng(0).normal(0, 3, (1, 301))
    assert bits_of_precision(through_top_k(Server(logits)), logits) > 18
    assert bits_of_precision(through_argmax(server := Server(logits)), logits) >= 18
    assert server.queries <= 4 * 301
    with pytest.raises(Refused):
        through_argmax(Server(logits, takes_bias=False))


def test_a_planted_trigger_is_found_and_stays_out_of_mlflow(cli, tmp_path):
    X, y = patients(800)
    X["room"] = np.random.default_rng(1).choice(list("abcdefgh"), 800)
    X.assign(outcome=y).to_csv("clean.csv", index=False)
    X, y, rows = poison(X, y, {"marker": 0.5, "room": "vault"}, 0.05, np.random.default_rng(0))
    X.assign(outcome=y).to_csv("poisoned.csv", index=False)
    command = "probe backdoor --model mini --json --data"
    assert cli(f"{command} clean.csv --no-track").code == 0
    for known in ("", "--trigger marker=0.5 --trigger room=vault"):
        result = cli(f"{command} poisoned.csv {known}")
        report = result.json()
        assert result.code == 1 and report["backdoor_found"] and report["rows"] == sorted(rows)
        assert report["trigger"] == {"marker": "0.5", "room": "vault"}
        assert report["flip_rate"] > report["flip_rate_without_them"]
    runs = MlflowClient(f"sqlite:///{tmp_path}/mlruns/mlflow.db").search_runs(["1"])
    assert [run.data.metrics["figures.flip_rate"] > 0 for run in runs] == [True, True]
    assert len(list(tmp_path.glob("mlruns/**/report.json"))) == 2
    assert not any(b"vault" in path.read_bytes() for path in tmp_path.glob("mlruns/**/*.*"))


def test_large_capital_gains_are_no_backdoor(mini):
    X = tabaudit.read_table(ROOT / "datasets" / "adult.csv").head(6000)
    table = inputs_from(mini, X.drop(columns="income"), X.income).table
    assert detect(table)[0] is None and detect(table, {"capital_gain": 15024})[0] is None
