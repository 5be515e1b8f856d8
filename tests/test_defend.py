"""Defend, sweep, and gating the file that defend wrote."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from tabpfn import TabPFNClassifier

import tabaudit
from tabaudit.api.inputs import inputs_from
from tabaudit.defenses import KAnonymousContext
from tabaudit.defenses.description import Situation
from tabaudit.gate.policy import WantedLimits
from tabaudit.models.identity import facts
from tabaudit.models.registry import MINI
from tabaudit.results.figures import AttackResult, Utility
from tabaudit.results.sweep import SweptSetting
from tabaudit.workflows import sweep
from tests.samples import costs, patients

QUIET = "--no-track --json"
LINEAR = "--model tests.test_defend:linear"


def linear():
    return LogisticRegression(max_iter=30)


def test_the_whole_way(cli, write_patients):
    write_patients(1600, patient_id=[f"P{i}" for i in range(1600)])
    made = cli(
        "defend --data data.csv --model mini --estimators 1 --output safe.csv --out made "
        "--no-track --redraw 250 --columns 3"
    )
    report = tabaudit.Report.load("made").summary
    assert (made.code, report["before"]["verdict"], report["after"]["verdict"]) == (
        0,
        "fail",
        "pass",
    )
    assert report["after"]["access"] == "context" and report["defense"]["k_achieved"] >= 10
    assert report["utility_change"]["roc_auc"] > -0.03
    safe = pd.read_csv("safe.csv")
    assert list(safe) == ["age", "pressure", "marker", "ward", "outcome"]
    reserved = json.loads(Path("safe.csv.manifest.json").read_text())["reserved_rows"]
    assert not set(safe.pressure) & set(pd.read_csv("data.csv").drop(reserved).pressure)
    X, y = patients(300, seed=5)
    assert (
        TabPFNClassifier(model_path=MINI["classification"])
        .fit(safe[list(X)], safe.outcome)
        .score(X, y)
        > 0.72
    )
    printed = next(line for line in made.out.splitlines() if line.startswith("  tabaudit check"))
    # The file is a fresh draw, and 320 reserved rows give wide intervals.
    gate = cli(f"check {QUIET} --max-auc 0.7 --max-tpr 1", *shlex.split(printed)[2:])
    assert gate.json()["strongest"]["attention"]["auc"] < 0.6
    assert (gate.code, gate.json()["context_size"]) == (0, 1280)


@pytest.fixture
def defended(cli, write_patients):
    write_patients(2500)
    made = cli(f"defend --data data.csv {LINEAR} --output safe.csv {QUIET}")
    assert made.code == 0
    return made.json()


def test_the_search_the_manifest_and_a_doctored_file(cli, defended):
    holding = [t for t in defended["search"] if "utility" in t and t["excess"] <= 0]
    assert any(trial["settings"].items() <= defended["defense"].items() for trial in holding)
    manifest = json.loads(Path("safe.csv.manifest.json").read_text())
    assert len(manifest["reserved_rows"]) == 500 and "random_state" not in manifest["settings"]
    assert "not people" in cli(f"check --data safe.csv {LINEAR}").err

    data, gate = (
        pd.read_csv("data.csv"),
        f"check {LINEAR} --context safe.csv --access context {QUIET} --data",
    )
    member = data.drop(manifest["reserved_rows"]).head(1)
    pd.concat([pd.read_csv("safe.csv"), member]).to_csv("safe.csv", index=False)
    doctored = cli(f"{gate} data.csv")
    assert doctored.code == 1 and doctored.json()["unique_rows_verbatim"] == 1
    data.head(2000).to_csv("other.csv", index=False)
    assert "was not made from" in cli(f"{gate} other.csv").err


def test_a_file_of_barely_changed_rows_fails_without_a_manifest(cli, write_patients):
    data = pd.read_csv(write_patients(500))
    write_patients(300, "holdout.csv", seed=1)
    data.assign(pressure=data.pressure + 0.01).to_csv("noisy.csv", index=False)
    result = cli(
        f"check --data data.csv {LINEAR} --context noisy.csv --holdout holdout.csv --access "
        f"context {QUIET}"
    )
    assert result.code == 1 and result.json()["strongest"]["context"]["auc"] > 0.95


def test_a_defense_that_fails_writes_nothing(cli, write_patients):
    write_patients(500)
    Path("safe.csv").write_text("earlier")
    result = cli(
        f"defend --data data.csv {LINEAR} --output safe.csv --k 5 --share 0.2 --access context "
        "--no-track"
    )
    assert (
        result.code == 1
        and "came closest" in result.out
        and "rows left as they were 320" in result.out
    )
    assert Path("safe.csv").read_text() == "earlier" and not Path("safe.csv.manifest.json").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--output data.csv", "is an input"),
        ("--output safe.csv --defense keys", "changes no rows"),
        ("--output safe.csv --defense private", "--epsilon"),
        ("--output safe.csv --alpha 0.5", "no setting --alpha"),
        ("--output safe.csv", ".parquet"),
    ],
)
def test_defend_refuses_before_any_work(cli, write_patients, options, message):
    before = write_patients(100, remark="=1+1").read_bytes()
    result = cli(f"defend --data data.csv --model mini {options}")
    assert result.code == 2 and message in result.err
    assert Path("data.csv").read_bytes() == before and not Path("safe.csv").exists()


def test_a_private_context_as_parquet(cli, write_patients):
    write_patients(2500, remark="=1+1")
    made = cli(
        f"defend --data data.csv {LINEAR} --defense private --epsilon 2 --output safe.parquet "
        f"{QUIET}"
    )
    assert made.code == 0 and set(pd.read_parquet("safe.parquet").remark.dropna()) == {"=1+1"}


@pytest.mark.parametrize(("classes", "verdict"), [(2, "fail"), (3, "pass")])
def test_lost_classes_are_told_and_one_class_is_no_context(classes, verdict):
    X = np.random.default_rng(0).normal(size=(1500, 2))
    y = np.where(np.arange(1500) < 6, 9, (X[:, 0] > 0) * (classes - 2))
    report = tabaudit.defend(LogisticRegression(), X, y, k=10, redraw=250)
    assert report.verdict == verdict and (report.context is None) == (verdict == "fail")
    assert f"keeps {classes - 1} of the {classes} classes" in str(report)


def test_a_context_without_a_varying_column_is_blamed_on_its_size():
    X, y = costs(60)
    with pytest.raises(tabaudit.AuditError, match="too few rows"):
        KAnonymousContext(tabaudit.load_model("mini", "regression"), k=60).fit(X, y)


def test_a_sweep_recommends_by_the_limits_of_the_command_that_applies_it():
    def setting(name, utility, auc, high):
        leak = AttackResult.model_construct(
            auc=auc, auc_interval=(0.5, high), tpr_at_1pct_fpr=None, tpr_interval=None
        )
        return SweptSetting.model_construct(
            name=name,
            label=f"{name} {utility}",
            settings={},
            verdict="inconclusive",
            utility=Utility(r2=utility),
            strongest={"attention": leak},
        )

    def best(*settings, **limits):
        return sweep.recommended(settings, "attention", WantedLimits(**limits)).label

    leaky, unsure, sure = (
        setting("k-anonymous", *s)
        for s in ((0.9, 0.57, 0.58), (0.8, 0.54, 0.56), (0.7, 0.52, 0.54))
    )
    assert best(leaky, unsure, sure) == sure.label
    assert best(leaky, unsure) == unsure.label
    assert best(leaky, sure, max_auc=0.59) == leaky.label
    assert best(leaky, sure, max_auc=0.6) == leaky.label
    assert best(setting("keys", 0.9, 0.57, 0.58), sure) == "keys 0.9"


def test_defend_from_python_on_a_numeric_target():
    X, y = costs(1500)
    report = tabaudit.defend(Ridge(), X.drop(columns="ward"), y, seed=3)
    assert report.summary["after"]["seed"] == 3
    assert report.verdict == "pass" and list(report.context) == [
        "age",
        "pressure",
        "marker",
        "cost",
    ]
    assert report.summary["after"]["utility"]["r2"] > 0.85


def test_a_sweep_resumes_and_is_tracked_with_a_child_for_each_setting(
    cli, write_patients, monkeypatch
):
    write_patients(400)
    command = (
        f"sweep --data data.csv {LINEAR} --defense k-anonymous,rounding --k 5,20 --share 1 --json"
    )
    figures, computed = sweep._audit_as_json, []

    def stop_at_the_third(*arguments):
        computed.append(1)
        if len(computed) == 3:
            raise KeyboardInterrupt
        return figures(*arguments)

    monkeypatch.setattr(sweep, "_audit_as_json", stop_at_the_third)
    assert cli(command).code == 130
    report = cli(command).json()
    assert len(report["settings"]) == 4 and len(computed) == 5
    assert any(setting["pareto"] for setting in report["settings"])
    assert report["recommended"]["command"].startswith("tabaudit ")
    from mlflow import MlflowClient

    runs = MlflowClient(f"sqlite:///{Path.cwd()}/mlruns/mlflow.db").search_runs(["1"])
    children = [run for run in runs if "mlflow.parentRunId" in run.data.tags]
    assert len(runs) == 5 and len(children) == 4
    assert all({"leakage_auc", "utility_score"} <= set(run.data.metrics) for run in children)


def test_a_wide_table_keeps_enough_columns_for_every_ensemble_member(mini):
    X = np.random.default_rng(0).normal(size=(100, 446))
    table = inputs_from(mini, X, X[:, 0] > 0).table

    def first_candidate(columns_per_member):
        situation = Situation(100, 446, "classification", "context", True, columns_per_member)
        return KAnonymousContext.ladders(situation, {})[0][0]

    assert first_candidate(64)["columns"] == 64
    narrowest = first_candidate(facts(mini).columns_per_member)
    assert narrowest["columns"] == 16
    defended = KAnonymousContext(tabaudit.load_model("mini"), **narrowest).fit(X, table.y)
    assert defended.score(X, table.y) > 0.8
