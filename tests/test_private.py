import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import tabaudit
from benchmarks.private_audits import Unbounded, audit
from tabaudit.defenses import PrivateAttention, PrivateContext, private_attention
from tabaudit.defenses import budget as accounting
from tabaudit.defenses.budget import Budget, ShortRows, count_noise, naming_threshold
from tabaudit.defenses.private import TARGET
from tabaudit.defenses.private_categories import Categories
from tabaudit.defenses.sampled_attention import largest_safe_move
from tabaudit.errors import AuditError
from tests.samples import costs, patients

SCHEMA = {
    "age": {"min": 18, "max": 90},
    "pressure": {"min": 60, "max": 180},
    "marker": {"min": 0, "max": 10},
    "ward": {"categories": ["north", "south", "east"]},
    TARGET: {"categories": ["ill", "well"]},
}


def made_up(X, y, groups=None, **settings):
    defense = PrivateContext(DummyClassifier(), **{"epsilon": 8, "rows": 500} | settings)
    return defense.fit(X, y, groups).context_


class Listener:
    """Stands in for OpenDP's mechanisms, and notes what each is given and what it charges for."""

    def __init__(self, patch):
        self.looks, self.replay = [], None
        for name in ("_gaussian", "_thresholded", "_noisy_max"):
            patch.setattr(accounting, name, self._wrapping(name, getattr(accounting, name)))

    def _wrapping(self, name, make):
        listener = self

        class Heard:
            def __init__(self, *settings):
                self.real, self.settings = make(*settings), settings

            def __getattr__(self, attribute):
                return getattr(self.real, attribute)

            def map(self, move):
                self.move = move
                return self.real.map(move)

            def __call__(self, given):
                replayed = listener.replay
                answer = next(replayed)["answer"] if replayed else self.real(given)
                cost = self.real.map(self.move)
                look = {"kind": name, "settings": self.settings, "move": self.move, "cost": cost}
                listener.looks.append(look | {"given": given, "answer": answer})
                return answer

        return Heard


def assert_moved_no_more_than_paid(look, other):
    assert (look["kind"], look["settings"]) == (other["kind"], other["settings"])
    if look["kind"] == "_thresholded":
        moved = pd.Series(look["given"]).sub(pd.Series(other["given"]), fill_value=0).abs()
        assert moved.sum() <= 2 and moved.max() <= 1
    else:
        order = np.inf if look["kind"] == "_noisy_max" else 2
        assert np.linalg.norm(np.subtract(look["given"], other["given"]), order) <= look["move"]


@pytest.mark.parametrize(
    ("regression", "schema", "visits"), [(False, None, 1), (False, SCHEMA, 3), (True, None, 1)]
)
def test_given_the_noisy_answers_one_person_changes_nothing(
    monkeypatch, regression, schema, visits
):
    """Two neighboring tables get the same answers. Any unpaid look would tell them apart."""
    X, y = costs(1500) if regression else patients(1500)
    X = X.assign(code=pd.Series([1, 2, "x"] * 500, dtype=object))
    person = np.repeat(np.arange(1500), visits)
    X, y = X.iloc[person].reset_index(drop=True), y.to_numpy()[person]
    other_X, other_y = X.astype({"age": float}), y.copy()
    for name, value in {"age": 0.123, "pressure": np.nan, "marker": -1e300, "code": 1.0}.items():
        other_X.loc[person == 0, name] = value
    other_X.loc[person == 0, "ward"] = "secret"
    other_y[person == 0] = 1e300 if regression else {"ill": "well", "well": "ill"}[y[0]]
    defense = PrivateContext(
        DummyRegressor() if regression else DummyClassifier(), 20, schema=schema, rows=100
    )
    allowed = Budget(20, 1e-6, searches=1).left
    seeded = np.random.default_rng
    monkeypatch.setattr(np.random, "default_rng", lambda: seeded(0))
    listener = Listener(monkeypatch)

    rows, labels = defense.release(X, y, person)
    looks, listener.looks, listener.replay = listener.looks, [], iter(listener.looks)
    other_rows, other_labels = defense.release(other_X, other_y, person)

    pd.testing.assert_frame_equal(rows, other_rows, check_exact=True)
    np.testing.assert_array_equal(labels, other_labels)
    for look, other in zip(looks, listener.looks, strict=True):
        assert_moved_no_more_than_paid(look, other)
    searches = [look["cost"] for look in looks if look["kind"] == "_thresholded"]
    others = [look["cost"] for look in looks if look["kind"] != "_thresholded"]
    assert 0.999 * allowed < sum(others) + sum(rho for rho, _ in searches) <= allowed
    assert sum(delta for _, delta in searches) <= 1e-6 / 2
    assert any(look["kind"] == "_noisy_max" for look in looks)


def test_the_noise_meets_the_exact_gaussian_curve():
    epsilon = 1.0
    shift = np.sqrt(2) / count_noise(Budget(epsilon, 1e-6).left)
    delta = norm.cdf(shift / 2 - epsilon / shift) - np.exp(epsilon) * norm.cdf(
        -shift / 2 - epsilon / shift
    )
    assert 1e-8 < delta <= 1e-6


@pytest.mark.parametrize("scale", [0.2, 0.35, 0.5, 0.8, 1.5, 4, 30])
@pytest.mark.parametrize("delta", [1e-3, 1e-7])
def test_a_lone_category_is_named_no_more_often_than_delta(scale, delta):
    noise = np.arange(-1000, 1001)
    chance = np.exp(-(noise**2) / (2 * scale**2))
    named = chance[1 + noise >= naming_threshold(scale, delta)].sum() / chance.sum()
    assert 2 * named <= delta


def test_the_budget_cannot_be_overspent():
    budget = Budget(1.0, 1e-6, searches=1)
    third = budget.left / 3
    noise = budget.counts(np.zeros(0, int), 2000, third)
    assert noise.std() == pytest.approx(count_noise(third), rel=0.15)
    assert list(budget.common(["common"] * 5000 + ["one person"], third)) == ["common"]
    with pytest.raises(RuntimeError, match="overspent"):
        budget.common(["a second search"], third / 2)
    with pytest.raises(RuntimeError, match="overspent"):
        budget.counts(np.zeros(0, int), 2, 1.01 * third)


def test_no_row_is_longer_than_one():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(500, 7)) * 10.0 ** rng.integers(-3, 100, (500, 1))
    matrix[:3, 0] = np.nan, np.inf, -np.inf
    steps = ShortRows(matrix).steps
    assert (steps % 1 == 0).all() and (np.square(steps).sum(axis=1) <= accounting.STEPS**2).all()


@pytest.mark.parametrize("first", [1.0, True, None])
def test_one_row_does_not_decide_how_a_category_is_written(first):
    column = pd.Series([first] + [1] * 500, dtype=object)
    for typed in (column, column.astype("category") if first is None else column):
        budget = Budget(1.0, 1e-6, searches=1)
        assert repr(Categories.found(typed, budget, budget.left).values) == "[1]"


@pytest.mark.parametrize("schema", [None, SCHEMA])
def test_a_private_context_is_useful_and_shows_no_outlier(mini, schema):
    X, y = patients(8000)
    X.loc[0, ["marker", "ward"]], y[1] = [1e9, "secret ward"], "rare disease"
    fitted = PrivateContext(mini, epsilon=2, schema=schema, rows=600).fit(X[:7500], y[:7500])
    rows = fitted.context_[0]
    assert rows.marker.max() < 1e6 and "secret ward" not in set(rows.ward)
    assert list(fitted.classes_) == ["ill", "well"]
    assert fitted.score(X[7500:], y[7500:]) > 0.72


def test_regression_and_fresh_noise():
    X, y = costs(8000)
    one, other = (
        PrivateContext(Ridge(), epsilon=4).fit(X.drop(columns="ward"), y) for _ in range(2)
    )
    assert one.score(X.drop(columns="ward"), y) > 0.6
    assert not one.context_[0].equals(other.context_[0])


def test_a_pair_of_columns_keeps_what_neither_tells_alone():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 2, (4000, 6)))
    y = X[1] ^ X[4]
    model = PrivateContext(DecisionTreeClassifier(), epsilon=4, rows=600).fit(X, y)
    assert model.score(X, y) > 0.9


def test_copies_of_a_column_do_not_drown_another():
    first, second = np.random.default_rng(0).normal(size=(2, 4000))
    X = np.column_stack([first] * 8 + [second]).round(1)
    y = first + second > 0
    model = PrivateContext(LogisticRegression(), epsilon=8, rows=1000).fit(X, y)
    assert roc_auc_score(y, model.predict_proba(X)[:, 1]) > 0.95


def test_values_keep_their_kind_precision_and_place():
    rng, rows = np.random.default_rng(0), 4000
    X = pd.DataFrame(
        {
            "year": rng.integers(1997, 2003, rows),
            "fever": rng.normal(37.5, 0.6, rows).round(1).astype("float32"),
            "debt": np.where(rng.random(rows) < 0.3, np.nan, -rng.lognormal(5, 1, rows).round(2)),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 365, rows), "D"),
            "ward": pd.Categorical(rng.choice(["a", "b"], rows), ["a", "b", "secret"]),
            "empty": np.nan,
        }
    )
    made, labels = made_up(X, rng.random(rows) < 0.1)
    assert made.year.dtype == "int64" and made.year.between(1997, 2002).mean() > 0.9
    assert made.fever.between(35, 40).mean() > 0.9 and made.fever.nunique() > 10
    assert (made.fever.round(1) == made.fever).mean() > 0.9
    assert made.debt.median() == pytest.approx(X.debt.median(), rel=0.4)
    assert made.debt.isna().mean() == pytest.approx(0.3, abs=0.1)
    assert (made.day.dt.year == 2020).mean() > 0.7
    assert list(made.ward.cat.categories) == ["a", "b"] and made["empty"].isna().mean() > 0.9
    assert labels.mean() == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize("rows", [1, 40])
def test_with_a_schema_any_table_gives_rows_within_it(rows):
    X = pd.DataFrame({"share": 0.5, "dose": "unknown", "day": pd.Timestamp("2031")}, range(rows))
    schema = {
        "share": {"min": 0, "max": 1},
        "dose": {"min": 0.5, "max": 2.5},
        "day": {"min": "2020-01-01", "max": "2020-12-31"},
        TARGET: {"categories": ["ill", "well"]},
    }
    made, labels = made_up(X, ["unlisted"] * rows, schema=schema, epsilon=0.1)
    assert made.share.between(0, 1).all() and made.dose.dropna().between(0.5, 2.5).all()
    assert (made.day.dt.year == 2020).all() and set(labels) <= {"ill", "well"}


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (None, "Too few rows to name any class"),
        ({"height": {"min": 0, "max": 1}}, "does not get"),
        ({"age": {"min": 0}}, "needs min and max"),
        ({"age": {"min": 9, "max": 1}}, "the lower first"),
        ({"age": {"min": "young", "max": "old"}}, "must be numbers or dates"),
        ({"age": {"categories": ["young"]}}, "must be numbers too"),
        ({"ward": {"categories": []}}, "must be a list"),
        ({TARGET: {"min": 0, "max": 1}}, "must give categories"),
    ],
)
def test_what_cannot_work_says_why(schema, message):
    with pytest.raises(AuditError, match=message):
        made_up(*patients(10), schema=schema, epsilon=1)


def test_the_schema_may_name_a_column_that_is_emptied_as_an_identifier():
    X, y = patients(200)
    X["patient_id"] = np.arange(200)
    made, _ = made_up(X, y, schema=SCHEMA | {"patient_id": {"min": 0, "max": 200}})
    assert made.patient_id.nunique() <= 1


def test_a_person_counts_once_however_many_rows_they_have():
    X, y = patients(3000)
    X.loc[:999, "ward"] = "one person's ward"
    made, _ = made_up(X, y, groups=np.maximum(np.arange(3000), 999))
    assert set(made.ward) == {"north", "south", "east"}


@pytest.mark.parametrize("mechanism", [PrivateContext, Unbounded])
def test_the_audit_catches_a_broken_mechanism_and_not_a_sound_one(mechanism):
    report = audit(mechanism, seed=0)
    assert (report["epsilon"]["lower_bound"] > 1) == (mechanism is Unbounded)
    assert any("above the claimed" in reason for reason in report["reasons"]) == (
        mechanism is Unbounded
    )
    assert any("figures are not" in note for note in report["notes"])


@pytest.mark.parametrize("rank", [1, 6])
@pytest.mark.parametrize("sign", [-1, 1])
def test_the_largest_safe_move_keeps_the_privacy_loss(rank, sign):
    samples, epsilon, delta = 50, 1.0, 0.01
    ratio = 1 + sign * largest_safe_move(epsilon, delta, samples) / np.sqrt(rank)
    squares = np.random.default_rng(0).chisquare(samples * rank, 200_000)
    for variance in (ratio, 1 / ratio):
        loss = (samples * rank * np.log(variance) + squares * (1 / variance - 1)) / 2
        assert (loss > epsilon).mean() <= delta


def test_private_attention_claims_only_what_holds():
    good = 0.2 * np.eye(4, 6)
    held = private_attention(good, 20_000, 1, 1e-6, move=1e-5, least_eigenvalue=0.03)
    assert held.private and held.error <= held.error_bound
    np.testing.assert_allclose(held.attention.sum(1), 1)
    assert not private_attention(good, 20_000, 1, 1e-6, move=1e-2, least_eigenvalue=0.03).private
    singular = private_attention(np.ones((9, 2)), 100, 1, 1e-6, move=1e-9, least_eigenvalue=0.03)
    assert not singular.private and singular.error_bound is None


def test_sampled_attention_changes_what_is_shown_and_not_the_prediction(mini):
    X, y = patients(100)
    defended = PrivateAttention(mini).fit(X, y)
    seen, plain = tabaudit.capture(defended, X), tabaudit.capture(defended.estimator_, X)
    np.testing.assert_allclose(seen.probabilities, plain.probabilities, atol=0.02)
    assert np.abs(seen.amia - plain.amia).mean() > 1e-3
    assert defended.achieved()["share_of_layers_with_full_rank"] == 0
