"""Up to which access level a model seems safe."""

from tabaudit.access import Access
from tabaudit.gate import audit_rules, leak_rules
from tabaudit.gate.findings import Findings
from tabaudit.gate.judge import judge
from tabaudit.gate.policy import Policy

LEVEL_RULES = (
    audit_rules.every_attack_ran,
    leak_rules.auc_limit,
    leak_rules.found_limit,
    leak_rules.rare_alarm_limit,
)


def highest_safe_level(findings: Findings, policy: Policy) -> Access | None:
    """Where the membership figures are within the limits. It is a hint on what to gate next.

    Only the verdict's own level met every check, so no level counts from one that did not pass.
    """
    passed, highest = judge(findings, policy).verdict == "pass", None
    for level in findings.strongest:
        # The fitted object is opened only where the verdict covers it.
        unproven = level == "context" and policy.access != "context"
        if unproven or (level == policy.access and not passed):
            break
        limits = policy.limits_by_level.get(level, policy.limits)
        at_level = Policy(level, {level: limits})
        if any(any(rule(findings, at_level)) for rule in LEVEL_RULES):
            break
        highest = level
    return highest
