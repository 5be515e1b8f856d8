"""Where the leak is: by group, by head, and along the ROC curve."""

import numpy as np
import pandas as pd

from tabaudit.arrays import Array, Json
from tabaudit.attacks.evidence import Evidence
from tabaudit.data.encoding import DAY, EPOCH, as_numbers, is_date, is_quantity
from tabaudit.stats.roc import Roc
from tabaudit.stats.verdict import Limits
from tabaudit.workflows.scoring import estimate, figures, oriented

SMALLEST_GROUP, MOST_GROUP_VALUES, BANDS = 10, 12, 5
MERGED, MISSING = "(small groups)", "(missing)"
FALSE_ALARM_RATES = np.unique(np.append(np.geomspace(1e-3, 1, 31), np.linspace(0.1, 0.9, 9)))


def _bands(column: pd.Series) -> pd.Series:
    """About five bands, with round edges: an exact one would be some person's value."""
    values = as_numbers(column)
    quantiles = np.nanquantile(values, np.linspace(0, 1, BANDS + 1)[1:-1])
    step = 10 ** np.floor(np.log10((np.ptp(quantiles) or np.nanstd(values)) / BANDS))
    edges = np.unique((quantiles / step).round() * step)
    shown = [f"{EPOCH + edge * DAY:%Y-%m-%d}" if is_date(column) else f"{edge:g}" for edge in edges]
    names = np.array([f"below {shown[0]}", *(f"from {edge}" for edge in shown)])
    return pd.Series(names[np.searchsorted(edges, values, "right").clip(max=len(edges))]).mask(
        np.isnan(values)
    )


def _group_names(column: pd.Series, unit: Array) -> pd.Series:
    if is_quantity(column) and column.nunique() > MOST_GROUP_VALUES:
        column = _bands(column)
    names = column.astype(object).where(column.notna(), MISSING).map(str)
    return names.mask(pd.Series(unit).groupby(names).transform("nunique") < SMALLEST_GROUP, MERGED)


def by_group(evidence: Evidence, raw: dict[str, Array], limits: Limits) -> list[Json]:
    """Each group's strongest attack, worst group first, with intervals that hold all at once."""
    table, row = evidence.table, evidence.row[evidence.scored]
    columns = {str(name): _group_names(column, table.unit) for name, column in table.by.items()}
    if table.task == "classification":
        columns[table.target] = pd.Series(table.y).map(str)
    places = {
        (column, name): where
        for column, names in columns.items()
        for name, where in pd.Series(row).groupby(names.to_numpy()[row]).indices.items()
    }
    groups = []
    for (column, name), where in places.items():
        found = _group_figures(evidence, raw, where, 0.05 / len(places))
        low, high = found.get("auc_interval", (0, 1))
        group = {"column": column, "group": name, "rows": len(np.unique(row[where]))} | found
        groups.append(
            group | {"judged": bool(found), "too_small": not found or low <= limits.max_auc < high}
        )
    return sorted(groups, key=lambda group: (-group.get("auc", 0), -group["rows"]))


def _group_figures(evidence: Evidence, raw: dict[str, Array], where: Array, alpha: float) -> Json:
    """Directions and the best attack are learned within the group. Empty if it is too small."""
    lines = evidence.scored_lines[where]
    unit, member = evidence.unit[lines], evidence.member[lines]

    def usable(score: Array) -> bool:
        has = ~np.isnan(score[where])
        # An attack that covers only a sample competes where that sample is large.
        fewest = SMALLEST_GROUP if has.all() else 10 * SMALLEST_GROUP
        return all(len(pd.unique(unit[has & side])) >= fewest for side in (member, ~member))

    if not (attacks := {name: score for name, score in raw.items() if usable(score)}):
        return {}
    part = oriented(evidence, attacks, where)
    rocs = {goal: part.roc(part.pooled(part.choose(list(attacks), goal))) for goal in (None, 0.01)}
    return figures({goal: estimate(roc, goal, alpha) for goal, roc in rocs.items()}, rocs[None])


def by_head(evidence: Evidence) -> Json:
    """The one-sided AUC of each head's peak weight."""
    lines = np.random.default_rng(0).permutation(np.flatnonzero(evidence.scored))[:20_000]
    heads: Json = {}
    for name, peaks in evidence.signals.get("attention", {}).items():
        if "/head" in name:
            heads.setdefault(name.split("/")[0], []).append(
                Roc(peaks[lines], evidence.member[lines]).area
            )
    return heads


def roc_curve(roc: Roc) -> Json:
    rates = FALSE_ALARM_RATES[FALSE_ALARM_RATES * roc.units(~roc.member) >= 1]
    return {"fpr": rates.tolist(), "tpr": roc.found_at(rates).tolist()}


def histogram(values: Array) -> list[float]:
    return list((np.histogram(values, 20, (0, 1))[0] / len(values)).tolist())
