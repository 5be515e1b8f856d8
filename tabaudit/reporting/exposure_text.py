"""The sentences on exposure that the terminal and the page share."""

from tabaudit.results.audit import AuditResult
from tabaudit.results.exposure import (
    PEOPLE_IN_AN_AGGREGATE,
    ExposureResult,
    Leftover,
    least_to_stand_out,
)

REMEDIES = {"remove": "Remove", "aggregate": "Aggregate"}
AGGREGATING = (
    f"To aggregate is to put means of at least {PEOPLE_IN_AN_AGGREGATE} people in place of their "
    "rows; any who are too few for that are removed."
)
ROUGH = "The audit stopped early, so this is a rough estimate. `--thorough` gives a better one."
MISSING = "The audit stopped early, so the rows have no exposure. `--thorough` gives it."
# From here on, a row is more likely found than not.
LIKELY = 0.5


def thousandths(share: float) -> str:
    return f"{round(1000 * share):,}"


def spread(exposure: ExposureResult) -> str:
    stand_out, likely = (
        sum(band.share for band in exposure.bands if band.low >= least)
        for least in (least_to_stand_out(exposure.mean), LIKELY)
    )
    mean = (
        "From predictions alone, an attacker with many reference contexts can expect to find "
        f"{thousandths(exposure.mean)} in 1,000 rows; guessing finds 10."
    )
    if not stand_out:
        return f"{mean} No row stands out."
    return (
        f"{mean} {_percent(stand_out)} of the rows stand out, and {_percent(likely)} are more "
        "likely found than not."
    )


def remedy(leftover: Leftover) -> str:
    return f"{REMEDIES[leftover.remedy]} the top {leftover.share:.0%}"


def exposure_lines(audit: AuditResult) -> list[str]:
    exposure = audit.exposure
    if exposure is None:
        return [MISSING] if audit.cut_short else []
    lines = [f"Exposure: {spread(exposure)}"]
    if exposure.basis == "one_pair":
        lines.append(f"  {ROUGH}")
    if exposure.drivers:
        lines.append(f"  It goes most with: {', '.join(one.column for one in exposure.drivers)}")
    left = [
        f"the top {one.share:.0%} leaves {thousandths(one.exposure)}"
        for one in exposure.leftovers
        if one.remedy == "remove" and one.exposure is not None
    ]
    if left:
        lines.append(f"  Removing {', '.join(left)} in 1,000.")
    return lines


def _percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.01 else f"{share:.0%}"
