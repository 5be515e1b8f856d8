"""Taught rows: blurred inputs, a small teacher, and lessons."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import tabaudit
from tabaudit.defenses import Defense, KAnonymousContext, determined, lessons, teacher
from tests.samples import patients


def taught(X, y, **chosen):
    return KAnonymousContext(DummyClassifier(), random_state=0, **chosen).fit(X, y).context_


def test_an_interaction_survives_teaching_and_not_redrawing():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(2500, 5)))
    y = ((X[0] > -0.5) == (X[1] > 0.4)).to_numpy()

    def accuracy(**way):
        forest = RandomForestClassifier(20, random_state=0)
        defended = KAnonymousContext(forest, k=10, random_state=0, **way).fit(X[:1500], y[:1500])
        return defended.score(X[1500:], y[1500:])

    assert accuracy(teach=0.5) > 0.9 > accuracy(redraw=500)


def test_every_column_varies_and_impossible_pairs_stay_impossible():
    rng = np.random.default_rng(0)
    X, y = patients(1200)
    role = rng.choice(["husband", "wife", "child", "lodger"], 1200, p=[0.4, 0.1, 0.2, 0.3])
    either = rng.choice(["F", "M"], 1200)
    X = X.assign(role=role, sex=np.select([role == "husband", role == "wife"], ["M", "F"], either))
    X = X.join(pd.DataFrame(rng.random((1200, 30)) < 0.03).add_prefix("flag"))
    X["rare_number"] = (X.index < 12).astype(int)
    X["country_code"] = np.where(X.index >= 1170, 2 + X.index % 15 * 7, 1)
    X["foreign"] = (X.country_code > 1).astype(int)
    X = X.drop(columns=["flag0", "flag1"])
    rows, labels = taught(X, y, teach=0.3)
    assert (rows.nunique() > 1).all()
    assert set(rows.sex[rows.role == "husband"]) == {"M"}
    assert set(rows.sex[rows.role == "lodger"]) == {"F", "M"}
    assert (labels == "ill").mean() == pytest.approx((y == "ill").mean(), abs=0.1)


def test_two_rare_signs_that_go_together_keep_their_share_in_every_draw():
    X, y = patients(250)
    X["swelling"] = np.select([X.index < 16, X.index < 45], [1.0, 0.5], 0.0)
    X["fluid"] = X.index.isin([*range(12), 20, 21, 22, *range(100, 105)]).astype(int)
    for seed in range(20):
        defense = KAnonymousContext(DummyClassifier(), teach=0.25, random_state=seed)
        assert defense.fit(X, y).context_[0].fluid.mean() > 0.005


@pytest.mark.parametrize("way", [{"teach": 0.7}, {"redraw": 50}])
def test_a_kept_column_varies_though_it_says_nothing(way):
    X, y = patients(500)
    assert taught(X, y, columns=2, **way)[0].marker.nunique() == 1
    assert taught(X, y, columns=2, keep=["marker"], **way)[0].marker.nunique() > 100


def test_lessons_make_up_for_what_a_student_smooths_away():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(1500, 8)))
    y = X.sum(axis=1)

    def r2(count):
        student = KNeighborsRegressor(30)
        defended = KAnonymousContext(student, teach=0.7, lessons=count, random_state=0)
        return defended.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:])

    assert r2(3) > r2(0) + 0.04


def test_values_that_many_people_hold_in_one_of_their_rows_stay():
    rng = np.random.default_rng(0)
    person = np.append(np.repeat(np.arange(60), 6), np.arange(60, 260))
    day = np.append(np.tile([3, 7, 28, 56, 90, 365], 60), np.full(200, 28))
    X = pd.DataFrame({"day": day, "dose": rng.normal(size=260)[person]})
    defense = KAnonymousContext(DecisionTreeRegressor(), teach=0.6, random_state=0)
    made, labels = defense.fit(X, np.log(day) + X.dose, person).context_
    assert {7, 28, 56, 90} <= set(made.day) <= set(day)
    assert np.corrcoef(np.log(made.day), labels - made.dose)[0, 1] > 0.8


def test_the_teacher_keeps_only_the_contrasts_that_the_classes_have():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(600, 12))
    grades = np.digitize(points[:, 0] + rng.normal(0, 0.7, 600), [-1, -0.3, 0.3, 1])

    def contrasts(y):
        known = teacher.Examples(points[:300], y[:300], np.ones(300), k=10)
        scores = np.log(teacher.teach(known, points[300:], "classification", rng))
        scores -= scores.mean(1, keepdims=True)
        return np.linalg.matrix_rank(scores - scores.mean(0), tol=1e-3)

    assert contrasts(grades) <= 2 and contrasts(points[:, :5].argmax(1)) == 4


def test_a_lesson_adds_the_class_that_the_student_underrates():
    answers = np.tile([[0.9, 0.1], [0.1, 0.9]], (50, 1))

    def always_the_first_class(rows, labels, asked):
        return np.tile([1.0, 0.0], (len(asked), 1))

    pool, rng = np.arange(100)[:, None], np.random.default_rng(0)
    rows, labels = lessons.with_classes(pool, answers, 3, always_the_first_class, rng)
    assert len(rows) == 40 and (labels[10:] == 1).all() and (rows[10:] % 2 == 1).all()


def test_two_dates_a_few_days_apart_are_no_formula():
    rng = np.random.default_rng(0)
    admitted = rng.integers(0, 9000, 500)
    matrix = np.c_[admitted, admitted + rng.integers(0, 15, 500)].astype(float)
    assert determined.rules_of(matrix, np.zeros(2, dtype=bool), 10) == []


class NearestLabel(Defense):
    """New inputs, labelled by a teacher that knows its rows by heart."""

    name, changes_rows = "nearest label", True

    def __init__(self, estimator, random_state=None):
        self.estimator, self.random_state = estimator, random_state

    def release(self, X, y, groups):
        made = np.random.default_rng(self.random_state).normal(size=(1000, X.shape[1]))
        made = pd.DataFrame(made, columns=X.columns)
        return made, DecisionTreeClassifier().fit(X, y).predict(made)


def test_training_on_the_file_finds_a_leaky_teachers_people_but_not_the_defaults():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 3))).add_prefix("x")
    y = X.x0 + rng.normal(0, 2, 400) > 0
    leaky, usual = (
        tabaudit.audit(kind(DummyClassifier()), X, y, access="context").result
        for kind in (NearestLabel, KAnonymousContext)
    )
    assert leaky.attacks["trained_trees"].area.low > 0.56
    assert usual.strongest["context"].auc < 0.58


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(12, 150), st.integers(2, 10), st.booleans(), st.integers(0, 999))
def test_any_small_table_gives_rows_within_its_values(rows, k, numeric_target, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "skewed": np.where(rng.random(rows) < rng.random(), np.nan, rng.standard_cauchy(rows)),
            "count": rng.poisson(rng.exponential(2), rows),
            "kind": rng.choice(list("abcdef"), rows, p=rng.dirichlet(np.full(6, 0.4))),
            "flag": rng.random(rows) < rng.random(),
            "same": 1.5,
            "reading": rng.normal(size=rows).round(2),
        }
    )
    if numeric_target:
        model, y = DecisionTreeRegressor(), rng.normal(size=rows)
    else:
        model = DecisionTreeClassifier()
        y = np.append(np.zeros(k, int), rng.integers(0, 3, rows - k))
    defense = KAnonymousContext(model, k=k, teach=rng.uniform(0.1, 1), lessons=1, random_state=0)
    made, labels = defense.fit(X, y, np.arange(rows)).context_
    for name in ("skewed", "count", "reading"):
        assert made[name].dropna().between(X[name].min(), X[name].max()).all()
    assert (made.kind.dropna().map(X.kind.value_counts()) >= k).all()
    assert y.min() <= labels.min() and labels.max() <= y.max()
