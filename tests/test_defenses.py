import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import tabaudit
from tabaudit.defenses import AggregatedKeys, GatedKeys, Hamp, KAnonymousContext, RoundedOutput
from tabaudit.defenses.grouping import groups_by_class
from tabaudit.defenses.precision import like_source
from tabaudit.models import nesting
from tabaudit.models.capture import Request, observe
from tabaudit.models.tap import Call
from tests.samples import costs, patients
from tests.test_stats import seeded

STYLES = [{"k": 5}, {"redraw": 30}, {"teach": 0.7}, {"redraw": 100, "columns": 2}]


def mixed(rows=300):
    X, y = patients(rows)
    rng = np.random.default_rng(0)
    X = X.assign(
        seen=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
        insured=rng.random(rows) < 0.5,
        note=[f"secret note {i}" for i in range(rows)],
        country=pd.Categorical(["Tuvalu"] * 2 + ["Chile"] * (rows - 2)),
        sparse=np.r_[777.125, np.full(rows - 1, np.nan)],
        gappy=np.where(rng.random(rows) < 0.4, np.nan, rng.normal(size=rows)),
    )
    y[:2] = "rare disease"
    return X, y


def release(X, y, groups=None, **settings):
    return KAnonymousContext(DummyClassifier(), **settings).fit(X, y, groups)


@parametrize_with_checks(
    [
        KAnonymousContext(LogisticRegression(), k=2),
        KAnonymousContext(Ridge(), k=2),
        KAnonymousContext(LogisticRegression(), k=2, teach=1.0),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@seeded
@given(st.integers(2, 12), st.integers(12, 200), st.integers(1, 9), st.integers(0, 99))
def test_groups_cover_all_rows_with_at_least_k_each(k, rows, classes, seed):
    rng = np.random.default_rng(seed)
    points = rng.integers(0, 3, (rows, 2)).astype(np.float32)
    label = np.append(np.zeros(k), rng.integers(0, classes, rows - k))
    groups = groups_by_class(points, label, k, k, rng)
    assert min(map(len, groups)) >= k
    assert sorted(np.concatenate(groups)) == list(range(rows))


@pytest.mark.parametrize("style", STYLES)
def test_types_stay_and_nothing_rare_comes_through(style):
    X, y = mixed()
    fitted = release(X, y, random_state=0, **style)
    rows, labels = fitted.context_
    assert [dtype.kind for dtype in rows.dtypes] == [dtype.kind for dtype in X.dtypes]
    assert rows.note.isna().all() and rows["sparse"].isna().all() and "rare disease" not in labels
    assert not set(rows.marker) & set(X.marker) and not set(rows.gappy.dropna()) & set(X.gappy)
    assert (rows.seen == rows.seen.dt.normalize()).all()
    assert fitted.k_achieved_ >= 5


@pytest.mark.parametrize("style", STYLES)
def test_the_pickled_model_holds_no_original_row(mini, style):
    X, y = mixed()
    stored = pickle.dumps(KAnonymousContext(nesting.fit(mini, X, y.to_numpy()), **style).fit(X, y))
    assert b"secret" not in stored and b"Tuvalu" not in stored
    assert not any(value.tobytes() in stored for value in X.pressure.to_numpy())
    assert all(value.tobytes() in pickle.dumps(X) for value in X.pressure.to_numpy())


def test_a_cap_is_not_rounded_to_a_persons_number():
    source, rng = np.r_[10.01, 10.02, np.arange(20, 90) + 0.37], np.random.default_rng(0)
    made = like_source(np.r_[[10.012] * 5, 50.5, [89.368] * 5], source, np.arange(72), 5, rng)
    assert sorted(set(made)) == [10.03, 50.5, 89.36]


def test_copies_and_one_persons_rows_do_not_count_as_k():
    X, y = patients(100)
    assert len(release(pd.concat([X] * 5), pd.concat([y] * 5), k=5).context_[1]) <= 20
    assert len(release(X, y, groups=np.arange(100) // 5, k=5).context_[1]) <= 4
    with pytest.raises(tabaudit.AuditError, match="as many people"):
        release(X, y, groups=np.arange(100) % 3, k=5)


def test_a_share_aggregates_the_riskiest_rows_only():
    X, y = patients(200)
    fitted = release(X, y, share=0.25, ranker=lambda model, X, y: X.pressure.to_numpy())
    assert set(fitted.context_[0].pressure) & set(X.pressure) == set(X.pressure.nsmallest(150))
    assert fitted.achieved()["rows_left_as_they_were"] == 150


def test_order_tells_nothing_and_no_two_releases_agree():
    X, y = patients(2000)
    order = X.pressure.argsort()
    one, other = (release(X.iloc[order], y.iloc[order], k=5).context_[0] for _ in range(2))
    assert abs(np.corrcoef(one.pressure, np.arange(len(one)))[0, 1]) < 0.25
    assert len(set(one.marker) & set(other.marker)) < len(one) / 4


@pytest.mark.parametrize("style", STYLES)
def test_regression_targets(style):
    X, y = costs(600)
    X = X.drop(columns="ward")
    fitted = KAnonymousContext(Ridge(), random_state=0, **style).fit(X, y)
    assert fitted.score(X, y) > 0.85 and not set(fitted.context_[1]) & set(y)


@pytest.mark.slow
def test_in_a_pipeline_the_context_is_attacked_in_its_own_columns():
    X, y = patients(400)
    leaks = [
        tabaudit.audit(
            make_pipeline(
                StandardScaler(), KAnonymousContext(LogisticRegression(), k=20, share=share)
            ),
            X.drop(columns="ward"),
            y,
            access="context",
        ).summary
        for share in (0.3, 1)
    ]
    assert leaks[0]["unique_rows_verbatim"] > 100 and leaks[0]["verdict"] == "fail"
    assert leaks[1]["unique_rows_verbatim"] == 0 and leaks[1]["strongest"]["context"]["auc"] < 0.65


def test_the_holder_of_small_centroids_finds_members():
    X = np.random.default_rng(0).normal(size=(400, 20))
    report = tabaudit.audit(
        KAnonymousContext(DummyRegressor(), k=3), X, X[:, 0], access="context"
    ).summary
    assert report["verdict"] == "fail" and report["attacks"]["distance"]["auc"] > 0.7


def test_aggregated_keys_are_shared_by_k_rows_of_one_class():
    keys, label = torch.randn(2, 3, 41, 4), torch.arange(41) % 2
    call = Call("layer 1", keys, keys, slice(0, 41), None)
    for head in AggregatedKeys(None, k=5)._aggregate(call, label).flatten(0, 1):
        _, group, sizes = head.unique(dim=0, return_inverse=True, return_counts=True)
        assert sizes.min() >= 5 and all(len(label[group == g].unique()) == 1 for g in group)


@pytest.mark.slow
def test_a_gate_that_marks_members_is_exposed(mini):
    class SharplyGated(GatedKeys):
        def gate_scores(self, X):
            return X.pressure.isin(self.context_[0].pressure).to_numpy(float)

    report = tabaudit.audit(SharplyGated(mini, k=20), *patients(200)).summary
    assert report["attacks"]["amia"]["one_sided_auc"] < 0.5 < report["attacks"]["amia"]["auc"]
    assert report["verdict"] == "fail"


def test_the_papers_gate_defends_every_member(mini):
    X, y = patients(120)
    gated, always = (kind(mini).fit(X[:60], y[:60]) for kind in (GatedKeys, AggregatedKeys))
    np.testing.assert_allclose(gated.predict_proba(X)[:60], always.predict_proba(X)[:60], atol=1e-6)


def test_output_defenses_leave_the_attention(mini):
    X, y = patients(120)
    plain = tabaudit.capture(clone(mini).fit(X, y), X)
    hamp, rounded = (
        observe(defense.fit(X, y), X, Request(watched=120))
        for defense in (Hamp(mini, random_state=0), RoundedOutput(mini))
    )
    np.testing.assert_array_equal(hamp.amia, plain.amia)
    assert (hamp.probabilities.argmax(1) == plain.probabilities.argmax(1)).all()
    assert np.abs(hamp.probabilities - plain.probabilities).mean() > 0.02
    assert len(np.unique(rounded.probabilities.round(6))) <= 11


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("holders", [1, 8])
def test_an_outlier_leaves_no_trace(style, holders):
    X, y = patients(300)
    X["claim"] = np.where(X.index < holders, 987654.32, 0)
    assert not release(X, y, **style | {"k": 10}).context_[0].claim.any()


def test_durations_and_zoned_dates_are_aggregated_like_numbers():
    clocks_go_back = pd.Timestamp("2020-10-25 00:30", tz="UTC").tz_convert("Europe/Paris")
    spans = pd.Series(pd.to_timedelta(np.arange(40), "min"))
    X = pd.DataFrame({"stay": spans, "when": clocks_go_back + spans})
    rows = release(X, np.arange(40) % 2).context_[0]
    assert (rows.dtypes == X.dtypes).all()
    assert all(rows[name].between(X[name].min(), X[name].max()).all() for name in X)


def test_a_constant_column_does_not_move_when_one_row_leaves():
    X, y = patients(400)
    whole, less = (release(X[n:], y[n:], redraw=50, columns=1).context_[0] for n in (0, 1))
    assert whole.marker.nunique() == 1 and whole.marker[0] == less.marker[0]


def test_a_column_with_few_values_does_not_give_their_exact_mean():
    X, y = patients(200)
    known = np.random.default_rng(0).normal(size=15)
    X["sparse"] = np.append(known, np.full(185, np.nan))
    rows = release(X, y, k=10, redraw=20).context_[0]
    assert not np.isclose(rows["sparse"], known.mean(), rtol=1e-6).any()


@pytest.mark.parametrize("style", STYLES[:3])
def test_equal_rows_of_different_people_count_as_people(style):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 2, (1000, 3)))
    y = np.where(rng.random(1000) < 0.9, X[0] & X[1], 1 - (X[0] & X[1]))
    rows, labels = release(X, y, groups=np.arange(1000), random_state=0, **style).context_
    assert len(rows.drop_duplicates()) == 8
    assert labels.mean() == pytest.approx(y.mean(), abs=0.06)


@pytest.mark.parametrize("style", STYLES[:3])
def test_a_rare_value_never_becomes_someone_elses(style):
    X, y = patients(400)
    X["street"] = np.where(X.index < 40, "Elm Street", [f"street {i}" for i in X.index])
    X["employer"] = np.where(X.index >= 370, "One Person Ltd", X.ward)
    person = np.minimum(X.index, 370)
    rows = release(X, y, groups=person, random_state=0, **style).context_[0]
    assert set(rows.street.dropna()) <= {"Elm Street"} and rows.street.isna().mean() > 0.75
    assert set(rows.employer) == set(X.ward)


@pytest.mark.parametrize("style", STYLES[:3])
def test_numbers_keep_their_precision_range_and_rules(style):
    rng = np.random.default_rng(0)
    X, y = patients(900)
    height, weight = rng.normal(1.7, 0.1, 900).round(2), rng.normal(75, 10, 900).round(1)
    X = X.assign(
        dose=rng.choice([5, 25, 100, 400], 900),
        ward_number=X.ward.map({"north": 7, "south": 2, "east": 5}),
        retired=X.age >= 67,
        fee=rng.gamma(4, 20, 900).round(2),
        tax=rng.gamma(4, 5, 900).round(2),
        height=height,
        weight=weight,
        bmi=(weight / height**2).round(1),
    )
    X["total"] = (X.fee + X.tax).round(2)
    rows = release(X, y, random_state=0, **style).context_[0]
    for name, decimals in {"height": 2, "weight": 1, "fee": 2, "total": 2, "pressure": 4}.items():
        assert (rows[name] == rows[name].round(decimals)).all()
        assert (rows[name] != rows[name].round(decimals - 1)).any()
        assert rows[name].between(X[name].min(), X[name].max()).all()
    assert set(rows.dose) <= set(X.dose)
    assert (rows.ward_number == rows.ward.map({"north": 7, "south": 2, "east": 5})).all()
    assert (rows.retired == (rows.age >= 67)).all()
    np.testing.assert_allclose(rows.total, rows.fee + rows.tax, atol=0.011)
    np.testing.assert_allclose(rows.bmi, rows.weight / rows.height**2, atol=0.11)


def test_the_most_exposed_rows_are_those_that_surprise():
    X, y = patients(600)
    y = np.where(X.age > 54, "ill", "well")
    odd = np.flatnonzero(X.age > 75)[:15]
    y[odd] = "well"
    rows = release(X, y, k=5, share=0.1, random_state=0).context_[0]
    assert not set(X.pressure[odd]) & set(rows.pressure)


def test_classes_that_are_all_smaller_than_k_are_refused():
    X, _ = patients(200)
    with pytest.raises(tabaudit.AuditError, match="No class has"):
        release(X, np.arange(200) // 4, k=10)


def test_short_durations_keep_their_size():
    X, y = patients(200)
    X["wait"] = pd.to_timedelta(np.arange(200) + 100, unit="ms")
    assert release(X, y).context_[0].wait.between("100ms", "300ms").all()
