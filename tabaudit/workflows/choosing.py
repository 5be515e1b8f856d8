"""Which of a sweep's settings are worth having."""

from tabaudit.arrays import Json
from tabaudit.defenses import DEFENSES
from tabaudit.stats.utility import headline
from tabaudit.stats.verdict import Limits
from tabaudit.workflows.defend import limits_by_level


def pareto(results: list[Json], access: str) -> list[Json]:
    """The settings that no other beats on both utility and leakage."""
    front: list[Json] = []
    best = float("-inf")
    for result in sorted(
        results, key=lambda r: (r["strongest"][access]["auc"], -headline(r["utility"])[1])
    ):
        if (value := headline(result["utility"])[1]) > best:
            front, best = [*front, result], value
    return front


def _changes_rows(result: Json) -> bool:
    return result["name"] in DEFENSES and DEFENSES[result["name"]].changes_rows


def recommended(results: list[Json], access: str, wanted: Limits) -> Json:
    """The most useful setting that surely keeps the limits, or seems to; else the least leaky."""
    # `defend` applies what changes rows, with limits of its own wherever the user set none.
    given = {k: v for k, v in vars(wanted).items() if v != getattr(Limits, k)}
    of_defend = limits_by_level(given, access)[access]

    def leak(result: Json) -> Json:
        return dict(result["strongest"][access])

    def holds(result: Json, surely: bool) -> bool:
        found, limits = leak(result), of_defend if _changes_rows(result) else wanted
        auc = found["auc_interval"][1] if surely else found["auc"]
        tpr = (
            found["tpr_interval"][1]
            if surely and found["tpr_interval"]
            else found["tpr_at_1pct_fpr"]
        )
        return (
            result["verdict"] != "fail" and auc <= limits.max_auc and (tpr or 0) <= limits.max_tpr
        )

    holding = [r for r in results if holds(r, True)] or [r for r in results if holds(r, False)]
    best = (
        max(holding, key=lambda r: headline(r["utility"])[1])
        if holding
        else min(results, key=lambda r: leak(r)["auc"])
    )
    return {key: best[key] for key in ("label", "name", "settings")} | {
        "within_limits": bool(holding),
        "changes_rows": _changes_rows(best),
    }
