"""One answer for each question that an audit asks."""

from collections.abc import Mapping

from tabaudit.gate.findings import Findings
from tabaudit.gate.harm_rules import limit_on
from tabaudit.gate.judge import judge_harm, judge_membership
from tabaudit.gate.policy import Policy
from tabaudit.results.base import Verdict
from tabaudit.results.figures import FALSE_ALARMS
from tabaudit.results.harms import Harm, NoHarm, ThreatResult
from tabaudit.threats.membership.finding import MEMBERSHIP

BY_COLUMN = "attribute"


def threat_results(
    findings: Findings, harms: Mapping[str, Harm | NoHarm], policy: Policy
) -> dict[str, ThreatResult]:
    results = {MEMBERSHIP.name: _membership(findings, policy)}
    for name, harm in harms.items():
        if isinstance(harm, NoHarm) and harm.applies:
            reason = f"It was not tried: {harm.reason}. `check --thorough` tries it."
            results[name] = ThreatResult(
                question=harm.question, verdict="inconclusive", reason=reason
            )
        elif isinstance(harm, NoHarm):
            reason = f"It does not apply: {harm.reason}."
            results[name] = ThreatResult(
                question=harm.question, verdict="not_applicable", reason=reason
            )
        else:
            verdict = judge_harm(name, findings, policy)
            results[name] = harm_result(name, harm, verdict, limit_on(harm, policy))
    return results


def _membership(findings: Findings, policy: Policy) -> ThreatResult:
    """A success is being flagged by an attack that flags 1% of the others."""
    leak = findings.strongest[policy.access]
    result = ThreatResult(
        question=MEMBERSHIP.question,
        verdict=judge_membership(findings, policy),
        reason=f"The best attack has an AUC of {leak.auc:.3f}, where guessing gives 0.5.",
    )
    if leak.found is None:
        return result
    return result.changed(
        reason=(
            f"An attacker recognizes {leak.found.value:.1%} of the members, and wrongly flags "
            f"{FALSE_ALARMS:.0%} of the others."
        ),
        members=leak.found.value,
        others=FALSE_ALARMS,
        advantage=leak.found.value - FALSE_ALARMS,
        advantage_interval=(leak.found.low - FALSE_ALARMS, leak.found.high - FALSE_ALARMS),
        people=leak.members,
        limit=policy.limits.max_tpr - FALSE_ALARMS,
    )


def harm_result(name: str, harm: Harm, verdict: Verdict, limit: float) -> ThreatResult:
    worst = harm.worst
    key = next(key for key, found in harm.by_key.items() if found is worst)
    which = f" ({key})" if name == BY_COLUMN else ""
    proviso = " The attack was stopped there." if harm.ended_early else ""
    result = ThreatResult(
        question=harm.question,
        verdict=verdict,
        reason=(
            f"{harm.success[0].upper()}{harm.success[1:]}{which} for {worst.members:.0%} of the "
            f"members, and for {worst.others:.0%} of the others.{proviso}"
        ),
        limit=limit,
        **dict(worst),
    )
    if name == BY_COLUMN:
        return result.changed(columns=harm.by_key)
    return result.changed(variants=harm.by_key)
