"""An attack and a defense from outside the package. test_families.py adds a model family."""

import numpy as np
import pytest

import tabaudit
from tabaudit.defenses import DEFENSES, Defense, Option
from tabaudit.game.signals import Sensor, Signal
from tabaudit.threats.membership import registry
from tests.samples import Smooth, patients

LAST_DIGIT = Signal("last_digit", "probabilities")


class Watermarked(Smooth):
    def predict_proba(self, X):
        first = self.smooth_.predict_proba(X[self.numbers])[:, 0].round(3).clip(0.01, 0.99)
        first += 1e-9 * X.marker.isin(self.members_)
        return np.c_[first, 1 - first]


class LastDigit(Sensor):
    access = "probabilities"

    def read(self, scene):
        return {LAST_DIGIT: (scene.seen.probabilities[:, 0] * 1e9).round() % 10}


def test_an_attack_with_a_sensor_of_its_own(monkeypatch):
    monkeypatch.setattr(registry, "ATTACKS", list(registry.ATTACKS))
    attack = tabaudit.Attack(
        "watermark", "probabilities", lambda seen: seen[LAST_DIGIT], "The ninth digit", (LastDigit,)
    )
    tabaudit.register_attack(attack)
    report = tabaudit.check(Watermarked(), *patients(200))
    assert report.verdict == "fail" and report.result.attacks["watermark"].auc == 1
    with pytest.raises(tabaudit.AuditError, match="already"):
        tabaudit.register_attack(attack)


class Thinned(Defense):
    name = "thinned"
    changes_rows = True
    options = (Option("every", "whole", "keep one row in this many", lowest=1),)

    def __init__(self, estimator, every=2):
        self.estimator, self.every = estimator, every

    def release(self, X, y, groups):
        return X[:: self.every].reset_index(drop=True), y[:: self.every]

    def explain(self):
        return f"One row in {self.every} is kept."


@pytest.fixture
def thinned():
    tabaudit.register_defense(Thinned)
    yield
    del DEFENSES["thinned"]


@pytest.mark.slow
def test_a_defense_reaches_the_command_line_and_the_sweep(thinned, cli, write_patients):
    write_patients(120)
    common = "--data data.csv --model tests.samples:linear --defense thinned --no-track"
    assert "keep one row in this many" in cli("score --help").out
    assert "at least 1" in cli(f"score {common} --every 0").err
    gate = cli(f"check {common} --every 3 --access context")
    assert gate.code == 1 and "One row in 3 is kept." in gate.out and "as they were" in gate.out
    swept = cli(f"sweep {common} --every 2,4 --json").json()["settings"]
    assert [setting["label"] for setting in swept[1:]] == ["thinned every=2", "thinned every=4"]
