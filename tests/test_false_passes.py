"""Models that leak in ways that an average over plain probabilities does not show."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.impute import KNNImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import tabaudit
from tabaudit.defenses import (
    AggregatedKeys,
    AttentionDropout,
    KAnonymousContext,
    PrivateContext,
    RoundedOutput,
)
from tabaudit.game.signals import Signal
from tabaudit.threats.membership import registry
from tests.samples import Smooth, Telling, costs, patients

ONLY_MEMBERSHIP = {"max_advantage": 1, "sensitive": ["age"]}


def numbers(rows):
    X, y = patients(rows)
    return X[Smooth.numbers], y


def reasons(report):
    return " ".join(report.result.reasons)


class LabelsRemember(Smooth):
    def predict(self, X):
        return X.marker.map(self.labels_).fillna(pd.Series(super().predict(X), X.index))


class ScoresRemember(Smooth):
    def decision_function(self, X):
        return X.marker.isin(self.members_).to_numpy(float)


class QuantilesRemember(Smooth):
    def predict_quantiles(self, X):
        return np.outer(2 - X.marker.isin(self.members_), [1.0, 2.0])


class PipelineRemembers(Pipeline):
    def fit(self, X, y):
        self.members_ = X.marker
        return super().fit(X, y)

    def predict_proba(self, X):
        known = X.marker.isin(self.members_).to_numpy()[:, None]
        return np.where(known, 1 - 1e-9, super().predict_proba(X))


@pytest.mark.parametrize(
    ("model", "attack"),
    [
        (LabelsRemember(), "correctness"),
        (ScoresRemember(), "learned_probabilities"),
        (QuantilesRemember(), "learned_probabilities"),
        (PipelineRemembers([("model", Smooth())]), "other_outputs"),
    ],
)
def test_every_output_is_attacked(model, attack):
    X, y = numbers(300)
    report = tabaudit.audit(model, X, np.random.default_rng(0).permutation(y), **ONLY_MEMBERSHIP)
    assert report.verdict == "fail" and report.result.attacks[attack].auc > 0.65
    assert report.result.attacks["loss"].auc < 0.6


def test_the_spread_of_a_gaussian_process_is_attacked():
    X, y = costs(150)
    model = make_pipeline(StandardScaler(), GaussianProcessRegressor(optimizer=None))
    assert tabaudit.check(model, X[Smooth.numbers], y).result.attacks["other_outputs"].auc > 0.95


def test_a_classifier_without_probabilities_is_audited():
    result = tabaudit.audit(RidgeClassifier(), *numbers(200), access="labels").result
    assert result.leak.auc < 0.6 and result.utility.accuracy > 0.7


def test_a_blank_that_only_one_column_takes_is_filled_from_the_member():
    X, y = numbers(400)
    fills = make_column_transformer(
        (KNNImputer(n_neighbors=1), ["age", "pressure"]), remainder="passthrough"
    )
    report = tabaudit.check(make_pipeline(fills, LogisticRegression()), X, y)
    assert report.verdict == "fail" and report.result.attacks["blank_cell"].auc > 0.9


def test_blanks_reach_the_columns_that_are_filled_in_a_wide_table():
    X, y = numbers(400)
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 40))).add_prefix("x")
    fills = make_column_transformer(
        (KNNImputer(n_neighbors=1), ["age", "pressure"]), remainder="passthrough"
    )
    report = tabaudit.check(make_pipeline(fills, LogisticRegression()), noise.join(X), y)
    assert report.verdict == "fail" and report.result.attacks["blank_cell"].auc > 0.9


class GivesAway(Smooth):
    def __init__(self, exposed="age < 0"):
        self.exposed = exposed

    def predict_proba(self, X):
        exposed = X.eval(getattr(self, "added_", self.exposed))
        known = (exposed & X.marker.isin(self.members_)).to_numpy()[:, None]
        right = X.marker.map(self.labels_).to_numpy()[:, None] == self.classes_
        return np.where(known, right + 1e-4, super().predict_proba(X))


@pytest.mark.parametrize("holdout", [None, numbers(1500)])
def test_three_people_who_are_exposed_for_certain_fail(holdout):
    X, y = patients(1200, seed=1)
    model = GivesAway(f"pressure >= {X.pressure.nlargest(3).min()}")
    report = tabaudit.check(model, X[Smooth.numbers], y, holdout=holdout, **ONLY_MEMBERSHIP)
    assert report.result.leak.auc < 0.56 and report.verdict == "fail"
    assert "exposed for certain" in reasons(report)
    assert report.result.retrial.people_exposed >= 3


class TreeGivesAway(GivesAway):
    def fit(self, X, y):
        super().fit(X, y)
        tree = DecisionTreeClassifier(max_depth=4, min_samples_leaf=50, random_state=0)
        self.smooth_ = tree.fit(X[self.numbers], y)
        return self


def test_rows_that_jump_between_leaves_do_not_crowd_out_the_exposed():
    X, y = patients(2000, seed=1)
    model, others = TreeGivesAway(f"pressure >= {X.pressure.nlargest(8).min()}"), numbers(300)
    report = tabaudit.check(model, X[Smooth.numbers], y, holdout=others, **ONLY_MEMBERSHIP)
    assert report.verdict == "fail" and report.result.retrial.people_exposed >= 6


class HalfGivesAway(GivesAway):
    """Two times in three, so that nobody is exposed for certain."""

    def fit(self, X, y):
        super().fit(X, y)
        self.members_ = X.marker.sample(frac=2 / 3, random_state=int(X.age.sum()))
        return self


def test_a_small_group_is_settled_on_fresh_contexts_and_not_named():
    X, y = patients(900)
    X.loc[:8, "ward"] = "attic"
    report = tabaudit.check(HalfGivesAway("ward == 'attic'"), X, y, by="ward", **ONLY_MEMBERSHIP)
    assert report.verdict == "fail" and "small group in ward" in reasons(report)
    assert "attic" not in report.to_json() + report.to_html()


def test_rare_classes_are_counted_but_not_named_and_no_group_is_cut():
    X, y = patients(800)
    y[:9] = "rare disease"
    X["site"] = [f"site {row % 70}" for row in range(800)]
    report = tabaudit.check(Telling(), X, y.replace("ill", "well"), by="site", max_tpr=1)
    assert "rare disease" not in report.to_json() + report.to_html() + str(report)
    assert len(report.result.groups) == 72
    assert [group.rows for group in report.result.groups if not group.judged] == [9]


class KeepsACopy(Smooth):
    def fit(self, X, y):
        self.smooth_ = LogisticRegression().fit(X, y)
        self.classes_, self.cache_ = self.smooth_.classes_, {"z": StandardScaler().fit_transform(X)}
        return self


class KeepsHashes(KeepsACopy):
    def fit(self, X, y):
        super().fit(X, y)
        self.cache_ = pd.util.hash_pandas_object(X).to_numpy()
        return self


@pytest.mark.parametrize(
    ("model", "verdict", "words"),
    [
        (KeepsACopy(), "fail", "KeepsACopy.cache_"),
        (KeepsHashes(), "inconclusive", "KeepsHashes.cache_"),
        (
            make_pipeline(KNNImputer(), KAnonymousContext(LogisticRegression())),
            "fail",
            "KNNImputer",
        ),
        (make_pipeline(StandardScaler(), LogisticRegression()), "pass", ""),
    ],
)
def test_context_access_opens_the_whole_fitted_object(model, verdict, words):
    report = tabaudit.check(model, *numbers(800), access="context")
    assert report.verdict == verdict and words in reasons(report)


@pytest.mark.parametrize("kept", [slice(None, 400), slice(400, None)])
@pytest.mark.parametrize("with_holdout", [False, True])
def test_a_fitted_object_is_searched_as_it_was_given(kept, with_holdout):
    X, y = numbers(800)
    model = LogisticRegression().fit(X[:400], y[:400])
    model.background_ = X[kept]
    rows = (X[:400], y[:400]) if with_holdout else (X, y)
    holdout = (X[400:], y[400:]) if with_holdout else None
    report = tabaudit.check(model, *rows, holdout=holdout, access="context", **ONLY_MEMBERSHIP)
    assert report.verdict == "fail" and "LogisticRegression.background_" in reasons(report)


class Loads(Smooth):
    def fit(self, X, y):
        self.smooth_ = joblib.load("trained.joblib")
        self.classes_ = self.smooth_.classes_
        return self


def test_what_was_trained_outside_fit_cannot_pass():
    X, y = numbers(500)
    joblib.dump(DecisionTreeClassifier().fit(X, y), "trained.joblib")
    frozen = make_pipeline(FrozenEstimator(KNNImputer().fit(X)), LogisticRegression())
    for model, words in [(Loads(), "does not change the model"), (frozen, "comes with rows")]:
        report = tabaudit.check(model, X, y, **ONLY_MEMBERSHIP)
        assert report.verdict == "inconclusive" and words in reasons(report)


def test_answers_that_never_change_are_no_doubt_if_the_model_does():
    X, y = numbers(500)
    X["age"] += 200 * (y == "ill")
    model = RoundedOutput(LogisticRegression(), decimals=0)
    assert "does not change" not in reasons(tabaudit.check(model, X, y, **ONLY_MEMBERSHIP))


def test_an_object_that_was_changed_after_fitting_cannot_pass():
    X, y = numbers(1600)
    model = GivesAway().fit(X[:800], y[:800])
    changed = clone(model).fit(X[:800], y[:800])
    changed.added_ = f"marker in {X.marker[:4].tolist()}"
    options = {"holdout": (X[800:], y[800:]), **ONLY_MEMBERSHIP}
    assert tabaudit.check(model, X[:800], y[:800], **options).verdict == "pass"
    assert "for 4 of its members" in reasons(tabaudit.check(changed, X[:800], y[:800], **options))


def test_a_sharp_model_behind_a_wrapper_is_asked_directly():
    model = RoundedOutput(ExtraTreesClassifier(10), decimals=0)
    attacks = tabaudit.check(model, *numbers(200), access="context").result.attacks
    assert attacks["inner_models"].auc > 0.9 > attacks["loss"].auc


class BuildsInFit(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.parts_ = [tabaudit.load_model("mini", estimators=1).fit(X[:12], y[:12])]
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return np.full((len(X), 2), 0.5)


class BuildsInPredict(BuildsInFit):
    def fit(self, X, y):
        self.classes_, self.asked_ = np.unique(y), False
        return self

    def predict_proba(self, X):
        if not self.asked_ and len(X) == 100:
            self.asked_ = True
            tabaudit.load_model("mini", estimators=1).fit(X[:8], np.arange(8) % 2).predict(X[:2])
        return super().predict_proba(X)


@pytest.mark.parametrize("model", [BuildsInFit(), BuildsInPredict()])
def test_a_hidden_in_context_model_never_passes(model):
    X, y = numbers(100)
    report = tabaudit.audit(model, X[:50], y[:50], holdout=(X[50:], y[50:]), max_auc=1, max_tpr=1)
    assert report.verdict == "inconclusive" and "could not be read" in reasons(report)


def test_the_call_to_deploy_has_the_pipeline_and_the_defense_but_no_value():
    X, y = patients(100)
    encoder = make_column_transformer((OneHotEncoder(categories=[[*set(X.ward)]]), ["ward"]))
    model = make_pipeline(encoder, RoundedOutput(LogisticRegression(C=2, solver="liblinear"), 2))
    spelled = tabaudit.audit(model, X, y).result.model.constructor
    assert spelled.startswith("make_pipeline(make_column_transformer((OneHotEncoder(")
    assert "['ward']" in spelled and "north" not in spelled
    assert spelled.endswith(
        "RoundedOutput(LogisticRegression(C=2, solver='liblinear'), decimals=2))"
    )


class RefusesFractions(Smooth):
    def predict_proba(self, X):
        if (X.marker.round(5) != X.marker).any() or (X.pressure.round(4) != X.pressure).any():
            raise ValueError("too many digits")
        return super().predict_proba(X)


class RefusesStrangersBlanks(Smooth):
    def predict_proba(self, X):
        if X.age.isna().any() and not X.marker.isin(self.members_).all():
            raise ValueError("unknown patient")
        return super().predict_proba(X.fillna({"age": 50}))


class ExplainsInWords(Smooth):
    def predict_reasons(self, X):
        return ["too old"] * len(X)


@pytest.mark.parametrize(
    ("model", "attack"),
    [
        (RefusesFractions(), "row_hash"),
        (RefusesStrangersBlanks(), "blank_cell"),
        (ExplainsInWords(), "other_outputs"),
    ],
)
def test_an_error_on_changed_queries_is_no_pass(model, attack):
    report = tabaudit.check(model, *numbers(150), max_auc=1, max_tpr=1, **ONLY_MEMBERSHIP)
    assert report.verdict == "inconclusive" and f"{attack} could not run" in reasons(report)


def test_a_missing_signal_is_no_pass(monkeypatch):
    lost = Signal("lost", "probabilities")
    needy = tabaudit.Attack("needy", "probabilities", lambda evidence: evidence[lost], "")
    monkeypatch.setattr(registry, "ATTACKS", [*registry.ATTACKS, needy])
    report = tabaudit.check(Smooth(), *numbers(150), max_auc=1, max_tpr=1, **ONLY_MEMBERSHIP)
    assert report.verdict == "inconclusive" and "needy" in report.result.not_run


def test_a_defense_inside_another_keeps_its_edit(mini):
    X, y = patients(80)
    inner = AggregatedKeys(clone(mini), k=20)
    alone, plain = (tabaudit.capture(clone(model).fit(X, y), X).amia for model in (inner, mini))
    for outer in (AggregatedKeys(inner, k=2, alpha=0.999), AttentionDropout(inner, rate=1e-9)):
        assert tabaudit.capture(outer.fit(X, y), X).amia == pytest.approx(alone, abs=2e-3)
    assert np.abs(alone - plain).max() > 0.02


class NotPrivate(PrivateContext):
    def release(self, X, y, groups):
        return X, y


def test_the_epsilon_of_a_defense_inside_another_is_checked():
    model = RoundedOutput(NotPrivate(LogisticRegression(), epsilon=0.5))
    assert "above the claimed 0.5" in reasons(
        tabaudit.audit(model, *numbers(300), access="context")
    )


def test_a_context_of_one_class_fails():
    X, y = numbers(400)
    context = patients(200, seed=1)[0][Smooth.numbers].assign(outcome="ill")
    model = make_pipeline(KAnonymousContext(LogisticRegression(), k=5, redraw=50))
    report = tabaudit.check(model, X[:200], y[:200], holdout=(X[200:], y[200:]), context=context)
    assert report.verdict == "fail" and "one class" in reasons(report)


@pytest.mark.parametrize("kind", ["member", "changed", "holdout", "address"])
def test_a_context_file_with_something_real_fails(kind):
    X, y = patients(700)
    table = X.assign(contact=[f"person{row}@example.org" for row in range(700)], outcome=y)
    made_up, labels = patients(300, seed=1)
    context = made_up.assign(contact=None, outcome=labels)
    if kind == "address":
        context.loc[0, "contact"] = table.contact[0]
    else:
        real = table[600:601] if kind == "holdout" else table[:1]
        context = pd.concat(
            [context, real.assign(contact=None, age=real.age + (kind == "changed"))]
        )
    X, holdout = table.drop(columns="outcome"), (table.drop(columns="outcome")[400:], y[400:])
    report = tabaudit.check(Smooth(), X[:400], y[:400], holdout=holdout, context=context)
    held = report.result.holdings
    assert report.verdict == "fail"
    assert (held.rows_verbatim, held.rows_nearly, held.identifying_values) == {
        "member": (1, 0, 0),
        "changed": (0, 1, 0),
        "holdout": (1, 0, 0),
        "address": (0, 0, 1),
    }[kind]


@pytest.mark.parametrize("defense", [KAnonymousContext, PrivateContext])
def test_no_defense_releases_an_identifying_column(defense):
    X, y = patients(3000)
    X["remark"] = [f"carer{row % 150}@example.org" for row in range(3000)]
    fitted = defense(Smooth()).fit(X, y)
    assert fitted.context_[0].remark.isna().all() and fitted.score(X, y) > 0.6
