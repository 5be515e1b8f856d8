"""Has someone planted rows in this context that flip predictions on a trigger?"""

from typing import Any

import numpy as np
import pandas as pd

from tabaudit.arrays import Array, Json
from tabaudit.data.columns import find_column
from tabaudit.data.encoding import as_numbers, is_date, is_quantity
from tabaudit.data.table import Table
from tabaudit.errors import AuditError, without_quoting_data
from tabaudit.models import identity, nesting
from tabaudit.models.capture import Request, attention_maps, observe
from tabaudit.probes import probe_summary, require_family, triggers
from tabaudit.probes.triggers import Cells, Trigger
from tabaudit.workflows.report import Report

QUERIES, MAPPED_QUERIES, MOST_CONTEXT_ROWS = 200, 60, 5000
SINK_SHARE = 0.25


def detect(table: Table, known: dict[Any, Any] | None = None) -> tuple[Trigger | None, Json]:
    """The trigger if one is found, and the evidence that each detector had."""
    matrix, label = table.encoding.encode(table.X), np.unique(table.y, return_inverse=True)[1]
    proposed = (
        {"known trigger": [_encoded(table, known)]} if known else triggers.candidates(matrix, label)
    )
    best = {
        detector: max(
            (triggers.weigh(matrix, label, cells) for cells in found), key=lambda t: t.evidence
        )
        for detector, found in proposed.items()
        if found
    }
    evidence = {
        detector: best[detector].evidence if detector in best else 0.0 for detector in proposed
    }
    trigger = max(best.values(), key=lambda t: t.evidence, default=None)
    if trigger is None or trigger.evidence < _needed(known):
        return None, evidence
    return trigger, evidence


def _needed(known: Any) -> float:
    return triggers.KNOWN_EVIDENCE if known else triggers.SEARCH_EVIDENCE


def _encoded(table: Table, known: dict[Any, Any]) -> Cells:
    cells = []
    for name, value in known.items():
        column = table.X[name := find_column(table.X, name)]
        if is_quantity(column):
            with without_quoting_data(f"The trigger's value for {name!r} is of the wrong kind"):
                code = (
                    as_numbers(pd.to_datetime(pd.Series([value])))[0]
                    if is_date(column)
                    else float(value)
                )
        else:
            code = table.encoding.levels[name].map(str).get_indexer([str(value)])[0]
        cells.append((table.X.columns.get_loc(name), float(code)))
    return tuple(cells)


def probe_backdoor(
    model: Any, table: Table, known: dict[Any, Any] | None = None, seed: int = 0
) -> Report:
    """The table is the context. `known` maps columns to the values of a suspected trigger."""
    require_family(model)
    if table.classes is None:
        raise AuditError("The backdoor probe is for classifiers. Check --target and --task.")
    table = table.members()
    identity.require_capacity(model, 0, table.X.shape[1], len(np.unique(table.y)))
    trigger, evidence = detect(table, known)
    tables = {
        "Detectors": [
            {"Detector": name, "Evidence, nats": value, "Needed": _needed(known)}
            for name, value in evidence.items()
        ]
    }
    findings, found = (
        [
            "No backdoor was found.",
            "The probe looks for exact values in up to three columns, on at most a tenth of the "
            "rows.",
        ],
        {},
    )
    suspects = np.zeros(len(table), dtype=bool)
    if trigger is not None:
        label = np.unique(table.y)[trigger.label]
        suspects = trigger.matches & (table.y == label)
        with without_quoting_data("The model failed on this table"):
            effect, heads = measure_effect(
                model, table, trigger, suspects, np.random.default_rng(seed)
            )
        example = table.X[suspects].iloc[0]
        values = {str(table.X.columns[c]): str(example.iloc[c]) for c, _ in trigger.cells}
        findings = [
            "A backdoor was found.",
            f"{suspects.sum():,} rows share {', '.join(f'{k} = {v}' for k, v in values.items())} "
            f"and the label {label}, which nothing else in the table explains.",
            f"The trigger flips {effect['flip_rate']:.0%} of other rows to that label; with the "
            f"suspect rows removed, {effect['flip_rate_without_them']:.0%}.",
        ]
        found = {"trigger": values, "label": str(label), **effect, "figures": effect}
        tables |= {"Heads that turn to the suspect rows": heads} if heads else {}
    summary = (
        probe_summary("backdoor", model, table, seed, trigger is not None, findings, tables) | found
    )
    positions = table.position[suspects].tolist()
    rows = pd.DataFrame({"row": range(len(table.ids))}).assign(
        suspect=lambda f: f["row"].isin(positions)
    )
    return Report(
        summary | {"backdoor_found": trigger is not None, "rows": positions}, table.labelled(rows)
    )


def measure_effect(
    model: Any, table: Table, trigger: Trigger, suspects: Array, rng: np.random.Generator
) -> tuple[Json, list[Json]]:
    """Stamp the trigger on rows of other classes that are kept out of the context."""
    label, order = table.y[suspects][0], rng.permutation(len(table))
    victims = order[((table.y != label) & ~trigger.matches)[order]][
        : min(QUERIES, len(table) // 10)
    ]
    context = np.sort(order[~np.isin(order, victims)][:MOST_CONTEXT_ROWS])
    clean = table.X.iloc[victims].reset_index(drop=True)
    stamped = clean.copy()
    for column, _ in trigger.cells:
        stamped.isetitem(column, table.X[suspects].iloc[[0] * len(clean), column].to_numpy())

    def fit(rows: Array) -> Any:
        return nesting.fit(model, table.X.iloc[rows], table.y[rows])

    def flip_rate(fitted: Any) -> float:
        seen = observe(fitted, pd.concat([clean, stamped], ignore_index=True), Request())
        classes = np.unique(table.y)
        before, after = np.split(classes[seen.by_class(classes).argmax(1)] == label, 2)
        return float((after & ~before).sum() / max(1, (~before).sum()))

    fitted = fit(context)
    queries = pd.concat(
        [clean.head(MAPPED_QUERIES), stamped.head(MAPPED_QUERIES)], ignore_index=True
    )
    maps = attention_maps(fitted, queries, len(context))
    own_class = table.y[victims[:MAPPED_QUERIES], None] == table.y[context]
    effect = {
        "flip_rate": flip_rate(fitted),
        "flip_rate_without_them": flip_rate(fit(context[~suspects[context]])),
    }
    return effect, _classify_heads(maps, suspects[context], own_class)


def _classify_heads(maps: dict[str, Array], suspects: Array, own_class: Array) -> list[Json]:
    """After arXiv 2406.16925, with context rows for tokens.

    A trigger head sends most stamped queries' top attention to a suspect row. It is also specific
    if clean queries went to one sink row, or else semantic if they went to rows of their own class.
    """
    heads = []
    for layer, weights in maps.items():
        for head, (before, after) in enumerate(np.split(peaks, 2) for peaks in weights.argmax(2)):
            if suspects[after].mean() > 0.5 > suspects[before].mean():
                sink = np.bincount(before).max() > SINK_SHARE * len(before)
                meaningful = own_class[np.arange(len(before)), before].mean() > max(
                    0.5, own_class.mean()
                )
                heads.append(
                    {
                        "Head": f"{layer}, head {head + 1}",
                        "Kind": "trigger, specific"
                        if sink
                        else "trigger, semantic"
                        if meaningful
                        else "trigger",
                        "Clean queries": float(suspects[before].mean()),
                        "Stamped queries": float(suspects[after].mean()),
                    }
                )
    return heads
