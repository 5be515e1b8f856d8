import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score, roc_curve

from tabaudit.results.figures import Utility
from tabaudit.stats.calibration import calibrate, reliability
from tabaudit.stats.epsilon import bound_from_guesses, epsilon_lower_bound
from tabaudit.stats.roc import Roc
from tabaudit.stats.utility import classification_utility

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def sample(seed, rows, levels=None, shift=0.7):
    rng = np.random.default_rng(seed)
    member = np.append([True, False], rng.random(rows) < 0.5)
    score = rng.normal(size=len(member)) + shift * member
    return (score if levels is None else (score * levels).round()), member


@seeded
@given(st.integers(0, 999), st.integers(0, 400), st.sampled_from([None, 1, 5]))
def test_auc_agrees_with_scikit_learn_and_scipy(seed, rows, levels):
    score, member = sample(seed, rows, levels)
    auc = Roc(score, member).auc()
    pairs = member.sum() * (~member).sum()
    assert auc.value == pytest.approx(roc_auc_score(member, score))
    assert auc.value == pytest.approx(
        stats.mannwhitneyu(score[member], score[~member]).statistic / pairs
    )
    assert 0 <= auc.low <= auc.value <= auc.high <= 1


@seeded
@given(st.integers(0, 999), st.integers(300, 900), st.sampled_from([0.01, 0.1]))
def test_tpr_agrees_with_scikit_learn(seed, rows, rate):
    score, member = sample(seed, rows)
    fpr, tpr, _ = roc_curve(member, score, drop_intermediate=False)
    assert Roc(score, member).tpr(rate).value == pytest.approx(tpr[fpr <= rate].max())


@seeded
@given(st.integers(0, 999))
def test_row_order_changes_no_figure(seed):
    score, member = sample(seed, 400, levels=2)
    order = np.random.default_rng(seed).permutation(len(score))
    one, other = Roc(score, member), Roc(score[order], member[order])
    assert one.auc().interval == pytest.approx(other.auc().interval)
    assert one.tpr(0.01).interval == pytest.approx(other.tpr(0.01).interval)


def test_ties_are_no_evidence():
    assert Roc(np.array([9.0, 9, 5, 5]), np.array([True, False, True, False])).area == 0.5


def test_a_false_positive_rate_exactly_at_the_target_counts():
    score = np.r_[10, np.zeros(99), np.full(50, 5.0)]
    assert Roc(score, np.arange(150) >= 100).tpr(0.01).value == 1


def test_a_tie_across_the_threshold_hides_no_leak():
    score = np.r_[np.arange(1000) < 20, np.arange(1000) < 200].astype(float)
    assert Roc(score, np.arange(2000) >= 1000).tpr(0.01).value == pytest.approx(0.1)


def test_a_rate_that_the_sample_cannot_resolve_is_not_reported():
    assert Roc(*sample(0, 150)).tpr(0.01) is None


def test_repeating_rows_does_not_narrow_an_interval():
    score, member = sample(0, 2000)
    once, again = (
        Roc(score, member),
        Roc(np.tile(score, 5), np.tile(member, 5), np.tile(np.arange(len(score)), 5)),
    )
    assert again.auc().interval == pytest.approx(once.auc().interval)
    assert again.tpr(0.01).interval == pytest.approx(once.tpr(0.01).interval, abs=0.01)


def test_contexts_that_disagree_widen_an_interval():
    score, member = sample(0, 6000, shift=0)
    run = np.arange(len(score)) % 6
    score = score + member * run / 3
    assert np.ptp(Roc(score, member, run=run).auc().interval) > 3 * np.ptp(
        Roc(score, member).auc().interval
    )


@pytest.mark.parametrize("shift", [0, 1.5])
def test_intervals_cover_the_truth(shift):
    truth = stats.norm.cdf(shift / np.sqrt(2)), stats.norm.sf(stats.norm.isf(0.01) - shift)
    rocs = [Roc(*sample(seed, 1500, shift=shift)) for seed in range(300)]
    for value, estimates in zip(
        truth, ([r.auc() for r in rocs], [r.tpr(0.01) for r in rocs]), strict=True
    ):
        assert np.mean([e.low <= value <= e.high for e in estimates]) > 0.92


def test_the_epsilon_bound_inverts_the_binomial_test():
    bound = bound_from_guesses(90, 100, 0.05)
    assert stats.binom.sf(89, 100, 1 / (1 + np.exp(-bound))) == pytest.approx(0.05)


def test_the_epsilon_bound_is_valid_and_near_for_randomized_response():
    bounds = []
    for rng in map(np.random.default_rng, range(200)):
        told_truth = rng.random((900, 1)) < 1 / (1 + np.exp(-1))
        bounds.append(epsilon_lower_bound(np.where(told_truth, 1.0, -1.0), rng))
    assert np.mean(np.array(bounds) > 1) <= 0.08 and np.median(bounds) > 0.7


def test_calibration_is_from_an_even_prior():
    score, member = sample(0, 40_000, shift=1)
    rare = member | (np.arange(len(score)) % 4 == 0)
    risk = calibrate(score[rare], member[rare], np.array([-0.5, 0.5, 1.5]))
    assert risk == pytest.approx(1 / (1 + np.exp([1, 0, -1])), abs=0.04)
    assert reliability(1 / (1 + np.exp(0.5 - score)), member).mean_error < 0.02
    assert reliability(1 / (1 + np.exp(score)), member).mean_error > 0.2


def test_utility_is_in_fractions_and_a_loss_is_negative():
    probabilities = np.array([[0.9, 0.1], [0.6, 0.4], [0.7, 0.3], [0.2, 0.8]])
    utility = classification_utility(probabilities, np.array([0, 0, 1, 1]))
    assert (utility.accuracy, utility.roc_auc) == (0.75, 0.75)
    assert utility.change_since(Utility(accuracy=1.0)).figures == {"accuracy": -0.25}


def test_a_clean_split_has_a_narrow_interval_despite_ties():
    member, run = np.arange(20_000) % 2 == 0, np.arange(20_000) // 2000
    score = member + (np.arange(20_000) == 1) * -0.5
    assert Roc(score, member, run=run).tpr(0.01).low > 0.99
