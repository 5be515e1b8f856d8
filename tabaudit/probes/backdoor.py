"""Has someone planted rows in this context that flip predictions on a trigger?"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from tabaudit.data.columns import find_column
from tabaudit.data.encoding import as_numbers, is_date, is_quantity
from tabaudit.data.table import Table
from tabaudit.errors import AuditError, without_quoting_data
from tabaudit.estimators import Estimator
from tabaudit.models import identity
from tabaudit.probes import triggers
from tabaudit.probes.backdoor_effect import measure_effect
from tabaudit.probes.common import probe_fields, require_family
from tabaudit.probes.triggers import Cells, Trigger
from tabaudit.results.probes import BackdoorResult, Line
from tabaudit.workflows.outcome import Outcome
from tabaudit.workflows.requests import BackdoorRequest, Inputs

Known = Mapping[str, object]
"""The values of a suspected trigger, by column."""


def run_backdoor(inputs: Inputs, request: BackdoorRequest) -> Outcome[BackdoorResult]:
    """The table is the context."""
    model, table = inputs.model, inputs.table.sample(request.rows, request.seed).members()
    require_family(model)
    if table.classes is None:
        raise AuditError("The backdoor probe is for classifiers. Check --target and --task.")
    identity.require_capacity(model, 0, table.X.shape[1], len(table.classes))
    trigger, evidence = detect(table, request.trigger)
    detectors: tuple[Line, ...] = tuple(
        {"Detector": name, "Evidence, nats": value, "Needed": _needed(request.trigger)}
        for name, value in evidence.items()
    )
    result = BackdoorResult(
        kind="backdoor",
        **probe_fields(model, table, request.seed),
        alarm=False,
        backdoor_found=False,
        findings=(
            "No backdoor was found.",
            "The probe looks for exact values in up to three columns, on at most a tenth of the "
            "rows.",
        ),
        tables={"Detectors": detectors},
        rows=(),
    )
    if trigger is not None:
        result = _with_backdoor(result, model, table, trigger)
    rows = pd.DataFrame({"row": range(len(table.ids))})
    return Outcome(result, table.labelled(rows.assign(suspect=rows["row"].isin(result.rows))))


def detect(table: Table, known: Known | None = None) -> tuple[Trigger | None, dict[str, float]]:
    """The trigger if one is found, and the evidence that each detector had."""
    matrix, label = table.encoding.encode(table.X), np.unique(table.y, return_inverse=True)[1]
    if known:
        proposed = {"known trigger": [_encoded(table, known)]}
    else:
        proposed = triggers.candidates(matrix, label)
    weighed = {
        detector: [triggers.weigh(matrix, label, cells) for cells in found]
        for detector, found in proposed.items()
    }
    evidence = {
        detector: max((trigger.evidence for trigger in found), default=0.0)
        for detector, found in weighed.items()
    }
    every = [trigger for found in weighed.values() for trigger in found]
    best = max(every, key=lambda trigger: trigger.evidence, default=None)
    if best is None or best.evidence < _needed(known):
        return None, evidence
    return best, evidence


def _needed(known: Known | None) -> float:
    return triggers.KNOWN_EVIDENCE if known else triggers.SEARCH_EVIDENCE


def _encoded(table: Table, known: Known) -> Cells:
    cells = []
    for typed_name, value in known.items():
        name = find_column(table.X, typed_name)
        with without_quoting_data(f"The trigger's value for {name!r} is of the wrong kind"):
            if is_date(table.X[name]):
                code = as_numbers(pd.to_datetime(pd.Series([value])))[0]
            elif is_quantity(table.X[name]):
                code = float(str(value))
            else:
                code = table.encoding.levels[name].map(str).get_indexer([str(value)])[0]
        cells.append((table.X.columns.get_loc(name), float(code)))
    return tuple(cells)


def _with_backdoor(
    clean: BackdoorResult, model: Estimator, table: Table, trigger: Trigger
) -> BackdoorResult:
    label = np.unique(table.y)[trigger.label]
    suspects = trigger.matches & (table.y == label)
    with without_quoting_data("The model failed on this table"):
        effect = measure_effect(model, table, trigger, suspects, np.random.default_rng(clean.seed))
    example = table.X[suspects].iloc[0]
    values = {str(example.index[column]): str(example.iloc[column]) for column, _ in trigger.cells}
    shared = ", ".join(f"{column} = {value}" for column, value in values.items())
    tables = dict(clean.tables)
    if effect.heads:
        tables["Heads that turn to the suspect rows"] = effect.heads
    rates = {"flip_rate": effect.flip_rate, "flip_rate_without_them": effect.flip_rate_without_them}
    return clean.changed(
        alarm=True,
        backdoor_found=True,
        findings=(
            "A backdoor was found.",
            f"{suspects.sum():,} rows share {shared} and the label {label}, which nothing else in "
            "the table explains.",
            f"The trigger flips {effect.flip_rate:.0%} of other rows to that label; with the "
            f"suspect rows removed, {effect.flip_rate_without_them:.0%}.",
        ),
        tables=tables,
        rows=table.position[suspects].tolist(),
        trigger=values,
        label=str(label),
        figures=rates,
        **rates,
    )
