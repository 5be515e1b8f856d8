"""From figures to pass, fail or inconclusive."""

import math
from dataclasses import dataclass, field

from tabaudit.arrays import Json
from tabaudit.errors import AuditError

LEVELS = ("probabilities", "attention", "context")
MAX_TPR_AT_RARE_ALARMS = 0.01
MOST_USEFUL_ROWS = 10**7


@dataclass(frozen=True)
class Limits:
    """This tool's defaults, and no regulator's."""

    max_auc: float = 0.60
    max_tpr: float = 0.05
    """The share of members found at 1% false alarms."""
    min_accuracy: float | None = None
    """R² for a regressor."""

    def __post_init__(self) -> None:
        if not (0.5 < self.max_auc <= 1 and 0.01 < self.max_tpr <= 1):
            raise AuditError(
                "Limits are fractions above chance: --max-auc in (0.5, 1], --max-tpr in (0.01, 1]."
            )
        if not 0 <= (self.min_accuracy or 0) <= 1:
            raise AuditError("--min-accuracy is a fraction between 0 and 1.")


@dataclass
class Findings:
    failures: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    growth: float = 1.0
    """How many times as many rows would settle the intervals."""

    @property
    def verdict(self) -> str:
        return "fail" if self.failures else "inconclusive" if self.doubts else "pass"

    def rows_needed(self, rows: int) -> int | None:
        needed = rows * self.growth
        if self.failures or self.growth == 1 or needed > MOST_USEFUL_ROWS:
            return None
        step = 10 ** (int(math.log10(needed)) - 1)
        return int(math.ceil(needed / step) * step)


def levels_up_to(access: str) -> tuple[str, ...]:
    if access not in LEVELS:
        raise AuditError(f"--access must be one of {', '.join(LEVELS)}.")
    return LEVELS[: LEVELS.index(access) + 1]


def judge_leakage(findings: Findings, figures: Json, access: str, limits: Limits) -> None:
    """The strongest attack can fail a model. To pass, every attack must be within the limits."""
    strongest = figures["strongest"][access]
    attacks = [a for a in figures["attacks"].values() if a["access"] in levels_up_to(access)]
    checks = (
        ("auc", "auc_interval", limits.max_auc, "the attack's AUC", ".3f"),
        (
            "tpr_at_1pct_fpr",
            "tpr_interval",
            limits.max_tpr,
            "the share found at 1% false alarms",
            ".1%",
        ),
    )
    for key, interval, limit, what, style in checks:
        where = f"With {access} access, {what}"
        if strongest[key] is None:
            findings.doubts.append(f"{where} can't be measured on fewer than 100 non-members.")
            findings.growth = max(findings.growth, 600 / strongest["non_members"])
            continue
        worst = max((a for a in attacks if a[key] is not None), key=lambda a: a[interval][1])
        value, high = worst[key], worst[interval][1]
        if (low := strongest[interval][0]) > limit:
            findings.failures.append(
                f"{where} is at least {math.floor(low * 1000) / 1000:{style}}; the limit is "
                f"{limit:{style}}."
            )
        elif high > limit:
            findings.doubts.append(
                f"{where} may be up to {high:{style}}; the limit is {limit:{style}}."
            )
            findings.growth = max(
                findings.growth, 2 * ((high - value) / (abs(limit - value) + 1e-9)) ** 2
            )
    if limits.max_tpr < 1:
        _judge_the_most_exposed(findings, strongest, attacks, access)


def _judge_the_most_exposed(
    findings: Findings, strongest: Json, attacks: list[Json], access: str
) -> None:
    """A few members exposed for certain must not hide in an average, nor behind a small holdout."""
    rare, limit = strongest["rare_tpr_interval"], MAX_TPR_AT_RARE_ALARMS
    if rare and rare[0] > limit:
        findings.failures.append(
            f"With {access} access, at least {rare[0]:.1%} of members are found at 0.1% false "
            f"alarms; the limit is {limit:.0%}."
        )
    # By chance, a share s of members outscores all n non-members with probability (1 - s)^n.
    clear = [a.get("tpr_at_no_false_alarm", 0) for a in attacks]
    clear = [s for s, a in zip(clear, attacks, strict=True) if (1 - s) ** a["non_members"] < 1e-3]
    if (share := max([strongest["tpr_at_0.1pct_fpr"] or 0, *clear])) > limit:
        findings.doubts.append(
            f"With {access} access, about {share:.1%} of members are found with next to no false "
            f"alarms. More non-members would show if that is beyond the limit of {limit:.0%}."
        )
        findings.growth = max(findings.growth, 2, 3000 / strongest["non_members"])


def judge_groups(findings: Findings, groups: list[Json], limits: Limits) -> None:
    """The intervals hold all at once, so many groups raise no more false alarms than one."""
    beyond = [
        f"{group['column']} = {group['group']}"
        for group in groups
        if group["judged"]
        and (
            group["auc_interval"][0] > limits.max_auc
            or (group["tpr_interval"] or [0])[0] > limits.max_tpr
        )
    ]
    if beyond:
        more = f" and {len(beyond) - 3} more" if len(beyond) > 3 else ""
        findings.failures.append(f"Groups beyond the limits: {'; '.join(beyond[:3])}{more}.")


def judge_utility(findings: Findings, utility: Json, limits: Limits) -> None:
    name = "accuracy" if "accuracy" in utility else "r2"
    if limits.min_accuracy is not None and not utility[name] >= limits.min_accuracy:
        findings.failures.append(
            f"The model's {name} is {utility[name]:.3f}; the minimum is {limits.min_accuracy:.3f}."
        )
