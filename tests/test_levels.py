"""The `labels` and `neighbors` levels, and stopping at a certain fail."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier

import tabaudit
from tabaudit.access import LEVELS
from tabaudit.models import kernel
from tabaudit.models.capture import observe
from tabaudit.models.observation import Request
from tests.samples import Telling, costs, patients


@pytest.mark.parametrize("family", ["v2", "v3", "tabicl", "tabdpt"])
def test_the_top_rows_are_those_of_the_last_layers_mean_weights(checkpoint, family, monkeypatch):
    monkeypatch.setattr(kernel, "CPU_TILE_WEIGHTS", 1)
    X = np.random.default_rng(0).normal(size=(80, 4))
    fitted = tabaudit.load_model(checkpoint(family), estimators=2).fit(X[:40], X[:40, 0] > 0)
    weights = list(tabaudit.attention_maps(fitted, X, 40).values())[-1].mean(0)
    top = observe(fitted, X, Request(top_k=3)).top
    np.testing.assert_allclose(top.weights, np.sort(weights)[:, :-4:-1], rtol=2e-3)
    np.testing.assert_allclose(
        np.take_along_axis(weights, top.positions, 1), top.weights, rtol=2e-3
    )


def test_the_top_rows_alone_give_members_away(mini):
    result = tabaudit.audit(mini, *patients(200), access="neighbors", top_k=3).result
    assert tuple(result.strongest) == LEVELS and result.top_k == 3
    assert result.leak.auc > 0.9 and result.attacks["top_steadiness"].auc > 0.6


def test_moved_queries_beat_right_or_wrong():
    X = np.random.default_rng(0).normal(size=(400, 6))
    result = tabaudit.audit(KNeighborsClassifier(1), X, X[:, 0] > 0, access="labels").result
    assert result.leak.auc > result.attacks["correctness"].auc + 0.1
    assert result.verdict == "fail"


def test_a_regressor_has_no_labels():
    with pytest.raises(tabaudit.AuditError, match="--access probabilities"):
        tabaudit.audit(Ridge(), *costs(100), access="labels")


class SurerOfMembers(Telling):
    def predict(self, X):
        return np.where(X.age > 54, "ill", "well")


def test_the_highest_safe_level_is_named():
    report = tabaudit.check(SurerOfMembers("age > 0"), *patients(600), thorough=True)
    assert report.result.highest_safe_access == "labels" and "--access labels" in str(report)


def test_a_certain_fail_stops_after_the_targets_and_every_row_has_its_risk(mini, monkeypatch):
    fits, fit = [], type(mini).fit
    monkeypatch.setattr(type(mini), "fit", lambda *arguments: fits.append(1) or fit(*arguments))
    report = tabaudit.check(mini, *patients(300))
    assert (report.verdict, report.result.plan.fits, len(fits)) == ("fail", 6, 6)
    assert report.rows.risk.notna().all() and "lower bounds" in str(report)
    assert report.result.highest_safe_access is None
    X, y = patients(400)
    report = tabaudit.check(clone(mini), X[:200], y[:200], holdout=(X[200:], y[200:]))
    assert (report.verdict, report.result.plan.fits, len(fits)) == ("fail", 1, 7)


@pytest.mark.parametrize("with_holdout", [False, True])
def test_a_large_model_fails_on_plain_queries_alone(mini, monkeypatch, with_holdout):
    monkeypatch.setattr("tabaudit.workflows.planning.SMALL_WEIGHTS", 0)
    holdout = patients(200, seed=1) if with_holdout else None
    report = tabaudit.check(clone(mini), *patients(300), holdout=holdout)
    assert (report.verdict, report.result.plan.fits) == ("fail", 1 if with_holdout else 6)
    assert report.rows.risk.notna().all()
    assert report.result.threats["attribute"].verdict == "inconclusive"
    assert report.result.not_run["blank_cell"] == "no changed queries were sent"


def test_a_long_score_tells_its_headline_and_one_estimate_first(cli, write_patients, monkeypatch):
    monkeypatch.setattr("tabaudit.execution.progress.LONG_SECONDS", 0)
    monkeypatch.setattr("tabaudit.execution.progress.SECONDS_FOR_A_PACE", 0)
    write_patients(200)
    said = cli("score --data data.csv --model tests.samples:telling --no-track").err.splitlines()
    assert [line[:14] for line in said[:2]] == ["This is a long", "So far, on 200"]
    assert sum("min left" in line for line in said) == 1


def test_a_large_models_headline_waits_for_no_other_threat(mini, monkeypatch):
    monkeypatch.setattr("tabaudit.workflows.planning.SMALL_WEIGHTS", 0)
    monkeypatch.setattr("tabaudit.execution.progress.Meter.is_long", True)
    monkeypatch.setattr("tabaudit.workflows.pace.LEAST_TRIALS_OF_WORK", float("inf"))
    fits, fit, said = [], type(mini).fit, {}
    monkeypatch.setattr(type(mini), "fit", lambda *arguments: fits.append(1) or fit(*arguments))
    monkeypatch.setattr(
        "tabaudit.execution.progress.Meter.say",
        lambda _, text: said.setdefault(text[:6], len(fits)),
    )
    report = tabaudit.audit(clone(mini), *patients(60), sensitive="ward")
    assert said["So far"] == 2 and report.result.plan.fits == len(fits) == 20


def test_a_large_table_gets_its_headline_from_one_block(capsys):
    tabaudit.audit(Telling(), *patients(800), context_size=50)
    assert capsys.readouterr().err.startswith("So far, on 100 members")


def test_thorough_goes_on():
    result = tabaudit.check(Telling("age > 0"), *patients(200), thorough=True).result
    assert (result.plan.fits, result.cut_short) == (54, False) and "rmia" in result.attacks


def test_the_doctor_trusts_a_sound_capture_and_not_a_blind_one(cli, monkeypatch):
    command = "doctor --model mini --estimators 1"
    sound = cli(command)
    assert sound.code == 0 and "can be trusted" in sound.out
    monkeypatch.setattr(kernel, "product", lambda left, right: 0.5 * left @ right.mT)
    blind = cli(f"{command} --json")
    assert blind.code == 1 and not blind.json()["trusted"]
