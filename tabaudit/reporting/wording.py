"""The plain sentences that the terminal and the page share."""

import math

from tabaudit.arrays import Json

ATTACKERS = {
    "probabilities": ("sees only predictions", "a prediction API"),
    "attention": ("also sees the model's attention", "an “explain” feature or a shared runtime"),
    "context": ("also holds the context", "the fitted model file is handed over"),
}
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
    "holdout_rows_matching_members": "holdout rows match members and were left out",
}
CONTROLS = {
    "no_members": "No members",
    "planted_leak": "Planted leak",
    "same_population": "Same population",
}


def model(summary: Json) -> str:
    found = summary["model"]
    weights = f", weights {found['weights_sha256'][:12]}" if found["weights_sha256"] else ""
    small = "; a small stand-in, not TabPFN's weights" if found["name"] == "mini" else ""
    return f"{found['name']} ({found['version']}{weights}{small})"


def defense(found: Json) -> str:
    settings = [
        f"{k.replace('_', ' ')} {number(v)}"
        for k, v in found.items()
        if isinstance(v, int | float) and not isinstance(v, bool)
    ]
    return f"{found['name']} ({', '.join(settings)})" if settings else str(found["name"])


def number(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return "n/a" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def per_thousand(figures: Json) -> str:
    if figures["tpr_at_1pct_fpr"] is None:
        return "too few rows to tell"
    return f"{round(1000 * figures['tpr_at_1pct_fpr']):,} ({range_per_thousand(figures)})"


def range_per_thousand(figures: Json) -> str:
    """Rounded outwards, so that it never claims more certainty than there is."""
    low, high = figures["tpr_interval"]
    return f"{math.floor(1000 * low):,} to {math.ceil(1000 * high):,}"


def auc(figures: Json) -> str:
    return "{:.3f} ({:.3f} to {:.3f})".format(figures["auc"], *figures["auc_interval"])


def finding(audit: Json) -> str:
    figures, who = (
        audit["strongest"][audit["access"]],
        ATTACKERS[audit["access"]][0].removeprefix("also "),
    )
    if figures["tpr_at_1pct_fpr"] is None:
        return f"An attacker who {who} reaches an AUC of {auc(figures)}. Guessing gives 0.5."
    return (
        f"An attacker who {who} finds {round(1000 * figures['tpr_at_1pct_fpr']):,} of every 1,000 "
        "members, at 1% false alarms. Guessing finds 10."
    )


def next_step(audit: Json) -> str:
    if audit["verdict"] == "pass":
        return (
            "Deploy only this model, with a context of this size and at this access level. Audit "
            "again when the data or the model changes."
        )
    if audit["verdict"] == "fail" and "epsilon" in (audit["defense"] or {}):
        return "Do not deploy this context. A private one needs thousands of varied rows."
    if audit["verdict"] == "fail" and audit["defense"]:
        return (
            "Do not deploy with this defense. `tabaudit defend` searches for stronger settings. If "
            "it found none, try `--defense private`."
        )
    if audit["verdict"] == "fail":
        return (
            "Do not deploy with these rows as the context. `tabaudit defend` writes a context to "
            "use in their place."
        )
    if audit["rows_needed"]:
        return (
            f"About {audit['rows_needed']:,} rows would settle the figures. Until then, treat the "
            "model as unsafe."
        )
    return (
        "Clear the doubts that are listed and audit again. Until then, treat the model as unsafe."
    )


def notes(summary: Json) -> list[str]:
    found = list(summary.get("notes", []))
    found += [f"{count:,} {LEFT_OUT[why]}." for why, count in summary["data"]["left_out"].items()]
    if small := [
        f"{g['column']} = {g['group']}" for g in summary.get("groups", []) if g["too_small"]
    ]:
        found.append(f"Groups too small to judge against the limit: {'; '.join(small)}.")
    return found
