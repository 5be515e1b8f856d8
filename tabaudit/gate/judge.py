"""From findings and a policy to a verdict. Nothing else decides one."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from tabaudit.gate import audit_rules, context_rules, file_rules, harm_rules, leak_rules
from tabaudit.gate.findings import Findings
from tabaudit.gate.objections import Doubt, Failure, Objection
from tabaudit.gate.policy import Policy
from tabaudit.results.base import Verdict
from tabaudit.results.figures import Leak
from tabaudit.results.harms import Harm
from tabaudit.results.limits import Limits

Rule = Callable[[Findings, Policy], Iterator[Objection]]

# These compare members with others, so they mean little if the two come from different populations.
MEMBERSHIP_RULES: tuple[Rule, ...] = (
    leak_rules.auc_limit,
    leak_rules.found_limit,
    leak_rules.rare_alarm_limit,
    leak_rules.travelling_file,
    leak_rules.group_limits,
    leak_rules.claimed_epsilon,
    file_rules.like_its_draws,
)
COMPARING_RULES: tuple[Rule, ...] = (*MEMBERSHIP_RULES, harm_rules.advantage_limits)
# What these find holds whatever the holdout is like.
EXPOSURE_RULES: tuple[Rule, ...] = (
    leak_rules.certain_exposure,
    context_rules.real_rows,
    context_rules.stored_rows,
)
EARNING_RULES: tuple[Rule, ...] = (
    audit_rules.controls_held,
    audit_rules.every_attack_ran,
    audit_rules.named_model,
    audit_rules.known_weights,
    audit_rules.clear_input,
    audit_rules.full_strength,
    audit_rules.deployed_context,
    audit_rules.no_hidden_model,
    leak_rules.fresh_fits,
    audit_rules.made_by_fit,
)
OTHER_RULES: tuple[Rule, ...] = (
    *EXPOSURE_RULES,
    context_rules.several_classes,
    context_rules.least_accuracy,
    *EARNING_RULES,
)
RULES = COMPARING_RULES + OTHER_RULES
MOST_USEFUL_ROWS = 10**7


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    reasons: tuple[str, ...] = ()
    rows_needed: int | None = None


def judge(findings: Findings, policy: Policy) -> Ruling:
    """Any failure fails. Otherwise any doubt makes the audit inconclusive."""
    comparing = _objections(COMPARING_RULES, findings, policy)
    return _weigh(comparing, _objections(OTHER_RULES, findings, policy), findings)


def judge_membership(findings: Findings, policy: Policy) -> Verdict:
    """On that threat alone. A pass must still be earned."""
    comparing = _objections(MEMBERSHIP_RULES, findings, policy)
    other = _objections(EXPOSURE_RULES + EARNING_RULES, findings, policy)
    return _weigh(comparing, other, findings).verdict


def judge_harm(name: str, findings: Findings, policy: Policy) -> Verdict:
    """The same for one of the other threats."""
    comparing = list(harm_rules.objections_to(name, findings.harms[name], policy))
    circumstances = replace(findings, not_run={}, fresh_fits=None)
    return _weigh(comparing, _objections(EARNING_RULES, circumstances, policy), findings).verdict


def fails_for_certain(first_look: Findings, policy: Policy) -> bool:
    """Whether no further fit could change the verdict. The intervals must allow for two looks."""
    comparing = _objections((leak_rules.auc_limit, leak_rules.found_limit), first_look, policy)
    other = _objections(EXPOSURE_RULES, first_look, policy)
    return _weigh(comparing, other, first_look).verdict == "fail"


def needs_retrial(findings: Findings, policy: Policy) -> bool:
    """Whether fresh fits should settle single people.

    They can't speak for an audit whose holdout, or whose given object, does not match the rows.
    """
    if not findings.circumstances.full_strength or not policy.limits.limits_rates:
        return False
    if not _same_population(findings) or any(leak_rules.fresh_fits(findings, policy)):
        return False
    return judge(findings, policy).verdict != "fail"


def judge_tuning(leak: Leak) -> Verdict:
    """Tuned weights should show nothing of their rows, so any sure leak fails them."""
    if leak.area.low > 0.5:
        return "fail"
    return "inconclusive" if leak.area.high > Limits().max_auc else "pass"


def judge_harm_alone(name: str, harm: Harm) -> Verdict:
    """For a probe, which gates nothing: the threat's own limit, and no other rule."""
    objections = list(harm_rules.objections_to(name, harm, Policy("attention", {})))
    if any(isinstance(objection, Failure) for objection in objections):
        return "fail"
    return "inconclusive" if objections else "pass"


def _objections(rules: Iterable[Rule], findings: Findings, policy: Policy) -> list[Objection]:
    return [objection for rule in rules for objection in rule(findings, policy)]


def _weigh(comparing: list[Objection], other: list[Objection], findings: Findings) -> Ruling:
    if _same_population(findings):
        return _ruling([*comparing, *other], findings.rows)
    # The attacks may be telling the two files apart, not members from others.
    perhaps = [
        Doubt(f"If the files were alike: {objection.reason}")
        for objection in comparing
        if isinstance(objection, Failure)
    ]
    return _ruling([*other, *perhaps], findings.rows)


def _same_population(findings: Findings) -> bool:
    control = findings.controls.get("same_population")
    return control is None or control.held


def _ruling(objections: Sequence[Objection], rows: int) -> Ruling:
    failures = [objection for objection in objections if isinstance(objection, Failure)]
    doubts = [objection for objection in objections if isinstance(objection, Doubt)]
    if failures:
        return Ruling("fail", tuple(failure.reason for failure in failures))
    if doubts:
        growth = max(doubt.growth for doubt in doubts)
        reasons = tuple(doubt.reason for doubt in doubts)
        return Ruling("inconclusive", reasons, _rows_needed(rows, growth))
    return Ruling("pass")


def _rows_needed(rows: int, growth: float) -> int | None:
    """Rounded up to two digits."""
    needed = rows * growth
    if growth <= 1 or needed > MOST_USEFUL_ROWS:
        return None
    step = 10 ** (int(math.log10(needed)) - 1)
    return int(math.ceil(needed / step) * step)
