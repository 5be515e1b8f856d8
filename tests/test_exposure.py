import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

import tabaudit
from tabaudit.data.roles import Roles, make_table
from tabaudit.threats.exposure import causes
from tabaudit.threats.exposure.pairs import Pairs
from tabaudit.threats.exposure.separation import Separation
from tabaudit.threats.exposure.traits import Traits
from tabaudit.workflows import single_audit
from tests.samples import Telling, patients

RARE, EXTREME, COMBINATION, FLIPPED = slice(0, 3), slice(3, 5), slice(5, 8), slice(8, 12)


class Smoother(ClassifierMixin, BaseEstimator):
    """A vote of the near rows. A row's own vote counts most where it has few neighbors."""

    fits = 0

    def fit(self, X, y):
        Smoother.fits += 1
        self.classes_, self.rows_ = np.unique(y), self._points(X)
        self.labels_ = np.asarray(y)[:, None] == self.classes_
        return self

    def predict_proba(self, X):
        votes = rbf_kernel(self._points(X), self.rows_, gamma=1.5) @ self.labels_ + 0.1
        return votes / votes.sum(1, keepdims=True)

    @staticmethod
    def _points(X):
        return np.c_[X.height, X.weight, X.dose, 2 * (X.ward == "isolation")]


def planted(rows=600):
    rng = np.random.default_rng(0)
    height, dose = rng.normal(size=(2, rows))
    weight = height + 0.3 * rng.normal(size=rows)
    ward = rng.choice(["north", "south"], rows).astype(object)
    ward[RARE], dose[EXTREME] = "isolation", [9.1234, -8.4321]
    height[COMBINATION], weight[COMBINATION] = [1.3, -1.3, 1.0], [-1.3, 1.3, -1.6]
    height[FLIPPED] = weight[FLIPPED] = [1.6, -1.6, 1.4, -1.4]
    ill = height + 0.3 * rng.normal(size=rows) > 0
    ill[FLIPPED] = height[FLIPPED] < 0
    X = pd.DataFrame({"height": height, "weight": weight, "dose": dose, "ward": ward})
    return X, pd.Series(np.where(ill, "ill", "well"), name="outcome")


@pytest.fixture(scope="module")
def report():
    return tabaudit.audit(Smoother(), *planted())


@pytest.fixture(scope="module")
def truth():
    """Each row's separation over 200 random halves, worked out without the package."""
    (X, y), rng = planted(), np.random.default_rng(1)
    inside, odds = rng.random((200, len(y))) < 0.5, []
    for chosen in inside:
        ill = Smoother().fit(X[chosen], y[chosen]).predict_proba(X)[:, 0]
        odds.append(np.where(y == "ill", 1, -1) * np.log(ill / (1 - ill)))
    within, without = np.where(inside, odds, np.nan), np.where(inside, np.nan, odds)
    spread = np.sqrt((np.nanvar(within, 0) + np.nanvar(without, 0)) / 2)
    return (np.nanmean(within, 0) - np.nanmean(without, 0)) / spread


def test_separation_and_chance_by_hand():
    pairs = Pairs(np.arange(1), np.array([[3.0], [4], [5]]), np.array([[0.0], [1], [2]]))
    assert pairs.separation == pytest.approx(3 * (1 - 3 / 15))
    belief = Separation(np.array([0, 2.32635, 2.32635 + 2]), np.array([0, 5, 3]))
    assert belief.chance == pytest.approx([0.01, 0.5, 0.8413], abs=1e-4)
    assert belief.raised_to(0.7, np.arange(3)).chance.mean() == pytest.approx(0.7, abs=1e-3)


def test_exposure_follows_the_truth_and_is_calibrated(report, truth):
    exposure = report.rows["exposure"]
    # Not by rank: most rows here differ by less than the noise in the truth itself.
    assert np.corrcoef(exposure, ndtr(truth - 2.326))[0, 1] > 0.85
    by_fifth = pd.Series(exposure - ndtr(truth - 2.326)).groupby(pd.qcut(exposure, 5))
    assert by_fifth.mean().abs().max() < 0.08


def test_rows_without_references_are_ranked_too():
    X, y = planted(1200)
    quick = tabaudit.audit(Smoother(), X, y, context_size=300, seed=1)
    assert quick.result.plan.rows_with_references == 600
    exposure = quick.rows["exposure"]
    assert exposure.between(0, 1).all()
    assert exposure[:12].min() > exposure.quantile(0.7)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (RARE, "a rare value in ward"),
        (EXTREME, "a rare value in dose"),
        (COMBINATION, "an unusual combination in height and weight"),
        (FLIPPED, "a label that similar rows don't share"),
    ],
)
def test_each_planted_cause_is_named(report, rows, words):
    why = report.rows["why"]
    assert why[rows].str.contains(words).all()
    assert why.str.contains(words).mean() < 0.12


def test_why_holds_no_value_and_the_report_no_row(report):
    text = " ".join(report.rows["why"].unique()) + report.to_html() + report.to_json()
    assert "isolation" not in text and "9.1234" not in text
    assert not report.rows["why"].str.contains(r"\d").any()
    assert len(json.dumps(report.summary["exposure"])) < 2500


def test_a_column_of_names_makes_no_row_rare():
    X, y = planted()
    frame = X.assign(name=[f"n{number}" for number in range(len(X))], outcome=y)
    table = make_table(frame, Roles(target="outcome"))
    everyone = np.ones(len(X), dtype=bool)
    found = causes.find_causes(table, Traits.of(table), np.zeros(len(X)), everyone)
    why = pd.Series(causes.in_words(found, list(table.X)))
    assert not why.str.contains("name").any() and why[RARE].str.contains("ward").all()


def test_remedies_are_measured_and_counted():
    Smoother.fits = 0
    result = tabaudit.audit(Smoother(), *planted(320)).result
    left = {(one.remedy, one.share): one for one in result.exposure.leftovers}
    assert len(left) == 6 and result.plan.fits == 18 + 12 <= Smoother.fits
    last = left["remove", 0.2]
    assert last.if_nothing_else_changed < last.exposure < result.exposure.mean


def test_removal_mends_a_leak_that_only_a_few_have():
    X, y = patients(400)
    found = tabaudit.audit(Telling("age > 80"), X, y)
    exposure, summary = found.rows["exposure"], found.result.exposure
    assert exposure[X.age > 80].min() > 0.5 and exposure[X.age <= 80].median() < 0.02
    assert summary.drivers[0].column == "age"
    assert summary.leftovers[2].exposure < 0.03 < summary.leftovers[0].exposure


def test_a_model_that_leaks_nothing_exposes_nobody():
    safe = tabaudit.audit(Telling(), *patients(400))
    assert safe.rows["exposure"].between(0.005, 0.02).mean() > 0.98
    assert (safe.rows["why"] == causes.BLENDS_IN).mean() > 0.98
    summary = safe.result.exposure
    assert (summary.drivers, summary.causes, summary.leftovers) == ((), (), ())


def test_a_leak_that_leaves_the_mean_alone_still_counts():
    found = tabaudit.audit(Telling("age > 0", mark=0.5), *patients(250))
    assert found.result.exposure.mean >= found.result.leak.found.low - 1e-3 > 0.5


def test_a_check_that_stops_early_gives_a_rough_estimate():
    X, y = patients(400)
    early = tabaudit.check(Telling("age > 50"), X, y)
    assert early.result.cut_short and early.result.exposure.basis == "one_pair"
    exposure = early.rows["exposure"]
    assert exposure[X.age > 50].median() > 0.5 and exposure[X.age <= 50].median() < 0.05
    assert "rough estimate" in str(early) and "rough estimate" in early.to_html()


def test_a_holdout_smaller_than_the_context():
    X, y = planted(700)
    given = (Smoother(), X[:640], y[:640])
    found = tabaudit.audit(*given, holdout=(X[640:], y[640:]))
    assert found.result.plan.rows_with_references < 640 == found.rows["exposure"].count()
    assert found.rows["exposure"][:12].median() > found.rows["exposure"].quantile(0.8)


def test_no_estimate_where_no_row_was_seen_on_both_sides():
    X, y = patients(400)
    early = tabaudit.check(Telling("age > 0"), X[:200], y[:200], holdout=(X[200:], y[200:]))
    assert early.result.cut_short and early.rows["exposure"].isna().all()
    assert "no exposure" in str(early)
    with pytest.raises(tabaudit.AuditError, match="thorough"):
        early.most_exposed(3)


def test_a_regression_names_an_odd_target_and_skips_a_missing_one():
    X = planted(250)[0].drop(columns="ward")
    y = X.height + np.random.default_rng(0).normal(0, 0.1, len(X))
    y[20], y[21] = y[20] + 2, np.nan
    rows = tabaudit.audit(KernelRidge(0.01, kernel="rbf", gamma=1), X, y).rows
    assert "label" in rows["why"][20] and rows["exposure"][20] > rows["exposure"].median()
    assert rows.loc[21, ["exposure", "why"]].isna().all() and rows["exposure"].count() == 249


def test_the_view_by_person_is_saved_and_private(tmp_path):
    X, y = planted(240)
    visits = tabaudit.audit(Smoother(), X.assign(person=np.arange(240) % 80), y, id="person")
    assert list(visits.rows) == [
        "row",
        "risk",
        "amia",
        "person",
        "exposure",
        "why",
        "person_number",
    ]
    worst = visits.rows.groupby("person")["exposure"].max().nlargest(5)
    top = visits.most_exposed(5, by_person=True)
    assert list(top["person"]) == list(worst.index) and list(top["row_count"]) == [3] * 5
    folder = visits.save(tmp_path)
    assert len(pd.read_csv(folder / "people.csv")) == 80
    assert (folder / "people.csv").stat().st_mode & 0o077 == 0
    loaded = tabaudit.Report.load(folder).most_exposed(5)
    assert list(loaded["row"]) == list(visits.rows.nlargest(5, "exposure")["row"])


def test_a_sweep_does_not_pay_for_it(monkeypatch):
    monkeypatch.delattr(single_audit, "with_exposure")
    assert tabaudit.sweep(DummyClassifier(), *patients(60), defenses=["k-anonymous"], k=[5]).result
