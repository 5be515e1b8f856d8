"""The leak within each class and each `--by` group."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from tabaudit.arrays import Array
from tabaudit.data.groups import group_columns
from tabaudit.game.lines import Lines
from tabaudit.results.figures import FALSE_ALARMS, Group, Leak
from tabaudit.results.limits import Limits
from tabaudit.threats.membership.scoring import Scores, counted_leak

ALPHA = 0.05
# People on each side. An attack that covers only a sample competes where that sample is large.
FEWEST_TO_JUDGE, FEWEST_IN_A_SAMPLE = 10, 100


def by_group(
    lines: Lines, raw: Mapping[str, Array], limits: Limits, fewest_to_name: int = 0
) -> tuple[Group, ...]:
    """Each group's strongest attack, worst group first, with intervals that hold all at once."""
    row = lines.row[lines.scored]
    places = {
        (column, name): where
        for column, names in group_columns(lines.table, fewest_to_name).items()
        for name, where in pd.Series(row).groupby(names.to_numpy()[row]).indices.items()
    }
    groups = []
    for (column, name), where in places.items():
        rows = len(np.unique(row[where]))
        group = Group(column=column, group=name, rows=rows, judged=False, too_small=True)
        leak = _leak_within(lines, raw, where, ALPHA / len(places))
        if leak:
            figures = leak.model_dump(exclude={"rare_tpr", "rare_tpr_interval"})
            spans_limit = leak.area.low <= limits.max_auc < leak.area.high
            group = group.changed(**figures, judged=True, too_small=spans_limit)
        groups.append(group)
    return tuple(sorted(groups, key=lambda group: (-(group.auc or 0), -group.rows)))


def _leak_within(lines: Lines, raw: Mapping[str, Array], where: Array, alpha: float) -> Leak | None:
    """Directions and the best attack are learned within the group. None if it is too small."""
    numbers = lines.scored_numbers[where]
    unit, member = lines.unit[numbers], lines.member[numbers]

    def has_enough_people(score: Array) -> bool:
        covered = ~np.isnan(score[where])
        fewest = FEWEST_TO_JUDGE if covered.all() else FEWEST_IN_A_SAMPLE
        return all(len(pd.unique(unit[covered & side])) >= fewest for side in (member, ~member))

    usable = {name: score for name, score in raw.items() if has_enough_people(score)}
    if not usable:
        return None
    scores = Scores.of(lines, usable, where)
    overall = scores.roc(scores.pooled(scores.choose(list(usable))))
    at_rate = scores.roc(scores.pooled(scores.choose(list(usable), FALSE_ALARMS)))
    return counted_leak(overall, overall.auc(alpha), at_rate.tpr(FALSE_ALARMS, alpha))
