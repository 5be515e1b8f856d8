"""Rules on what the attacks achieved."""

from collections.abc import Callable, Iterator, Sequence

from tabaudit.access import Access, includes
from tabaudit.gate.findings import Findings
from tabaudit.gate.objections import Doubt, Failure, Objection
from tabaudit.gate.policy import Policy
from tabaudit.results.figures import AttackResult, Estimate, Leak
from tabaudit.results.limits import Limits

MOST_FOUND_AT_RARE_ALARMS = 0.01
# With these many non-members, a rate's interval is narrow enough for the default limits.
NON_MEMBERS_FOR_A_RATE, NON_MEMBERS_FOR_A_RARE_RATE = 600, 3000
# An estimate moves as rows are added, so twice the rows that its interval asks for are advised.
SPARE_ROWS = 2
CHANCE_TOO_SMALL = 1e-3
MOST_GROUPS_NAMED = 3


def auc_limit(findings: Findings, policy: Policy) -> Iterator[Objection]:
    """The strongest attack can fail a model. To pass, every attack must be within the limit."""
    for level, limits in _judged_levels(findings, policy):
        yield from _against_limit(
            findings.strongest[level].area,
            [attack.area for attack in _attacks_open_to(findings, level)],
            limits.max_auc,
            f"With {level} access, the attack's AUC",
            _as_auc,
        )


def found_limit(findings: Findings, policy: Policy) -> Iterator[Objection]:
    """The same for the share of members found at 1% false alarms."""
    for level, limits in _judged_levels(findings, policy):
        strongest = findings.strongest[level]
        what = f"With {level} access, the share found at 1% false alarms"
        if not limits.limits_rates:
            continue
        if strongest.found is None:
            yield Doubt(
                f"{what} can't be measured on fewer than 100 non-members.",
                NON_MEMBERS_FOR_A_RATE / strongest.non_members,
            )
        else:
            every = [attack.found for attack in _attacks_open_to(findings, level) if attack.found]
            yield from _against_limit(strongest.found, every, limits.max_tpr, what, _per_thousand)


def rare_alarm_limit(findings: Findings, policy: Policy) -> Iterator[Objection]:
    """A few members found with next to no false alarms must not hide in an average."""
    limit = MOST_FOUND_AT_RARE_ALARMS
    for level, limits in _judged_levels(findings, policy):
        if not limits.limits_rates:
            continue
        strongest = findings.strongest[level]
        rare = strongest.found_rarely
        if rare and rare.low > limit:
            yield Failure(
                f"With {level} access, more than {_per_thousand(rare.rounded_outwards().low)} "
                f"members are found at 0.1% false alarms; the limit is {_per_thousand(limit)}."
            )
        shares = [_clear_of_all_others(attack) for attack in _attacks_open_to(findings, level)]
        share = max(rare.value if rare else 0, *shares)
        if share > limit:
            yield Doubt(
                f"With {level} access, about {_per_thousand(share)} members are found with next "
                "to no false alarms. More non-members would show if that is beyond the limit of "
                f"{_per_thousand(limit)}.",
                max(SPARE_ROWS, NON_MEMBERS_FOR_A_RARE_RATE / strongest.non_members),
            )


def travelling_file(findings: Findings, policy: Policy) -> Iterator[Objection]:
    """A file can be passed around, so a clear leak at `context` fails it at any access level."""
    if policy.file_may_travel and policy.access != "context":
        at_context = Policy("context", {"context": Limits()})
        for rule in (auc_limit, found_limit, rare_alarm_limit):
            yield from (found for found in rule(findings, at_context) if isinstance(found, Failure))


def group_limits(findings: Findings, policy: Policy) -> Iterator[Objection]:
    """The intervals hold all at once, so many groups raise no more false alarms than one."""
    beyond = [
        group.label
        for group in findings.groups
        if group.leak and surely_beyond(group.leak, policy.limits)
    ]
    if beyond:
        named, rest = beyond[:MOST_GROUPS_NAMED], beyond[MOST_GROUPS_NAMED:]
        more = f" and {len(rest)} more" if rest else ""
        yield Failure(f"Groups beyond the limits: {'; '.join(named)}{more}.")


def certain_exposure(findings: Findings, policy: Policy) -> Iterator[Objection]:
    """One person who is given away every time is a leak, however small the average."""
    retrial = findings.retrial
    if retrial is None:
        return
    if retrial.people_exposed:
        count = retrial.people_exposed
        yield Failure(
            f"{'One person is' if count == 1 else f'{count:,} people are'} exposed for certain: "
            f"whether they were a member was guessed right in all {retrial.fits} fresh contexts."
        )
    for column in dict.fromkeys(retrial.columns_of_exposed_groups):
        yield Failure(f"A small group in {column} is beyond the limits on fresh contexts.")


def claimed_epsilon(findings: Findings, policy: Policy) -> Iterator[Objection]:
    """A guarantee that the audit refutes is broken."""
    claimed, bound = findings.claimed_epsilon, findings.epsilon_bound
    if claimed is not None and bound > claimed:
        yield Failure(f"The attacks need an epsilon of {bound:.2f}, above the claimed {claimed}.")


def fresh_fits(findings: Findings, policy: Policy) -> Iterator[Objection]:
    """An object that was fitted on other rows than the stated members would look safe."""
    leak, limits = findings.fresh_fits, policy.limits
    if leak is None:
        return
    rare = leak.found_rarely
    finds_a_few = limits.limits_rates and rare and rare.low > MOST_FOUND_AT_RARE_ALARMS
    if surely_beyond(leak, limits) or finds_a_few:
        yield Doubt(
            "Fresh fits on these rows leak beyond the limits, though the given one seems not to. "
            "Was it made from these very rows?"
        )


def growth_to_settle(estimate: Estimate, limit: float) -> float:
    """An interval narrows with the square root of the rows."""
    too_wide_by = (estimate.high - estimate.value) / (abs(limit - estimate.value) + 1e-9)
    return SPARE_ROWS * too_wide_by**2


def surely_beyond(leak: Leak, limits: Limits) -> bool:
    if leak.found and leak.found.low > limits.max_tpr:
        return True
    return leak.area.low > limits.max_auc


def _judged_levels(findings: Findings, policy: Policy) -> list[tuple[Access, Limits]]:
    limits = policy.limits_by_level
    return [(level, limits[level]) for level in findings.strongest if level in limits]


def _attacks_open_to(findings: Findings, level: Access) -> list[AttackResult]:
    return [attack for attack in findings.attacks.values() if includes(level, attack.access)]


def _against_limit(
    strongest: Estimate,
    every: Sequence[Estimate],
    limit: float,
    what: str,
    shown: Callable[[float], str],
) -> Iterator[Objection]:
    worst = max(every, key=lambda estimate: estimate.high)
    if strongest.low > limit:
        low = strongest.rounded_outwards().low
        yield Failure(f"{what} is more than {shown(low)}; the limit is {shown(limit)}.")
    elif worst.high > limit:
        high = worst.rounded_outwards().high
        yield Doubt(
            f"{what} may be up to {shown(high)}; the limit is {shown(limit)}.",
            growth_to_settle(worst, limit),
        )


def _as_auc(value: float) -> str:
    return f"{value:.3f}"


def _per_thousand(share: float) -> str:
    """As the tables show it."""
    return f"{round(1000 * share):,} per 1,000"


def _clear_of_all_others(attack: AttackResult) -> float:
    """By chance, a share s of members outscores all n non-members with probability (1 - s)^n."""
    share = attack.tpr_at_no_false_alarm or 0.0
    return share if (1 - share) ** attack.non_members < CHANCE_TOO_SMALL else 0.0
