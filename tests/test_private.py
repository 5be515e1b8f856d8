import numpy as np
import pytest
from scipy.stats import norm
from sklearn.linear_model import Ridge

import tabaudit
from benchmarks.private_audits import Unbounded, audit
from tabaudit.defenses import PrivateAttention, PrivateContext, private_attention
from tabaudit.defenses.budget import Budget
from tabaudit.defenses.private import TARGET
from tabaudit.defenses.sampled_attention import largest_safe_move
from tests.samples import costs, patients

SCHEMA = {
    "age": {"min": 18, "max": 90},
    "pressure": {"min": 60, "max": 180},
    "marker": {"min": 0, "max": 10},
    "ward": {"categories": ["north", "south", "east"]},
    TARGET: {"categories": ["ill", "well"]},
}


def test_the_noise_meets_the_exact_gaussian_curve():
    epsilon, histograms = 1.0, 30
    shift = np.sqrt(2 * histograms) / Budget(epsilon, 1e-6, histograms, 0).scale
    delta = norm.cdf(shift / 2 - epsilon / shift) - np.exp(epsilon) * norm.cdf(
        -shift / 2 - epsilon / shift
    )
    assert 1e-8 < delta <= 1e-6


def test_the_budget_cannot_be_overspent():
    budget = Budget(1.0, 1e-6, 2, 1)
    assert budget.counts(np.zeros(0, int), 2000).std() == pytest.approx(budget.scale, rel=0.15)
    assert budget.common({"common": 5000, "one person": 1}) == ["common"]
    with pytest.raises(RuntimeError, match="overspent"):
        budget.counts(np.zeros(0, int), 2)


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
