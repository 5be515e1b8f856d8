"""The verdict on an audit's summary."""

from dataclasses import replace

import numpy as np

from tabaudit.arrays import Json
from tabaudit.attacks import learned
from tabaudit.attacks.evidence import Evidence
from tabaudit.stats.verdict import (
    MAX_TPR_AT_RARE_ALARMS,
    Findings,
    Limits,
    judge_groups,
    judge_leakage,
    judge_utility,
)
from tabaudit.workflows import scoring


def judge(
    summary: Json, limits: dict[str, Limits], doubts: list[str], fails_at_context: bool = False
) -> Json:
    """`limits` is by access level, and includes the summary's own."""
    findings, access = Findings(), summary["access"]
    for level in (level for level in summary["strongest"] if level in limits):
        judge_leakage(findings, summary, level, limits[level])
    if fails_at_context and access != "context":
        judge_leakage(as_context := Findings(), summary, "context", Limits())
        findings.failures += as_context.failures
    judge_groups(findings, summary["groups"], limits[access])
    claimed, bound = (summary["defense"] or {}).get("epsilon"), summary["epsilon"]["lower_bound"]
    if claimed is not None and bound > claimed:
        findings.failures.append(f"Epsilon is at least {bound:.2f}, above the claimed {claimed}.")
    broken = [
        f"A control did not hold (AUC {control['auc']:.3f}). {control['meaning']}"
        for control in summary["controls"].values()
        if not control["held"]
    ]
    if not summary["controls"].get("same_population", {"held": True})["held"]:
        # The attacks may be telling the two files apart, not members from others.
        findings = Findings(
            doubts=[*broken, *(f"If the files were alike: {f}" for f in findings.failures)]
        )
    else:
        findings.doubts += broken
    if (access == "context" or fails_at_context) and (count := summary["unique_rows_verbatim"]):
        findings.failures.append(f"{count:,} unique rows are in the context as they were.")
    judge_utility(findings, summary["utility"], limits[access])
    findings.doubts += doubts
    return {
        "verdict": findings.verdict,
        "reasons": findings.failures or findings.doubts,
        "rows_needed": findings.rows_needed(summary["data"]["rows"]),
    }


def unlike_references(evidence: Evidence, access: str, limits: Limits) -> list[str]:
    """An object that was fitted on other rows than the stated members would look safe."""
    refits = replace(evidence.with_references, score_references=True)
    verbatim = access == "context" and "distance" not in evidence.signals["context"]
    score = refits.signal("verbatim") if verbatim else learned.calibrated(access, refits)
    lines = scoring.oriented(refits, {"refits": np.where(refits.toss > 0, score, np.nan)})
    roc = lines.roc(lines.scores["refits"])
    rare = MAX_TPR_AT_RARE_ALARMS if limits.max_tpr < 1 else 1
    for goal, limit in zip(scoring.GOALS, (limits.max_auc, limits.max_tpr, rare), strict=True):
        if (found := scoring.estimate(roc, goal)) and found.low > limit:
            return [
                "Fresh fits on these rows leak beyond the limits, though the given one seems not "
                "to. Was it made from these very rows?"
            ]
    return []
