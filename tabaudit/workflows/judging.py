"""The verdict on an audit's summary."""

from tabaudit.arrays import Json
from tabaudit.stats.verdict import Findings, Limits, judge_groups, judge_leakage, judge_utility


def judge(summary: Json, limits: dict[str, Limits], doubts: list[str]) -> Json:
    """`limits` is by access level, and includes the summary's own."""
    findings, access = Findings(), summary["access"]
    for level in limits.keys() & summary["strongest"].keys():
        judge_leakage(findings, summary, level, limits[level])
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
    if access == "context" and (count := summary["unique_rows_verbatim"]):
        findings.failures.append(f"{count:,} unique rows are in the context as they were.")
    judge_utility(findings, summary["utility"], limits[access])
    findings.doubts += doubts
    return {
        "verdict": findings.verdict,
        "reasons": sorted(findings.failures) or findings.doubts,
        "rows_needed": findings.rows_needed(summary["data"]["rows"]),
    }
