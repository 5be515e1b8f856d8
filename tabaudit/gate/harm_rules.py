"""Rules on the threats beyond membership."""

from collections.abc import Iterator

from tabaudit.gate.findings import Findings
from tabaudit.gate.leak_rules import growth_to_settle
from tabaudit.gate.objections import Doubt, Failure, Objection
from tabaudit.gate.policy import Policy
from tabaudit.results.harms import Harm


def advantage_limits(findings: Findings, policy: Policy) -> Iterator[Objection]:
    """Any column or variant can fail a model. To pass, each must be within the threat's limit."""
    for name, harm in findings.harms.items():
        yield from objections_to(name, harm, policy)


def limit_on(harm: Harm, policy: Policy) -> float:
    return harm.limit if policy.max_advantage is None else policy.max_advantage


def objections_to(name: str, harm: Harm, policy: Policy) -> Iterator[Objection]:
    limit = limit_on(harm, policy)
    gaps = {key: found.estimate for key, found in harm.by_key.items()}
    surest = max(gaps, key=lambda key: gaps[key].low)
    widest = max(gaps, key=lambda key: gaps[key].high)

    def sentence(key: str, amount: str) -> str:
        threat = name.replace("_", " ").capitalize()
        return f"{threat} ({key}): the advantage on members {amount}; the limit is {limit:.3f}."

    if gaps[surest].low > limit:
        yield Failure(sentence(surest, f"is more than {gaps[surest].rounded_outwards().low:.3f}"))
    elif gaps[widest].high > limit:
        reason = sentence(widest, f"may be up to {gaps[widest].rounded_outwards().high:.3f}")
        yield Doubt(reason, growth_to_settle(gaps[widest], limit))
