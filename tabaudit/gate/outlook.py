"""What a short audit says about the verdict that a full one would give."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from tabaudit.access import Access
from tabaudit.gate.findings import Findings
from tabaudit.gate.judge import COMPARING_RULES, EXPOSURE_RULES
from tabaudit.gate.policy import Policy
from tabaudit.results.base import Verdict
from tabaudit.results.figures import Group, Leak
from tabaudit.results.limits import Limits

# The full audit judges the upper ends of its intervals, so estimates need room below the limits.
# It is about this much, over the root of the number of people.
AUC_ROOM, TPR_ROOM = 0.27, 0.1
# Near the limits, a point of the share found is worth about two points of AUC.
AUC_PER_TPR = 2

Standing = Literal["surely within", "seems within", "beyond"]


def standing(verdict: Verdict, leak: Leak, limits: Limits) -> Standing:
    """Whether the whole intervals keep the limits, only the estimates do, or not even those."""
    found = leak.found
    if verdict == "fail" or leak.auc > limits.max_auc or (found and found.value > limits.max_tpr):
        return "beyond"
    if leak.area.high > limits.max_auc or (found and found.high > limits.max_tpr):
        return "seems within"
    return "surely within"


def leaks_too_much(findings: Findings, policy: Policy) -> bool:
    """Whether the judge has an objection that a stronger defense could meet."""
    return any(any(rule(findings, policy)) for rule in (*COMPARING_RULES, *EXPOSURE_RULES))


def excess(
    strongest: Mapping[Access, Leak], groups: Sequence[Group], policy: Policy, people: int
) -> float:
    """How far the worst figure lies beyond its limit, on the scale of an AUC."""
    excesses: list[float] = []
    for level, limits in policy.limits_by_level.items():
        if level in strongest:
            excesses += _excesses_overall(strongest[level], limits, people)
    for group in groups:
        if group.leak:
            excesses += _excesses_in_group(group.leak, policy.limits)
    return max(excesses)


def _excesses_overall(leak: Leak, limits: Limits, people: int) -> Iterator[float]:
    yield leak.auc + AUC_ROOM / math.sqrt(people) - limits.max_auc
    found = leak.found.value if leak.found else 0
    yield AUC_PER_TPR * (found + TPR_ROOM / math.sqrt(people) - limits.max_tpr)


def _excesses_in_group(leak: Leak, limits: Limits) -> Iterator[float]:
    """A group fails by its lower ends, which in the full audit lie nearer to the estimates."""
    yield (leak.auc + leak.area.low) / 2 - limits.max_auc
    if leak.found:
        yield AUC_PER_TPR * ((leak.found.value + leak.found.low) / 2 - limits.max_tpr)
