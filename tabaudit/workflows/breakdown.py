"""Where the leak is: by group, by head, and along the ROC curve."""

import numpy as np
import pandas as pd

from tabaudit.arrays import Array, Json
from tabaudit.attacks.evidence import Evidence
from tabaudit.data.encoding import is_quantity
from tabaudit.data.table import Table
from tabaudit.stats.roc import Roc
from tabaudit.stats.verdict import Limits
from tabaudit.workflows.scoring import Lines, estimate, figures

SMALLEST_GROUP, MOST_GROUP_VALUES, BANDS = 10, 12, 5
MERGED, MISSING = "(small groups)", "(missing)"
FALSE_ALARM_RATES = np.unique(np.append(np.geomspace(1e-3, 1, 31), np.linspace(0.1, 0.9, 9)))


def _group_names(column: pd.Series, unit: Array) -> pd.Series:
    if is_quantity(column) and column.nunique() > MOST_GROUP_VALUES:
        bands = pd.qcut(column.rank(method="min"), BANDS, labels=False, duplicates="drop")
        # The outer ends would be one person's value.
        starts = column.groupby(bands).min()
        names = [f"from {start}" for start in starts.iloc[1:]]
        column = bands.map(
            dict(
                zip(
                    starts.index,
                    [f"below {starts.iloc[1]}" if names else "all", *names],
                    strict=True,
                )
            )
        )
    names = column.astype(object).where(column.notna(), MISSING).map(str)
    return names.mask(pd.Series(unit).groupby(names).transform("nunique") < SMALLEST_GROUP, MERGED)


def by_group(lines: Lines, table: Table, limits: Limits) -> list[Json]:
    """Each group's strongest attack, worst group first, with intervals that hold all at once."""
    columns = {str(name): _group_names(column, table.unit) for name, column in table.by.items()}
    if table.task == "classification":
        columns[table.target] = pd.Series(table.y).map(str)
    members = {
        (column, name): where
        for column, names in columns.items()
        for name, where in pd.Series(lines.row).groupby(names.to_numpy()[lines.row]).indices.items()
    }
    groups = []
    for (column, name), where in members.items():
        part = lines.take(where)
        group: Json = {
            "column": column,
            "group": name,
            "rows": len(np.unique(part.row)),
            "judged": False,
        }
        sizes = [
            len(np.unique(part.unit[part.counted & side])) for side in (part.member, ~part.member)
        ]
        if min(sizes) >= SMALLEST_GROUP:
            group |= _group_figures(part, 0.05 / len(members))
        group["too_small"] = (
            not group["judged"]
            or group["auc_interval"][0] <= limits.max_auc < group["auc_interval"][1]
        )
        groups.append(group)
    return sorted(groups, key=lambda g: (-g.get("auc", 0), -g["rows"]))


def _group_figures(part: Lines, alpha: float) -> Json:
    whole = [name for name, score in part.scores.items() if not np.isnan(score).any()]
    # An attack that covers only a sample competes where the sample is large enough.
    ample = [
        name
        for name, score in part.scores.items()
        if min(
            len(np.unique(part.unit[~np.isnan(score) & side]))
            for side in (part.member, ~part.member)
        )
        >= 100
    ]
    names = list(dict.fromkeys(whole + ample))
    rocs = {goal: part.roc(part.pooled(part.choose(names, goal))) for goal in (None, 0.01)}
    return figures({goal: estimate(roc, goal, alpha) for goal, roc in rocs.items()}, rocs[None]) | {
        "judged": True
    }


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
