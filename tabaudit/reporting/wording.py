"""The plain sentences that the terminal and the page share."""

from tabaudit.results.audit import AuditResult
from tabaudit.results.defend import DefendResult
from tabaudit.results.envelope import DefenseInfo, ModelInfo, Source
from tabaudit.results.figures import Estimate, Leak, Utility
from tabaudit.results.files import AnyResult
from tabaudit.results.sweep import Recommendation

ATTACKERS = {
    "labels": ("sees only the predicted class", "a decision API"),
    "probabilities": ("sees the predictions in full", "a prediction API"),
    "neighbors": ("also sees which rows were most relevant", "“relevant rows” in a response"),
    "attention": ("also sees the model's attention", "a full readout, or a shared runtime"),
    "context": ("also holds the context", "the fitted model file is handed over"),
}
THREAT_VERDICTS = {
    "pass": "within the limit",
    "fail": "leaks",
    "inconclusive": "not shown to be safe",
    "not_applicable": "does not apply",
}
CUT_SHORT = (
    "The audit stopped once a fail was certain, so its figures are lower bounds. --thorough runs "
    "every attack."
)
VERDICTS = {
    "pass": "Within the limits",
    "fail": "Not safe to deploy",
    "inconclusive": "Not shown to be safe",
}
NO_VERDICT = "A comparison is no verdict: gate the setting before you deploy it."
UTILITY = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "roc_auc": "ROC-AUC",
    "log_loss": "Log-loss",
    "r2": "R²",
    "mae": "Mean absolute error",
}
LEFT_OUT = {
    "without_target": "rows have no target and get no risk",
    "not_sampled": "rows are outside the sample",
    "not_used": "rows were not needed for a context of this size",
    "holdout_rows_matching_members": "rows that were held out belong to members, and were left out",
}
CONTROLS = {
    "no_members": "No members",
    "planted_leak": "Planted leak",
    "same_population": "Same population",
}


def model(info: ModelInfo) -> str:
    weights = f", weights {info.short_hash}" if info.short_hash else ""
    small = "; a small stand-in, not TabPFN's weights" if info.name == "mini" else ""
    return f"{info.name} ({info.version}{weights}{small})"


def defense(info: DefenseInfo) -> str:
    settings = [
        f"{name.replace('_', ' ')} {number(value)}"
        for name, value in info.details.items()
        if isinstance(value, int | float) and not isinstance(value, bool)
    ]
    return f"{info.name} ({', '.join(settings)})" if settings else info.name


def number(value: object) -> str:
    match value:
        case None:
            return "n/a"
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
        case _:
            return str(value)


def utility(found: Utility) -> str:
    return ", ".join(f"{UTILITY[name]} {number(value)}" for name, value in found.figures.items())


def per_thousand(leak: Leak) -> str:
    return rate(leak.found)


def rate(found: Estimate | None) -> str:
    if found is None:
        return "too few rows to tell"
    return f"{round(1000 * found.value):,} ({range_per_thousand(found)})"


def range_per_thousand(found: Estimate) -> str:
    shown = found.rounded_outwards()
    return f"{round(1000 * shown.low):,} to {round(1000 * shown.high):,}"


def auc(area: Estimate) -> str:
    shown = area.rounded_outwards()
    return f"{shown.value:.3f} ({shown.low:.3f} to {shown.high:.3f})"


def attacker(audit: AuditResult) -> str:
    return ATTACKERS[audit.access][0].removeprefix("also ")


def finding(audit: AuditResult) -> str:
    who, found = f"An attacker who {attacker(audit)}", audit.leak.found
    if found is None:
        return f"{who} reaches an AUC of {auc(audit.leak.area)}. Guessing gives 0.5."
    finds = "finds at least" if audit.cut_short else "finds"
    return (
        f"{who} {finds} {round(1000 * found.value):,} of every 1,000 members, at 1% false alarms. "
        "Guessing finds 10."
    )


def stakes(audit: AuditResult) -> str | None:
    known = audit.stakes
    if known is None:
        return None
    return (
        f"That is about {known.people_found:,} of the {known.people:,} people in the context. If 1 "
        f"in {round(1 / known.prior):,} of those asked about is a member, {known.precision:.0%} of "
        "the people it flags are."
    )


def source(found: Source) -> str:
    rows = "" if found.rows is None else f"{found.rows:,} rows, "
    return f"{found.name} ({rows}fingerprint {found.fingerprint})"


def safe_level(audit: AuditResult) -> str | None:
    """Only where it tells more than the verdict does."""
    level = audit.highest_safe_access
    if not audit.threats or (level == audit.access and audit.verdict == "pass"):
        return None
    if audit.cut_short:
        return "`--thorough` finds out whether a lower access level would be within the limits."
    if level is None and audit.verdict == "fail":
        return "There is no access level at which this model is shown to be within the limits."
    if level is None:
        return None
    return (
        f"Membership seems within the limits up to {level} access. Before you rely on that, gate "
        f"it with `--access {level}`."
    )


def epsilon(audit: AuditResult) -> str:
    if not audit.epsilon.lower_bound:
        return "The attacks refute no claim of differential privacy. That is no guarantee of any."
    return (
        "The attacks refute any claim of differential privacy with an epsilon below "
        f"{audit.epsilon.lower_bound:.2f}. That measures the leak, and guarantees nothing."
    )


def next_step(audit: AuditResult) -> str:
    if audit.verdict == "pass":
        return (
            "Deploy only this model, with a context of this size and at this access level. Audit "
            "again when the data or the model changes."
        )
    if audit.verdict == "fail":
        return _after_a_fail(audit.defense)
    if audit.rows_needed:
        advice = f"About {audit.rows_needed:,} rows would settle the figures."
    else:
        advice = "Clear the doubts that are listed and audit again."
    return f"{advice} Until then, treat the model as unsafe."


def _after_a_fail(tried: DefenseInfo | None) -> str:
    if tried is None:
        return (
            "Do not deploy with these rows as the context. `tabaudit defend` writes a context to "
            "use in their place."
        )
    if "epsilon" in tried.details:
        return "Do not deploy this context. A private one needs thousands of varied rows."
    return (
        "Do not deploy with this defense. `tabaudit defend` searches for stronger settings. If it "
        "found none, try `--defense private`."
    )


def recommendation(best: Recommendation) -> str:
    what = "Recommended" if best.within_limits else "No setting keeps the limits. Least leaky"
    return f"{what}: {best.label}"


def notes(result: AnyResult) -> list[str]:
    if isinstance(result, DefendResult):
        return notes(result.after)
    found = list(result.notes)
    found += [f"{count:,} {LEFT_OUT[why]}." for why, count in result.data.left_out.items()]
    if isinstance(result, AuditResult):
        if result.cut_short:
            found.append(CUT_SHORT)
        small = [group.label for group in result.groups if group.too_small]
        if small:
            found.append(f"Groups too small to judge against the limit: {'; '.join(small)}.")
    return found
