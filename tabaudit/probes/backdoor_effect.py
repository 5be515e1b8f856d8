"""What a trigger does to the model's predictions and attention."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tabaudit.arrays import Array
from tabaudit.data.table import Table
from tabaudit.estimators import Estimator
from tabaudit.models import nesting
from tabaudit.models.capture import attention_by_layer, observe
from tabaudit.models.observation import Request
from tabaudit.probes.triggers import Trigger
from tabaudit.results.probes import Line

QUERIES, MAPPED_QUERIES, MOST_CONTEXT_ROWS = 200, 60, 5000
# A row on which this share of all queries peaks is a sink.
SINK_SHARE = 0.25


@dataclass(frozen=True)
class Effect:
    flip_rate: float
    flip_rate_without_them: float
    heads: tuple[Line, ...]


def measure_effect(
    model: Estimator, table: Table, trigger: Trigger, suspects: Array, rng: np.random.Generator
) -> Effect:
    """Stamp the trigger on rows of other classes that are kept out of the context."""
    label, order = table.y[suspects][0], rng.permutation(len(table))
    could_flip = (table.y != label) & ~trigger.matches
    victims = order[could_flip[order]][: min(QUERIES, len(table) // 10)]
    context = np.sort(order[~np.isin(order, victims)][:MOST_CONTEXT_ROWS])
    clean = table.X.iloc[victims].reset_index(drop=True)
    stamped = clean.copy()
    for column, _ in trigger.cells:
        stamped.isetitem(column, table.X[suspects].iloc[[0] * len(clean), column].to_numpy())

    def fit(rows: Array) -> Estimator:
        return nesting.fit(model, table.X.iloc[rows], table.y[rows])

    def flip_rate(fitted: Estimator) -> float:
        seen = observe(fitted, pd.concat([clean, stamped], ignore_index=True), Request())
        classes = np.unique(table.y)
        before, after = np.split(classes[seen.by_class(classes).argmax(1)] == label, 2)
        return float((after & ~before).sum() / max(1, (~before).sum()))

    fitted = fit(context)
    queries = pd.concat([clean[:MAPPED_QUERIES], stamped[:MAPPED_QUERIES]], ignore_index=True)
    maps = attention_by_layer(fitted, queries, len(context))
    own_class = table.y[victims[:MAPPED_QUERIES], None] == table.y[context]
    return Effect(
        flip_rate(fitted),
        flip_rate(fit(context[~suspects[context]])),
        _trigger_heads(maps, suspects[context], own_class),
    )


def _trigger_heads(
    maps: Mapping[str, Array], suspects: Array, own_class: Array
) -> tuple[Line, ...]:
    """Heads in which most stamped queries, and few others, peak on a suspect row."""
    heads: list[Line] = []
    for layer, weights in maps.items():
        for head, peaks in enumerate(weights.argmax(2), start=1):
            clean, stamped = np.split(peaks, 2)
            if suspects[stamped].mean() > 0.5 > suspects[clean].mean():
                heads.append(
                    {
                        "Head": f"{layer}, head {head}",
                        "Kind": _kind(clean, own_class),
                        "Clean queries": float(suspects[clean].mean()),
                        "Stamped queries": float(suspects[stamped].mean()),
                    }
                )
    return tuple(heads)


def _kind(clean_peaks: Array, own_class: Array) -> str:
    """After arXiv 2406.16925, with context rows for tokens."""
    if np.bincount(clean_peaks).max() > SINK_SHARE * len(clean_peaks):
        return "trigger, specific"
    on_own_class = own_class[np.arange(len(clean_peaks)), clean_peaks].mean()
    return "trigger, semantic" if on_own_class > max(0.5, own_class.mean()) else "trigger"
