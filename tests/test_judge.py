"""Each rule of the judge, on figures that are worked by hand."""

import re
from dataclasses import replace

import pytest

from tabaudit.gate.findings import Circumstances, Findings
from tabaudit.gate.judge import RULES, fails_for_certain, judge, judge_harm, judge_tuning
from tabaudit.gate.levels import highest_safe_level
from tabaudit.gate.objections import Doubt, Failure
from tabaudit.gate.policy import WantedLimits, defend_policy, gate_policy
from tabaudit.results.drawn_file import FileTest
from tabaudit.results.figures import AttackResult, Estimate, Group, Leak, Utility
from tabaudit.results.harms import Advantage, Harm
from tabaudit.results.membership import Control, Holdings, NotRun, Retrial
from tests.samples import ROOT

SAFE_AUC, SAFE_RATE = (0.51, 0.49, 0.53), (0.012, 0.005, 0.02)


def attack(auc=SAFE_AUC, found=SAFE_RATE, rare=None, access="probabilities", others=1000, **more):
    estimates = [None if figures is None else Estimate(*figures) for figures in (auc, found, rare)]
    leak = Leak.of(others, others, *estimates)
    return AttackResult(**dict(leak), access=access, description="", **more)


def findings(best=None, at_context=None, weaker=None, **fields):
    best = best or attack()
    at_context = at_context or best
    return Findings(
        rows=1000,
        strongest={"probabilities": best, "context": at_context},
        attacks={"best": best, "weaker": weaker or best, "context": at_context},
        utility=Utility(accuracy=0.8),
        **fields,
    )


def policy(access="probabilities", may_travel=False, **limits):
    return gate_policy(access, WantedLimits(**limits), may_travel)


def given(**facts):
    return findings(circumstances=Circumstances(**facts))


def group(auc_interval, tpr_interval=None):
    return Group(
        **{"column": "ward", "group": "west", "rows": 40, "members": 40, "non_members": 40},
        judged=True,
        too_small=False,
        auc=sum(auc_interval) / 2,
        auc_interval=auc_interval,
        tpr_at_1pct_fpr=tpr_interval and sum(tpr_interval) / 2,
        tpr_interval=tpr_interval,
    )


def control(held):
    return Control(auc=0.7, auc_interval=(0.6, 0.8), held=held, meaning="It must hold.")


def retrial(people=0, columns=()):
    return Retrial(
        people=5, groups=1, fits=18, people_exposed=people, columns_of_exposed_groups=columns
    )


def drawn_file(low):
    return FileTest(signal="a", auc=0.7, auc_interval=(low, 0.8), auc_of_draws=0.54, signals=9)


def harm(low, high):
    middle = (low + high) / 2
    gap = Advantage(
        members=middle, others=0, advantage=middle, advantage_interval=(low, high), people=9
    )
    return {"attribute": Harm("?", "it is right", 0.1, {"age": gap})}


LEAKY = attack((0.7, 0.65, 0.75))
LEAKY_CONTEXT = findings(at_context=attack((0.7, 0.65, 0.75), access="context"))
CONTEXT, USUAL = policy("context"), policy()
# The rule, the findings, the policy, and the one objection with some of its words, or none.
CASES = [
    ("auc_limit", findings(attack((0.55, 0.5, 0.6))), USUAL, None),
    ("auc_limit", findings(attack((0.62, 0.6, 0.64))), USUAL, (Doubt, "up to 0.640")),
    ("auc_limit", findings(attack((0.62, 0.6019, 0.64))), USUAL, (Failure, "more than 0.601")),
    ("auc_limit", findings(weaker=attack((0.5, 0.39, 0.6101))), USUAL, (Doubt, "up to 0.611")),
    ("auc_limit", LEAKY_CONTEXT, USUAL, None),
    ("auc_limit", findings(LEAKY), policy(max_auc=0.75), None),
    ("found_limit", findings(attack(found=(0.03, 0.01, 0.05))), USUAL, None),
    ("found_limit", findings(attack(found=(0.04, 0.02, 0.06))), USUAL, (Doubt, "60 per 1,000")),
    ("found_limit", findings(attack(found=(0.2, 0.1, 0.3))), USUAL, (Failure, "100 per 1,000")),
    ("found_limit", findings(attack(found=None, others=60)), USUAL, (Doubt, "can't be measured")),
    ("found_limit", findings(attack(found=None, others=60)), policy(max_tpr=1), None),
    ("rare_alarm_limit", findings(attack(rare=(0.009, 0.001, 0.02))), USUAL, None),
    ("rare_alarm_limit", findings(attack(rare=(0.015, 0.005, 0.03))), USUAL, (Doubt, "15 per")),
    ("rare_alarm_limit", findings(attack(rare=(0.01, 0.011, 0.03))), USUAL, (Failure, "11 per")),
    ("rare_alarm_limit", findings(attack(rare=(0.5, 0.4, 0.6))), policy(max_tpr=1), None),
    # 0.98^500 is 0.00004, and 0.98^200 is 0.018.
    (
        "rare_alarm_limit",
        findings(attack(others=500, tpr_at_no_false_alarm=0.02)),
        USUAL,
        (Doubt, "20 per"),
    ),
    ("rare_alarm_limit", findings(attack(others=200, tpr_at_no_false_alarm=0.02)), USUAL, None),
    ("travelling_file", LEAKY_CONTEXT, policy(may_travel=True), (Failure, "context access")),
    ("travelling_file", LEAKY_CONTEXT, USUAL, None),
    (
        "travelling_file",
        findings(at_context=attack((0.6, 0.5, 0.7))),
        policy(may_travel=True),
        None,
    ),
    ("group_limits", findings(groups=[group((0.6, 0.9))]), USUAL, None),
    ("group_limits", findings(groups=[group((0.61, 0.9))]), USUAL, (Failure, "ward = west")),
    ("group_limits", findings(groups=[group((0.5, 0.6), (0.06, 0.2))]), USUAL, (Failure, "west")),
    ("claimed_epsilon", findings(epsilon_bound=5.0), USUAL, None),
    ("claimed_epsilon", findings(epsilon_bound=1.0, claimed_epsilon=1.0), USUAL, None),
    ("claimed_epsilon", findings(epsilon_bound=1.2, claimed_epsilon=1.0), USUAL, (Failure, "1.20")),
    ("like_its_draws", findings(), USUAL, None),
    ("like_its_draws", findings(file=drawn_file(0.54)), USUAL, None),
    ("like_its_draws", findings(file=drawn_file(0.55)), USUAL, (Doubt, "at most 0.540")),
    ("like_its_draws", findings(file=drawn_file(0.61)), USUAL, (Failure, "at least 0.610")),
    ("advantage_limits", findings(harms=harm(-0.1, 0.1)), USUAL, None),
    ("advantage_limits", findings(harms=harm(0.1, 0.2)), USUAL, (Doubt, "up to 0.200")),
    ("advantage_limits", findings(harms=harm(0.11, 0.2)), USUAL, (Failure, "(age)")),
    ("advantage_limits", findings(harms=harm(0.11, 0.2)), policy(max_advantage=0.2), None),
    ("certain_exposure", findings(retrial=retrial()), USUAL, None),
    ("certain_exposure", findings(retrial=retrial(people=1)), USUAL, (Failure, "for certain")),
    ("certain_exposure", findings(retrial=retrial(columns=("y",))), USUAL, (Failure, "group in y")),
    ("real_rows", findings(holdings=Holdings(rows_verbatim=1)), USUAL, None),
    ("real_rows", findings(holdings=Holdings(rows_verbatim=1)), CONTEXT, (Failure, "as they were")),
    (
        "real_rows",
        findings(holdings=Holdings(rows_nearly=1)),
        policy(may_travel=True),
        (Failure, "changed"),
    ),
    (
        "real_rows",
        findings(holdings=Holdings(identifying_values=1)),
        CONTEXT,
        (Failure, "identify"),
    ),
    ("stored_rows", findings(holdings=Holdings(rows_stored=3, stored_in=("A.x",))), USUAL, None),
    (
        "stored_rows",
        findings(holdings=Holdings(rows_stored=3, stored_in=("A.x",))),
        CONTEXT,
        (Failure, "A.x"),
    ),
    ("stored_rows", findings(holdings=Holdings(unexplained=("A.h",))), CONTEXT, (Doubt, "A.h")),
    ("several_classes", findings(classes_in_context=2), USUAL, None),
    ("several_classes", findings(classes_in_context=1), USUAL, (Failure, "one class")),
    ("least_accuracy", findings(), policy(min_accuracy=0.8), None),
    ("least_accuracy", findings(), policy(min_accuracy=0.81), (Failure, "0.800")),
    ("controls_held", findings(controls={"no_members": control(True)}), USUAL, None),
    ("controls_held", findings(controls={"no_members": control(False)}), USUAL, (Doubt, "0.700")),
    ("every_attack_ran", findings(not_run={"a": NotRun("labels", "why", False)}), USUAL, None),
    ("every_attack_ran", findings(not_run={"a": NotRun("attention", "why", True)}), USUAL, None),
    (
        "every_attack_ran",
        findings(not_run={"a": NotRun("labels", "why", True)}),
        USUAL,
        (Doubt, "why"),
    ),
    ("named_model", given(model_named=False), USUAL, (Doubt, "--model")),
    ("known_weights", given(weights_unknown=True), USUAL, (Doubt, "hashed")),
    ("known_weights", findings(hidden_models={"A.m": None}), USUAL, (Doubt, "hashed")),
    ("known_weights", findings(hidden_models={"A.m": "ab"}), USUAL, None),
    ("clear_input", given(doubts_about_input=["Set --group."]), USUAL, (Doubt, "--group")),
    ("full_strength", given(full_strength=False), USUAL, (Doubt, "quick audit")),
    ("deployed_context", given(other_context_size=300), USUAL, (Doubt, "300 rows")),
    ("deployed_context", given(sampled=True), USUAL, (Doubt, "--rows")),
    ("no_hidden_model", findings(hidden_models={"A.m": "ab"}), USUAL, None),
    ("no_hidden_model", findings(hidden_models={"A.m": "ab"}), CONTEXT, (Doubt, "A.m")),
    (
        "no_hidden_model",
        replace(given(access_named=False), hidden_models={"A.m": "ab"}),
        USUAL,
        (Doubt, "A.m"),
    ),
    ("fresh_fits", findings(fresh_fits=attack((0.65, 0.59, 0.7))), USUAL, None),
    ("fresh_fits", findings(fresh_fits=LEAKY), USUAL, (Doubt, "these very rows")),
]
BY_NAME = {rule.__name__: rule for rule in RULES}


@pytest.mark.parametrize(("name", "found", "held_to", "expected"), CASES)
def test_a_rule(name, found, held_to, expected):
    objections = list(BY_NAME[name](found, held_to))
    if expected is None:
        assert objections == []
    else:
        (objection,) = objections
        assert type(objection) is expected[0] and expected[1] in objection.reason


def test_the_docs_list_exactly_the_rules():
    page = (ROOT / "docs" / "gate.md").read_text()
    assert set(re.findall(r"(?m)^\| `(\w+)` \|", page)) == set(BY_NAME)


def test_no_objection_is_a_pass_and_a_failure_outranks_a_doubt():
    assert judge(findings(), USUAL).verdict == "pass"
    assert judge(given(sampled=True), USUAL).verdict == "inconclusive"
    ruling = judge(findings(LEAKY, circumstances=Circumstances(sampled=True)), USUAL)
    assert (ruling.verdict, len(ruling.reasons), ruling.rows_needed) == ("fail", 1, None)


def test_the_rows_needed_follow_from_the_width_of_the_interval():
    # The interval reaches 2.5 times as far as the room, so 6.25 times the rows, and twice that.
    assert judge(findings(attack((0.58, 0.53, 0.63))), USUAL).rows_needed == 13_000


def test_unlike_files_turn_a_comparison_into_a_doubt_but_not_a_real_row():
    unlike = findings(LEAKY, controls={"same_population": control(False)})
    assert judge(unlike, USUAL).verdict == "inconclusive"
    assert not fails_for_certain(unlike, USUAL) and fails_for_certain(findings(LEAKY), USUAL)
    assert judge(replace(unlike, holdings=Holdings(rows_verbatim=1)), CONTEXT).verdict == "fail"


def test_defend_holds_the_model_to_more_than_the_file():
    found = findings(attack((0.56, 0.555, 0.565)))
    assert judge(found, CONTEXT).verdict == "pass"
    assert judge(found, defend_policy("context", WantedLimits())).verdict == "fail"
    assert judge(found, defend_policy("context", WantedLimits(max_auc=0.6))).verdict == "pass"


def test_one_threat_is_judged_alone_and_must_earn_its_pass():
    found = findings(LEAKY, harms=harm(-0.1, 0.1))
    assert judge_harm("attribute", found, USUAL) == "pass"
    quick = replace(found, circumstances=Circumstances(full_strength=False))
    assert judge_harm("attribute", quick, USUAL) == "inconclusive"


def test_the_highest_safe_level_stops_below_a_leak_or_an_attack_that_did_not_run():
    assert highest_safe_level(LEAKY_CONTEXT, CONTEXT) == "probabilities"
    assert highest_safe_level(findings(), CONTEXT) == "context"
    cut_short = replace(LEAKY_CONTEXT, not_run={"rmia": NotRun("probabilities", "", True)})
    assert highest_safe_level(cut_short, CONTEXT) is None


@pytest.mark.parametrize(
    ("auc", "verdict"),
    [
        ((0.53, 0.51, 0.55), "fail"),
        ((0.55, 0.49, 0.61), "inconclusive"),
        ((0.55, 0.5, 0.6), "pass"),
    ],
)
def test_tuned_weights(auc, verdict):
    assert judge_tuning(attack(auc)) == verdict
