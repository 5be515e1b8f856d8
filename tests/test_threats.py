"""The threats beyond membership: each finds a planted leak, and none finds what is not there."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import KNNImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import tabaudit
from benchmarks.trials import TARGET, advantages, pair, shares
from tabaudit import AuditError
from tabaudit.arrays import Rows
from tabaudit.defenses import GatedKeys, KAnonymousContext
from tabaudit.game.signals import NotApplicable
from tabaudit.models.embedding import AttentionSpace
from tabaudit.threats import attribute, linkability, reconstruction, singling_out
from tabaudit.threats.cells import MISSING, UNKNOWN, Cells, distances, is_right
from tabaudit.threats.key_map import solve_labels, unit_length
from tests.samples import ROOT, costs, patients

ON_HELD_ROWS = [reconstruction, singling_out, linkability]


def numbers(rows, columns=4, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, columns)).round(4)).add_prefix("x")
    return X, (X.x0 + rng.normal(size=rows) > 0).to_numpy(int)


def holding(change, X, y):
    """Trials of a harmless model that holds `change(members)`."""
    trials = pair(LogisticRegression(), X, y, "context", [X.columns[0]], context=200)
    return [replace(trial, held=change(trial.held)) for trial in trials]


def test_cells_are_placed_by_rank_or_code():
    X = pd.DataFrame({"n": np.arange(100.0), "few": np.arange(100) % 3, "c": ["a", "b"] * 50})
    cells = Cells(Rows(X, np.zeros(100)), numeric_target=False)
    asked = pd.DataFrame({"n": [49.5, 59.5, 61, None], "few": [0, 1, 2, 1.9], "c": [*"abz", None]})
    places = cells.places(Rows(asked, np.zeros(4)))
    assert places[:, 0] == pytest.approx([1.25, 1.5, 1.5375, MISSING])
    assert places[:, 1].tolist() == [0, 1, 2, 2]
    assert places[:, 2].tolist() == [0, 1, UNKNOWN, MISSING]
    assert is_right(places[:, 0], places[0, 0]).tolist() == [True, True, False, False]
    assert distances(places[:1], places)[0] == pytest.approx([0, 2.25, 2.2875, 3])


@pytest.mark.parametrize("threat", ON_HELD_ROWS)
@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows,
        lambda rows: Rows(rows.X + np.random.default_rng(1).normal(0, 0.01, rows.X.shape), rows.y),
        lambda rows: Rows(rows.X.iloc[:, :4].assign(x5=0.0), rows.y),
        lambda rows: rows.take(np.arange(len(rows.y)).repeat(3)),
    ],
    ids=["as they were", "with noise", "some columns", "three times"],
)
def test_real_rows_in_the_context_are_found(threat, change):
    assert max(advantages(threat.attempt, holding(change, *numbers(500, 6))).values()) > 0.8


@pytest.mark.parametrize("threat", ON_HELD_ROWS)
@pytest.mark.parametrize("columns", [1, 2, 4, 30])
def test_strangers_rows_seldom_succeed_in_a_table_of_any_width(threat, columns):
    strangers = Rows(*numbers(600, columns, seed=1))
    trials = holding(lambda _: strangers, *numbers(300, columns))
    assert np.max(list(shares(threat.attempt, trials).values())) < 0.15


@pytest.mark.parametrize("threat", [attribute, *ON_HELD_ROWS])
def test_odd_columns_and_no_public_rows(threat):
    X, y = patients(200)
    X = X.assign(
        when=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(200), unit="D"),
        flag=X.age > 50,
        gaps=X.marker.where(X.age > 40),
        empty=np.nan,
        ward=X.ward.astype("category"),
    ).rename(columns={"marker": "petal length (cm)"})
    trials = pair(DecisionTreeClassifier(random_state=0), X, y, "context", X.columns)
    trials = [replace(trial, public=trial.public.take(slice(0))) for trial in trials]
    found = advantages(threat.attempt, trials)
    assert np.isfinite(list(found.values())).all()
    assert max(found.values()) > 0.5


@pytest.mark.parametrize("threat", [attribute, *ON_HELD_ROWS])
def test_a_context_of_one_row_shows_nobody(threat):
    X, y = numbers(200)
    trials = holding(lambda _: Rows(X[:1] * 0, y[:1]), X, y)
    assert max(advantages(threat.attempt, trials).values()) < 0.1


@pytest.mark.parametrize("threat", [attribute, *ON_HELD_ROWS])
def test_rows_are_compared_as_a_pipeline_changed_them(threat):
    def changed(X):
        return (100 * X + 7).add_prefix("scaled ")

    trials = holding(lambda rows: Rows(changed(rows.X), rows.y), *numbers(400))
    with pytest.raises(AuditError, match="shares no column"):
        threat.attempt(trials[0])
    trials = [replace(trial, as_held=changed) for trial in trials]
    assert max(advantages(threat.attempt, trials).values()) > 0.6


@pytest.mark.parametrize("threat", ON_HELD_ROWS)
def test_a_model_without_rows_has_none_to_read(threat):
    with pytest.raises(NotApplicable, match="holds no rows"):
        threat.attempt(holding(lambda _: None, *numbers(100))[0])


def test_a_description_that_fits_two_people_singles_out_neither():
    rows, crowd = np.c_[np.arange(50.0)], np.c_[[3.0, 7.0, 7.0, 7.5]]
    found = singling_out.singled_out(rows, crowd, singling_out.FORMS["one value"])
    assert found.tolist() == [True, False, False, False]


@pytest.mark.parametrize("column", ["x0", "x3"])
def test_an_imputer_gives_away_the_blank_cell(column):
    X, y = numbers(1000)
    leaky = make_pipeline(KNNImputer(n_neighbors=1), LogisticRegression())
    members, others = shares(attribute.attempt, pair(leaky, X, y, "probabilities", [column]))[
        column
    ]
    assert members > 0.9 and others < 0.4


def test_what_is_true_of_the_population_is_no_leak():
    X, y = numbers(1000)
    X["twin"] = X.x1.round()
    sound = make_pipeline(StandardScaler(), LogisticRegression())
    found = shares(attribute.attempt, pair(sound, X, y, "probabilities", [TARGET, "x1", "twin"]))
    assert found["twin"][1] > 0.7
    assert all(abs(members - others) < 0.08 for members, others in found.values())


def test_memorized_targets_leak_through_labels_and_predictions():
    tree = pair(DecisionTreeClassifier(random_state=0), *numbers(600), "labels", [TARGET])
    assert advantages(attribute.attempt, tree)[TARGET] > attribute.LIMIT
    nearest = pair(KNeighborsRegressor(1), *costs(600), "probabilities", [TARGET, "ward"])
    assert advantages(attribute.attempt, nearest)[TARGET] > attribute.LIMIT


def test_a_level_shows_no_more_than_its_own():
    X, y = numbers(500)
    trials = holding(lambda rows: rows, X, y)
    assert advantages(attribute.attempt, trials)["x0"] > 0.6
    served = [replace(trial, access="probabilities") for trial in trials]
    assert advantages(attribute.attempt, served)["x0"] < 0.1


def test_a_value_among_hundreds_is_read_from_the_context():
    X, y = patients(400)
    X["diagnosis"] = [f"D{number}" for number in range(400)]
    trials = pair(LogisticRegression(max_iter=1000), X, y, "context", ["diagnosis"])
    assert advantages(attribute.attempt, trials)["diagnosis"] > 0.9


def test_default_columns_are_the_target_and_no_identifier():
    X, y = patients(300)
    X = X.assign(patient_id=range(300), site="one", smoker=X.age % 2, patientSex=X.age % 5 == 0)
    chosen = attribute.default_sensitive(X, y.to_numpy(), "outcome")
    assert chosen == ("outcome", "pressure", "ward", "patientSex")


@pytest.fixture(scope="module")
def attended(mini):
    X, y = patients(500)
    rng = np.random.default_rng(1)
    X = X.assign(blood=rng.choice(["0", "A", "B", "AB"], 500), weight=rng.normal(75, 12, 500))
    return pair(mini, X, y, "attention", ["blood"], context=150)


def test_attention_gives_away_a_hidden_category(attended):
    blind = [replace(trial, held=None) for trial in attended]
    members, others = shares(attribute.attempt, blind)["blood"]
    assert members > 0.85 and others < 0.4


def test_top_rows_tell_more_than_labels(attended):
    def advantage(access):
        trials = [replace(trial, access=access) for trial in attended]
        return advantages(attribute.attempt, trials)["blood"]

    assert advantage("neighbors") > advantage("labels") + 0.1


def test_rows_are_rebuilt_from_attention_alone(attended):
    blind = [replace(trial, held=None) for trial in attended]
    members, others = shares(reconstruction.attempt, blind)["near copy"]
    assert members > 0.4 and others < 0.12


def test_the_space_outlasts_a_call_and_gives_the_labels(attended):
    trial = attended[0]
    space = AttentionSpace(trial.fitted, trial.targets.X)
    again = space.embed(trial.held.X).queries
    assert again == pytest.approx(space.first.queries[::2], abs=0.2)
    own_key = (unit_length(again) @ unit_length(space.keys).T).argmax(1)
    assert np.mean(own_key == np.arange(len(again))) > 0.95
    solved = trial.classes[solve_labels(space, trial.classes).argmax(1)]
    assert np.mean(solved == trial.held.y) > 0.98


def test_held_rows_that_settle_it_spare_the_climb(attended):
    harmless = replace(attended[0], fitted=None, held=attended[0].public)
    assert reconstruction.attempt(harmless)["exact copy"].sum() == 0


def test_attention_that_cannot_be_read_never_counts_as_safe(mini):
    trials = pair(GatedKeys(mini), *patients(200), "attention", ["ward"])
    assert advantages(reconstruction.attempt, trials)["exact copy"] > 0.9
    assert advantages(attribute.attempt, trials)["ward"] > 0.4


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("v2", {}),
        ("v3", {"inference_config": {"SUBSAMPLE_SAMPLES": 30}}),
        ("tabicl", {}),
        ("tabdpt", {}),
    ],
)
def test_every_family_has_a_point_for_each_query_and_row(checkpoint, family, settings):
    X, y = numbers(100)
    model = tabaudit.load_model(checkpoint(family), estimators=2).set_params(**settings)
    space = AttentionSpace(model.fit(X[:40], y[:40]), X)
    assert space.keys.shape == (40, space.first.queries.shape[1])
    assert space.last_layer.sum(1) == pytest.approx(np.ones(100), abs=1e-4)
    again = space.embed(X[::-1]).queries[::-1]
    assert np.median((unit_length(again) * unit_length(space.first.queries)).sum(1)) > 0.9


def test_a_climb_that_ended_early_fails_and_can_earn_no_pass(mini):
    X, y = numbers(240, 8)
    y = pd.Series(y, name="y")
    threats = tabaudit.check(mini, X, y, access="attention", sensitive=["y"]).result.threats
    assert threats["reconstruction"].verdict == "fail"
    assert threats["reconstruction"].advantage_interval[1] == 1
    assert list(threats["reconstruction"].variants) == ["near copy", "exact copy"]
    assert threats["linkability"].verdict == "not_applicable"


def test_the_threats_load_without_torch():
    check = "import sys, tabaudit.threats.registry; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT).returncode == 0


def test_the_probe_shows_rows_against_queries_and_no_row(cli, write_patients, monkeypatch):
    monkeypatch.setattr(sys.modules[reconstruction.climb.__module__], "STEPS", 3)
    extra = {f"lab {n}": np.random.default_rng(n).normal(size=240).round(6) for n in range(3)}
    table = pd.read_csv(write_patients(240, **extra))
    line = "probe reconstruction --data data.csv --model mini --estimators 1 --no-track --json"
    done = cli(line, "--out", "found")
    report = done.json()
    found = report["threats"]["reconstruction"]
    assert found["verdict"] == "fail" and report["alarm"]
    assert found["members"] - found["others"] == pytest.approx(found["advantage"])
    first, *_, last = report["tables"]["Rows rebuilt against the queries spent"]
    assert first["Queries"] < last["Queries"] == report["queries"]
    assert first["Members rebuilt"] < last["Members rebuilt"] == found["members"]
    written = "".join(path.read_text() for path in Path("found").iterdir())
    assert not any(f">{value}<" in written or f" {value}," in written for value in table["lab 0"])
    assert "north" not in written
    assert "two contexts" in cli(line, "--context-size", 200).err


def test_the_probe_finds_no_gap_behind_a_defense(mini, monkeypatch):
    monkeypatch.setattr(sys.modules[reconstruction.climb.__module__], "STEPS", 3)
    defended = KAnonymousContext(mini, k=10, redraw=50, random_state=0)
    result = tabaudit.probe_reconstruction(defended, *numbers(400, 6)).result
    assert result.threats["reconstruction"].verdict == "pass"
    assert result.cells_right is None
