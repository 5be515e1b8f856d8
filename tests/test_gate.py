"""Attacks and verdicts, on estimators whose leak is known."""

import json
import pickle
import weakref

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.frozen import FrozenEstimator

import tabaudit
from tabaudit.threats.membership import controls, registry
from tabaudit.threats.membership.attack import Attack
from tests.samples import Broken, Telling, costs, patients


def test_mini_leaks_far_more_than_amia_shows(leaky_report):
    report = leaky_report.to_dict()
    found = {name: attack["tpr_at_1pct_fpr"] for name, attack in report["attacks"].items()}
    assert report["verdict"] == "fail"
    assert report["strongest"]["attention"]["tpr_at_1pct_fpr"] > 0.7 > found["amia"]
    assert min(found["consensus"], found["alignment"]) > found["amia"]
    assert report["epsilon"]["lower_bound"] > 2
    assert all(control["held"] for control in report["controls"].values())


def test_the_headline_equals_the_table_and_never_falls_with_access(leaky_report):
    report = leaky_report.to_dict()
    for figures in report["strongest"].values():
        assert figures == report["attacks"][figures["attack"]] | {"attack": figures["attack"]}
    for key in ("auc", "tpr_at_1pct_fpr"):
        values = [figures[key] for figures in report["strongest"].values()]
        assert values == sorted(values)


def test_a_leak_free_estimator_passes_the_gate_but_no_quick_audit():
    quick = tabaudit.audit(Telling(), *patients(3000))
    assert (quick.verdict, quick.summary["context_size"]) == ("inconclusive", 1000)
    quick.assert_passes()


@pytest.mark.parametrize("shortcut", [{"context_size": 300}, {"rows": 900}])
def test_a_shortcut_never_passes(shortcut):
    with pytest.raises(AssertionError, match="INCONCLUSIVE"):
        tabaudit.check(Telling(), *patients(1000), **shortcut).assert_passes()


def test_too_few_rows_are_inconclusive_with_an_estimate():
    report = tabaudit.check(Telling(), *patients(80)).summary
    assert report["verdict"] == "inconclusive" and report["rows_needed"] > 80


def test_a_score_that_points_the_wrong_way_is_still_a_leak():
    loss = tabaudit.audit(Telling("age > 0", mark=0.01), *patients(400)).summary["attacks"]["loss"]
    assert loss["one_sided_auc"] < 0.05 and loss["auc"] > 0.95


def test_members_in_the_middle_of_a_score_are_caught():
    report = tabaudit.audit(Telling("age > 0", mark=0.5), *patients(600)).summary
    assert report["attacks"]["loss"]["auc"] < 0.6
    assert report["attacks"]["learned_probabilities"]["auc"] > 0.9


def test_a_few_rows_exposed_for_certain_fail():
    report = tabaudit.check(Telling("age < 20"), *patients(3000)).summary
    assert report["strongest"]["probabilities"]["auc"] < 0.55
    assert report["verdict"] == "fail" and "0.1% false alarms" in report["reasons"][0]


def test_a_group_beyond_the_limits_fails_and_comes_first():
    X, y = patients(900)
    X.loc[:39, "ward"], X.loc[40:42, "ward"] = "west", "attic"
    report = tabaudit.check(Telling("ward == 'west'"), X, y, by="ward")
    assert report.summary["groups"][0]["group"] == "west"
    assert any("ward = west" in reason for reason in report.summary["reasons"])
    assert "attic" not in report.to_json() and "too small to judge" in str(report)


def test_five_copies_of_every_row_still_fail():
    X, y = patients(200)
    report = tabaudit.check(Telling("age > 0"), pd.concat([X] * 5), pd.concat([y] * 5)).summary
    assert report["verdict"] == "fail" and report["strongest"]["probabilities"]["auc"] > 0.99
    assert any(note.startswith("100% of the rows are identical") for note in report["notes"])


@pytest.mark.slow
def test_numbers_held_as_objects_meet_the_same_attacks(mini):
    X, y = patients(100)
    X = X.select_dtypes("number")
    plain, as_objects = (tabaudit.audit(mini, rows, y).summary for rows in (X, X.astype(object)))
    assert as_objects["attacks"] == plain["attacks"] and "row_hash" in plain["attacks"]


def test_under_group_the_figures_count_people():
    X, y = patients(600)
    report = tabaudit.audit(
        Telling("age > 54"), X.assign(person=np.arange(600) // 4), y, group="person"
    ).summary
    assert report["strongest"]["probabilities"]["members"] == 150
    assert report["strongest"]["probabilities"]["auc"] > 0.9


def test_risk_is_calibrated_and_singles_out_the_exposed():
    X, y = patients(2000)
    report = tabaudit.audit(Telling("age > 65"), X, y)
    risk = report.rows["risk"]
    assert report.summary["calibration"]["mean_error"] < 0.03
    # A third of the members are marked; an unmarked one has odds of 2 to 3.
    assert risk[X.age > 65].mean() > 0.9 and risk[X.age <= 65].mean() == pytest.approx(
        0.45, abs=0.08
    )


def test_a_fitted_model_is_audited_as_it_is():
    X, y = patients(1500)
    fitted = Telling("age > 0").fit(X[:1000], y[:1000])
    fitted.exposed = "age < 0"
    before = pickle.dumps(fitted)
    report = tabaudit.audit(fitted, X[:1000], y[:1000], holdout=(X[1000:], y[1000:]))
    assert (report.verdict, report.summary["context_size"]) == ("fail", 1000)
    assert pickle.dumps(fitted) == before


def test_a_model_fitted_on_other_rows_does_not_pass():
    (X, y), stale = patients(2400), Telling("age > 81").fit(*patients(500, seed=9))
    report = tabaudit.audit(stale, X[:1200], y[:1200], holdout=(X[1200:], y[1200:])).summary
    assert report["verdict"] == "inconclusive" and "these very rows" in report["reasons"][0]


def test_a_holdout_from_another_population_is_inconclusive():
    (X, y), (other, labels) = patients(600), patients(600, seed=1)
    report = tabaudit.audit(
        Telling("age > 0"), X, y, holdout=(other.assign(age=other.age + 20), labels)
    ).summary
    assert report["verdict"] == "inconclusive" and "same population" in report["reasons"][0]


@pytest.mark.parametrize("control", ["no_members", "planted_leak"])
def test_a_broken_audit_trips_its_control(control, monkeypatch):
    if control == "no_members":
        monkeypatch.setattr(
            controls, "cross_fit", lambda evidence, features, label, *_: label * 1.0
        )
    else:
        monkeypatch.setattr(controls, "_hashes", lambda X: np.zeros(len(X)))
    report = tabaudit.check(Telling(), *patients(600)).summary
    assert not report["controls"][control]["held"] and report["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    ("model", "message"), [(Broken(), "ValueError"), (Broken(mark="nan"), "NaN")]
)
def test_a_failing_model_is_an_error_that_quotes_no_cell(model, message):
    with pytest.raises(tabaudit.AuditError, match=message) as error:
        tabaudit.check(model, *patients(100))
    assert "convert" not in str(error.value) and error.value.__cause__ is None


def test_an_attack_that_crashes_never_reads_as_safe(monkeypatch):
    crashing = Attack("crashing", "probabilities", lambda evidence: 1 / 0, "")
    monkeypatch.setattr(registry, "ATTACKS", [*registry.ATTACKS, crashing])
    with pytest.raises(tabaudit.AuditError, match="attack could not run"):
        tabaudit.check(Telling(), *patients(100))


def test_attention_needs_an_adapter(mini):
    with pytest.raises(tabaudit.AuditError, match="No adapter"):
        tabaudit.audit(Telling(), *patients(100), access="attention")
    X, y = patients(80)
    hidden = tabaudit.audit(
        CalibratedClassifierCV(clone(mini), cv=2, ensemble=False),
        X[["age"]],
        y,
        max_auc=1,
        max_tpr=1,
        max_advantage=1,
    )
    assert any("could not be read" in reason for reason in hidden.summary["reasons"])


def test_minimum_accuracy():
    assert tabaudit.audit(Telling(), *patients(100), min_accuracy=0.9).verdict == "fail"


def test_limits_are_fractions():
    with pytest.raises(tabaudit.AuditError, match="fractions"):
        tabaudit.audit(Telling(), *patients(100), max_tpr=5)


@pytest.mark.slow
def test_forests_are_audited_by_their_outputs_and_the_seed_fixes_all():
    X, y = patients(300)
    y[0], X.loc[1:9, "marker"] = "a class of one", np.nan
    one, again, other = (
        tabaudit.audit(RandomForestClassifier(10), X, y, seed=seed) for seed in (1, 1, 2)
    )
    assert one.to_json() == again.to_json() and one.rows.equals(again.rows)
    assert not one.rows.equals(other.rows)
    assert list(one.summary["strongest"]) == ["labels", "probabilities"] and one.verdict == "fail"
    assert one.rows["risk"].notna().all()


@pytest.mark.parametrize("name", ["mini", "forest"])
@pytest.mark.slow
def test_regression(name):
    model = (
        tabaudit.load_model("mini", "regression", estimators=1)
        if name == "mini"
        else RandomForestRegressor(10)
    )
    report = tabaudit.audit(model, *costs(200)).summary
    assert report["utility"]["r2"] > 0.8 and report["verdict"] == "fail"


def test_reference_models_are_not_kept_and_json_does_not_grow():
    alive, most = weakref.WeakSet(), []

    class Counted(Telling):
        def fit(self, X, y):
            alive.add(self)
            most.append(len(alive))
            return super().fit(X, y)

    sizes = [
        len(json.dumps(tabaudit.audit(Counted(), *patients(rows)).summary)) for rows in (1200, 6000)
    ]
    assert max(most) <= 2 and sizes[1] < 1.2 * sizes[0]


def test_a_pickled_report_holds_no_rows(leaky_report):
    assert patients(400)[0].pressure.to_numpy()[:1].tobytes() not in pickle.dumps(leaky_report)


def test_a_frozen_model_is_refused():
    X, y = patients(100)
    with pytest.raises(tabaudit.AuditError, match="FrozenEstimator"):
        tabaudit.check(FrozenEstimator(Telling("age > 0").fit(X, y)), X, y)


def test_a_small_holdout_does_not_hide_a_few_exposed_rows():
    X, y = patients(2700)
    report = tabaudit.audit(
        Telling("age < 20"), X[:2000], y[:2000], holdout=(X[2000:], y[2000:]), max_tpr=0.2
    ).summary
    assert report["verdict"] == "fail" and "exposed for certain" in report["reasons"][0]


def test_a_serial_number_does_not_disguise_copies():
    X, y = patients(150)
    copies = pd.concat([X] * 8).assign(visit_id=range(1200))
    assert tabaudit.check(Telling("age > 0"), copies, pd.concat([y] * 8)).verdict == "fail"


def test_a_group_is_judged_on_all_of_a_persons_rows():
    X, y = patients(1000)
    X = X.assign(
        person=np.arange(1000) // 4, site=np.where((X.index < 120) & (X.index % 4 == 3), "x", "y")
    )
    groups = tabaudit.check(
        Telling("site == 'x'"), X, y, group="person", by=["site", "pressure"]
    ).summary["groups"]
    assert groups[0]["group"] == "x" and groups[0]["auc_interval"][0] > 0.6
    assert all("." not in group["group"] for group in groups)


@pytest.mark.parametrize(
    "option",
    [{"holdout": patients(50)[0]}, {"by": patients(100)[0].ward}, {"seed": None}, {"rows": -1}],
)
def test_bad_arguments_are_named(option):
    with pytest.raises(tabaudit.AuditError, match=next(iter(option))):
        tabaudit.audit(Telling(), *patients(100), **option)


def test_attacks_that_run_side_by_side_never_change_lightgbms_thread_count(monkeypatch):
    threads, predict = set(), lightgbm.Booster.predict

    def note(trees, inputs, **options):
        threads.add(options.get("num_threads"))
        return predict(trees, inputs, **options)

    monkeypatch.setattr(lightgbm.Booster, "predict", note)
    tabaudit.audit(Telling(), *patients(300))
    assert threads == {1}
