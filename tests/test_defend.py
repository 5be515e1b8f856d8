"""Defend, sweep, and gating the file that defend wrote."""

import json
import shlex
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

import tabaudit
from tabaudit.api.inputs import inputs_from
from tabaudit.data.files import content_hash
from tabaudit.defenses import DEFENSES, KAnonymousContext
from tabaudit.defenses.description import Situation
from tabaudit.execution.runner import Runner
from tabaudit.game.subject import Subject
from tabaudit.gate.policy import WantedLimits, defend_policy
from tabaudit.models.identity import facts
from tabaudit.results.figures import AttackResult, Utility
from tabaudit.results.sweep import SweptSetting
from tabaudit.workflows import context_file, defend, planning, sweep
from tabaudit.workflows.preparing import with_reserve
from tabaudit.workflows.requests import DefendRequest
from tabaudit.workflows.search import Search
from tabaudit.workflows.single_audit import Audit
from tests.samples import costs, patients

QUIET = "--no-track --json"
LINEAR = "--model tests.test_defend:linear"
SAME = {"seed": 2, "sensitive": ["ward"]}


def linear():
    return LogisticRegression(max_iter=30)


def printed_gate(made):
    line = next(line for line in made.out.splitlines() if line.startswith("  tabaudit check"))
    return shlex.split(line)[2:]


def test_the_whole_way(cli, write_patients):
    write_patients(600, patient_id=[f"P{i}" for i in range(600)])
    made = cli(
        "defend --data data.csv --model mini --estimators 1 --output safe.csv --out made "
        "--no-track --redraw 250 --columns 2 --by ward --sensitive ward"
    )
    result = tabaudit.Report.load("made").result
    assert (made.code, result.before.verdict, result.after.verdict) == (0, "fail", "pass")
    assert result.after.access == "context" and result.defense.details["k_achieved"] >= 10
    safe = pd.read_csv("safe.csv")
    assert list(safe) == ["age", "pressure", "marker", "ward", "outcome"]
    assert result.losses.ignored_columns == ("marker",) and "ignore 1 of 4 columns" in made.out
    assert "ignore 1 of 4 columns" in Path("made/report.html").read_text()
    data = pd.read_csv("data.csv")
    reserved = data.loc[json.loads(Path("safe.csv.manifest.json").read_text())["reserved_rows"]]
    assert not set(safe.pressure) & set(data.drop(reserved.index).pressure)

    served = tabaudit.load_context("safe.csv", tabaudit.load_model("mini", estimators=1))
    right = served.predict(reserved) == reserved.outcome
    accuracy = result.costs["accuracy"]
    assert accuracy.after == result.after.utility.accuracy == pytest.approx(right.mean())
    assert accuracy.after_interval[0] < accuracy.after < accuracy.after_interval[1]
    assert result.costs["log_loss"].after == result.after.utility.log_loss
    by_group = {cost.group: cost.after for cost in result.costs_by_group}
    assert by_group["ill"] == pytest.approx(right[reserved.outcome == "ill"].mean())
    assert by_group["east"] == pytest.approx(right[reserved.ward == "east"].mean())

    gate = cli(f"check {QUIET}", *printed_gate(made))
    assert (gate.code, gate.json()["context_size"]) == (0, 480)
    for part in ("strongest", "utility", "file"):
        assert gate.json()[part] == result.after.to_dict()[part]


def test_a_small_cohort_gets_a_file_and_a_doctored_one_is_caught(cli, write_patients):
    data = pd.read_csv(write_patients(300))
    made = cli(f"defend --data data.csv {LINEAR} --output safe.csv --sensitive ward {QUIET}")
    report, safe = made.json(), pd.read_csv("safe.csv")
    assert made.code == 0 and (safe.nunique() > 1).all()
    assert report["after"]["plan"]["references_for_each_row"] == 24
    holding = [trial["settings"] for trial in report["search"] if trial["excess"] <= 0]
    # The full audit may have asked for a stronger one.
    assert report["defense"]["teach"] <= holding[0]["teach"]
    manifest = json.loads(Path("safe.csv.manifest.json").read_text())
    assert len(manifest["reserved_rows"]) == 60 and "random_state" not in manifest["settings"]
    assert content_hash("data.csv") not in json.dumps(manifest)
    assert "not people" in cli(f"check --data safe.csv {LINEAR}").err

    gate = f"check {LINEAR} --context safe.csv --access context --sensitive ward {QUIET} --data"
    data.head(280).to_csv("other.csv", index=False)
    assert "was not made from" in cli(f"{gate} other.csv").err
    members = data.drop(manifest["reserved_rows"])
    pd.concat([safe, members.head(1)]).to_csv("safe.csv", index=False)
    doctored = cli(f"{gate} data.csv")
    assert doctored.code == 1 and doctored.json()["unique_rows_verbatim"] == 1


@pytest.fixture(scope="module")
def sampled():
    X, y = patients(3000)
    return X, y, tabaudit.defend(linear(), X, y, context_size=600, redraw=250, **SAME)


@pytest.mark.slow
def test_a_context_size_passes_and_so_does_its_gate_with_another_key(sampled, monkeypatch):
    X, y, report = sampled
    assert (report.verdict, report.result.context_size) == ("pass", 600)
    monkeypatch.setenv("TABAUDIT_KEY", "that of a colleague")
    gate = tabaudit.check(linear(), X, y, context=report.context, access="context", **SAME).result
    assert gate.verdict == "pass" and gate.strongest == report.result.after.strongest
    assert gate.data.left_out == {"not_used": 2250} and "another key" in gate.notes[-1]
    with pytest.raises(tabaudit.AuditError, match="was not made from"):
        tabaudit.check(linear(), X[1:], y[1:], context=report.context)


@pytest.mark.slow
def test_a_file_that_is_no_draw_of_its_defense_does_not_pass_on_the_draws(sampled):
    X, y, report = sampled
    manifest = report.context.manifest
    members = X.index.difference([*manifest.reserved_rows, *manifest.unused_rows])
    weak = KAnonymousContext(linear(), k=2, random_state=0).fit(X.loc[members], y[members])
    forged = context_file.DefendedContext(weak.context_[0].assign(outcome=weak.context_[1]))
    forged.manifest = manifest.changed(context_sha256=context_file._rows_hash(forged))
    gate = tabaudit.check(linear(), X, y, context=forged, access="context", **SAME).result
    assert gate.leak.area.high < 0.6 and gate.file.auc_interval[0] > gate.file.auc_of_draws
    assert gate.verdict != "pass" and any("This file shows" in why for why in gate.reasons)


def test_rows_and_context_size_keep_people_whole():
    X, y = patients(2000)
    table = inputs_from(linear(), X.assign(who=X.index // 4), y, {"group": "who"}).table
    for asked, members in (({"rows": 1001}, 800), ({"context_size": 402}, 400)):
        used = with_reserve(table, DefendRequest(**asked))
        assert len(used.members()) == members and set(np.bincount(used.unit)) == {4}
    with pytest.raises(tabaudit.AuditError, match="from 40 to 1,960"):
        with_reserve(table, DefendRequest(context_size=1990))


@pytest.mark.slow
def test_the_least_accuracy_is_asked_of_the_one_file(monkeypatch):
    draws, fit = [], defend._fit

    def spoil_the_file(estimator, members):
        if isinstance(estimator, KAnonymousContext):
            draws.append(estimator)
            members = replace(members, y=np.where(members.y == "ill", "well", "ill").astype(object))
        return fit(estimator, members)

    monkeypatch.setattr(defend, "_fit", spoil_the_file)
    report = tabaudit.defend(
        linear(), *patients(700), redraw=250, columns=2, min_accuracy=0.6, **SAME
    )
    assert (report.verdict, report.context, len(draws)) == ("fail", None, 1)
    assert report.result.costs["accuracy"].after < 0.6 and "--min-accuracy" in str(report)


def test_the_search_takes_the_most_useful_way_that_holds(monkeypatch):
    class Tabled(KAnonymousContext):
        @classmethod
        def ladders(cls, situation, fixed):
            return [
                [{"k": 10, "redraw": 4000}],
                [{"k": 2}],
                [{"k": 10, "teach": 0.4}],
            ]

    monkeypatch.setitem(DEFENSES, "k-anonymous", Tabled)
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(1200, 4)))
    model = DecisionTreeClassifier(max_depth=4, random_state=0)
    search = search_for(model, X, (X[0] > -0.5) == (X[1] > 0.4))
    assert search.best({}) == [{"k": 10, "teach": 0.4}]


def search_for(model, X, y, defense="k-anonymous"):
    table, policy = inputs_from(model, X, y).table, defend_policy("context", WantedLimits())
    return Search(Subject.of(model), defense, table, policy, 0, Runner())


@pytest.fixture
def large_model(checkpoint, monkeypatch):
    """Only `mini` counts as small."""
    monkeypatch.setattr(planning, "is_small_model", lambda subject: subject.info.name == "mini")
    return tabaudit.load_model(checkpoint("tabicl"), estimators=1)


def test_the_search_never_fits_a_large_model(large_model, monkeypatch):
    monkeypatch.setattr("tabaudit.workflows.search.PEOPLE", 1)
    search = search_for(large_model, *patients(200))
    monkeypatch.setattr(type(large_model), "fit", None)
    chosen = search.best({})[0]
    assert search.scorer.info.name == "mini" and not chosen.get("lessons")
    assert search.candidates[0].utility.roc_auc > 0.6


def test_mini_stands_in_only_where_it_can_tell(large_model):
    X, y = patients(600)
    for search in (
        search_for(make_pipeline(FunctionTransformer(), large_model), X, y),
        search_for(large_model, X, y, "keys"),
        search_for(large_model, X, (np.arange(600) % 100).astype(str)),
        search_for(linear(), X, y),
    ):
        assert search.scorer is search.undefended


@pytest.mark.parametrize(
    ("rows", "is_small", "expected"),
    [(250, False, 400), (800, False, 600), (2000, False, 1000), (250, True, 1000)],
)
def test_a_large_model_gets_no_more_taught_rows_than_it_needs(rows, is_small, expected):
    situation = Situation(rows, 10, "classification", "context", True, 64, is_small)
    settings = KAnonymousContext.ladders(situation, {})[0][0]
    assert KAnonymousContext(linear(), **settings).context_rows(rows) == expected
    assert KAnonymousContext.ladders(situation, {"max_rows": 900})[0][0]["max_rows"] == 900


@pytest.mark.parametrize(
    ("people", "limit", "tosses"), [(300, None, 1), (299, None, 3), (300, 0.05, 3)]
)
def test_attribute_inference_gets_more_tosses_where_one_would_leave_doubt(people, limit, tosses):
    table = inputs_from(linear(), *patients(people)).table
    audit = Audit(
        subject=Subject.of(KAnonymousContext(linear())),
        table=table,
        size=people // 2,
        policy=defend_policy("context", WantedLimits(max_advantage=limit)),
        seed=0,
        trial_tosses=3,
    )
    tried = Counter(name for place in audit.game.places(audit.blocks()) for name in place.attempts)
    assert (tried["attribute"], tried["singling_out"]) == (2 * tosses, 6)


def test_a_file_of_barely_changed_rows_fails_without_a_manifest(cli, write_patients):
    data = pd.read_csv(write_patients(500))
    write_patients(300, "holdout.csv", seed=1)
    data.assign(pressure=data.pressure + 0.01).to_csv("noisy.csv", index=False)
    result = cli(
        f"check --data data.csv {LINEAR} --context noisy.csv --holdout holdout.csv --access "
        f"context {QUIET}"
    )
    assert result.code == 1 and result.json()["strongest"]["context"]["auc"] > 0.95


def test_a_defense_that_fails_writes_nothing_and_says_what_to_change(cli, write_patients):
    write_patients(500)
    Path("safe.csv").write_text("earlier")
    result = cli(
        f"defend --data data.csv {LINEAR} --output safe.csv --redraw 50 --share 0.2 --columns 4 "
        "--access context --sensitive ward --no-track"
    )
    assert result.code == 1 and "came closest" in result.out and "320 are real" in result.out
    assert "Leave out --share, --redraw, --columns" in result.out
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


@pytest.mark.slow
def test_a_private_context_as_parquet(cli, write_patients):
    write_patients(2500, remark="=1+1")
    made = cli(
        f"defend --data data.csv {LINEAR} --defense private --epsilon 2 --output safe.parquet "
        f"--sensitive ward {QUIET}"
    )
    assert made.code == 0 and set(pd.read_parquet("safe.parquet").remark.dropna()) == {"=1+1"}


@pytest.mark.parametrize(("classes", "verdict"), [(2, "fail"), (3, "pass")])
@pytest.mark.slow
def test_lost_classes_are_told_and_one_class_is_no_context(classes, verdict):
    X = np.random.default_rng(0).normal(size=(1500, 2))
    y = np.where(np.arange(1500) < 6, 9, (X[:, 0] > 0) * (classes - 2))
    report = tabaudit.defend(LogisticRegression(), X, y, k=10, redraw=250)
    assert report.verdict == verdict and (report.context is None) == (verdict == "fail")
    assert (report.result.losses.classes, report.result.losses.named_classes) == (1, ())
    assert "never predicts: 1 that few people hold" in str(report)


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


@pytest.mark.slow
def test_defend_from_python_on_a_numeric_target():
    X, y = costs(800)
    report = tabaudit.defend(Ridge(), X.drop(columns="ward"), y, seed=3)
    assert report.summary["after"]["seed"] == 3
    assert report.verdict == "pass" and list(report.context) == [
        "age",
        "pressure",
        "marker",
        "cost",
    ]
    assert report.summary["after"]["utility"]["r2"] > 0.85


@pytest.mark.slow
def test_a_sweep_resumes_and_is_tracked_with_a_child_for_each_setting(
    cli, write_patients, monkeypatch
):
    write_patients(200)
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
    # The third was cut off, and the first is repeated to show that the model is the same.
    assert len(report["settings"]) == 4 and len(computed) == 6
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
