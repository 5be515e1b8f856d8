"""Single attacks, on signals that are made up so that the answer is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from scipy.stats import norm

from tabaudit.data.roles import Roles, make_table
from tabaudit.game.evidence import Evidence, MissingSignal
from tabaudit.game.lines import Lines
from tabaudit.game.signals import Signal
from tabaudit.game.splits import rotating_blocks
from tabaudit.models.observation import TopRows
from tabaudit.stats.roc import Roc
from tabaudit.threats.membership import lira, population, quantile, rmia, top_rows
from tabaudit.threats.membership.attack import Attack
from tabaudit.threats.membership.loss import CONFIDENCE


@pytest.fixture(scope="module")
def lines():
    rng = np.random.default_rng(0)
    table = make_table(pd.DataFrame({"x": rng.normal(size=600), "y": np.arange(600) % 2}), Roles())
    return Lines(table, rotating_blocks(table, 300, 1, rng), seed=0, score_references=True)


def evidence(lines, confidence):
    return Evidence(lines, {CONFIDENCE: np.asarray(confidence, dtype=float)})


def auc(lines, score):
    return Roc(score, lines.member).area


def test_lira_on_references_that_are_worked_by_hand(lines):
    # Half of the references give 3 inside and 1 outside, and half 1 and -1: means of 2 and 0,
    # and a variance of 1. A quarter of the typical variance is added, which is that of a
    # reference: its own references are a 0 and seven of those.
    variance = 1 + (7 / 8 - 1 / 64) / 4
    wobble = np.where(lines.toss == 0, 0, np.where(lines.toss % 2, 1, -1))
    made = evidence(lines, 2 * lines.member + wobble)
    member, target = lines.member, lines.toss == 0
    assert lira.offline(made)[target & member] == pytest.approx(2 / np.sqrt(variance), rel=1e-4)
    assert lira.offline(made)[target & ~member] == pytest.approx(0, abs=1e-6)
    # (x - 1) * 2 / variance, for x = 2 and x = 0.
    assert lira.online(made)[target] == pytest.approx(
        np.where(member, 2, -2)[target] / variance, rel=1e-4
    )


def test_lira_takes_out_how_easy_a_row_is(lines):
    rng = np.random.default_rng(1)
    ease = rng.normal(0, 10, len(lines.table))[lines.row]
    made = evidence(lines, ease + lines.member + rng.normal(size=len(lines)))
    best = norm.cdf(1 / np.sqrt(2))
    assert auc(lines, made[CONFIDENCE]) < 0.54
    assert auc(lines, lira.offline(made)) == pytest.approx(best, abs=0.025)


def test_a_rows_own_toss_is_never_its_reference(lines):
    noise = evidence(lines, np.random.default_rng(2).normal(size=len(lines)))
    for attack in (lira.online, lira.offline, rmia.score):
        assert auc(lines, attack(noise)) == pytest.approx(0.5, abs=0.02)


def test_rmia_on_likelihoods_that_are_worked_by_hand(lines):
    easy = lines.row % 2 == 0
    # An easy row has 0.9 inside and 0.7 outside, and a hard one 0.3 and 0.1.
    made = evidence(lines, logit(np.where(easy, 0.7, 0.1) + 0.2 * lines.member))
    expected = np.where(lines.member, np.where(easy, 9 / 8, 3 / 2), np.where(easy, 7 / 8, 1 / 2))
    assert np.exp(rmia.log_ratio(made)) == pytest.approx(expected, rel=1e-5)
    assert rmia.score(made)[lines.member] == pytest.approx(1, abs=1e-5)
    assert auc(lines, made[CONFIDENCE]) == pytest.approx(0.75) and auc(lines, rmia.score(made)) == 1


def test_the_quantile_attack_learns_what_a_non_member_would_score(lines):
    x = lines.table.X.x.to_numpy()[lines.row]
    spread = np.where(x > 0, 2, 0.5)
    noise = np.random.default_rng(3).normal(size=len(lines))
    made = evidence(lines, 20 * np.sign(x) + spread * (noise + 2 * lines.member))
    score = quantile.score(made)
    assert auc(lines, made[CONFIDENCE]) < 0.75
    assert auc(lines, score) == pytest.approx(norm.cdf(2 / np.sqrt(2)), abs=0.04)
    # Both halves end up on one scale, though one's spread is four times the other's.
    wide, narrow = (np.median(score[lines.member & side]) for side in (x > 0, x <= 0))
    assert wide / narrow == pytest.approx(1, abs=0.35)


def test_the_population_attack_ranks_within_the_class(lines):
    made = evidence(lines, 10 * lines.stratum + lines.member)
    assert population.score(made) == pytest.approx(np.where(lines.member, 1, 0.5), abs=1e-5)


def test_rivals_for_a_top_row():
    top = TopRows(
        np.array([[7, 1], [7, 2], [3, 7]]), np.array([[0.6, 0.1], [0.3, 0.2], [0.5, 0.4]])
    )
    rival, rivals = top_rows._rivals(top)
    # Nobody else lists row 3, so it gets half the typical last weight.
    assert rival.tolist() == [0.4, 0.6, 0.1] and rivals.tolist() == [1, 1, 0]


def test_an_attack_is_handed_only_the_signals_of_its_level(lines):
    secret = Signal("peak", "attention")
    made = Evidence(lines, {CONFIDENCE: np.zeros(len(lines)), secret: lines.member * 1.0})
    assert Attack("a", "attention", lambda seen: seen[secret], "").run(made).any()
    with pytest.raises(MissingSignal):
        Attack("p", "probabilities", lambda seen: seen[secret], "").run(made)
