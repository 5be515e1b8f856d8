import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier

import tabaudit
from tabaudit.defenses import Defense, KAnonymousContext
from tabaudit.defenses.aggregates import without_rare_values
from tabaudit.defenses.levels import Levels
from tabaudit.defenses.redrawing import allot
from tests.samples import patients
from tests.test_stats import seeded


def redraw(X, y, **settings):
    defense = KAnonymousContext(DummyClassifier(), k=10, random_state=0, **settings)
    return defense.fit(X, y).context_


@seeded
@given(st.integers(2, 12), st.integers(12, 400), st.integers(1, 300), st.integers(0, 99))
def test_levels_hold_k_rows_and_give_no_rare_value(k, rows, distinct, seed):
    rng = np.random.default_rng(seed)
    choices = np.append(rng.standard_cauchy(distinct), np.nan)
    column = rng.choice(choices, rows, p=rng.dirichlet(np.full(len(choices), 0.3)))
    matrix = column[:, None]
    cleaned = without_rare_values(matrix, np.array([False]), np.stack([matrix] * 2), k, rng)[:, 0]
    levels = Levels.of(np.nan_to_num(cleaned, nan=np.inf), False, k, rng)
    assert np.bincount(levels.of_row, minlength=len(levels.low)).min() >= k
    drawn = levels.values(levels.of_row, rng.random(rows))
    assert (np.isnan(drawn) == np.isnan(cleaned)).all()
    values, counts = np.unique(column, return_counts=True)
    assert not np.isin(drawn, values[counts < k]).any()


def test_classes_keep_their_shares_and_a_small_one_is_not_lost():
    sizes, kinds = np.array([40_000, 40_000, 20_000, 10]), np.array([0, 0, 1, 2])
    counts = np.bincount(allot(sizes, kinds, 1000, np.random.default_rng(0)))
    assert counts[:3] == pytest.approx([400, 400, 200], abs=8) and 1 <= counts[3] <= 3


def test_redrawn_rows_keep_spreads_gaps_and_correlations():
    X, y = patients(3000)
    rng = np.random.default_rng(0)
    X = X.assign(twin=X.pressure + rng.normal(0, 3, len(X)), cost=rng.lognormal(0, 2, len(X)))
    X.loc[::4, "age"] = np.nan
    rows, labels = redraw(X, y, redraw=250)
    for name in ("pressure", "cost"):
        shares = [(rows[name] < edge).mean() for edge in X[name].quantile([0.1, 0.5, 0.9])]
        assert shares == pytest.approx([0.1, 0.5, 0.9], abs=0.05)
    assert rows.age.isna().mean() == pytest.approx(0.25, abs=0.05)
    assert rows.pressure.corr(rows.twin) > 0.85
    assert (labels == y[0]).mean() == pytest.approx((y == y[0]).mean(), abs=0.04)


class ShuffledColumns(Defense):
    """No row and no value comes through, but each column's fine shape does."""

    name, changes_rows = "shuffled", True

    def __init__(self, estimator):
        self.estimator = estimator

    def release(self, X, y, groups):
        rng = np.random.default_rng(0)
        moved = rng.permuted(X.to_numpy() + rng.normal(0, 1e-3, X.shape), axis=0)
        return pd.DataFrame(moved, columns=X.columns), rng.permutation(y)


@pytest.mark.slow
def test_the_fine_shape_of_columns_is_attacked_and_redrawing_hides_it():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 8))).add_prefix("x")
    shuffled, redrawn = (
        tabaudit.check(defense, X, X.x0 > 0, access="context", sensitive=["x1"]).summary
        for defense in (
            ShuffledColumns(DummyClassifier()),
            KAnonymousContext(DummyClassifier(), k=10, redraw=125),
        )
    )
    assert shuffled["verdict"] == "fail" and shuffled["attacks"]["marginals"]["auc"] > 0.6
    assert redrawn["verdict"] == "pass" and redrawn["attacks"]["marginals"]["auc"] < 0.55
