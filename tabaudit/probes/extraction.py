"""Does the served output give away the model's last layer?"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from tabaudit.arrays import Array, Json
from tabaudit.data.table import Table, recombined
from tabaudit.errors import without_quoting_data
from tabaudit.models import nesting
from tabaudit.models.family import Family
from tabaudit.probes import probe_summary, require_family
from tabaudit.probes.serving import (
    Refused,
    Server,
    bits_of_precision,
    through_argmax,
    through_top_k,
)
from tabaudit.workflows.report import Report

CONTEXTS, CONTEXT_ROWS, QUERIES, MOST_OUTPUTS, ARGMAX_INPUTS = 60, 100, 200, 1600, 3
EVERY_NTH_FOR_TABLE = 4
CLEAR_GAP, SMALLEST_WIDTH = 1.5, 8
Task = tuple[pd.DataFrame, Array, pd.DataFrame]
"""A context, its targets, and queries."""
MITIGATIONS: dict[str, Json] = {
    "none": {},
    "no bias": {"takes_bias": False},
    "bias or log-probabilities": {"bias_with_log_probabilities": False},
    "noise of 0.01": {"noise": 0.01},
    "rounding to 1 place": {"decimals": 1},
    "monitor, 20 repeats": {"most_repeats": 20},
}


@dataclass(frozen=True)
class Theft:
    width: int | None
    layer_error: float | None


def steal(logits: Array, layer: Array) -> Theft:
    """The width is where the singular values drop. `layer` only grades the result."""
    # Centring takes out the layer's bias and the softmax's constant.
    centred = logits - logits.mean(0)
    # The triangle has the same singular values and directions, in far fewer rows.
    triangle = np.linalg.qr(centred - centred.mean(1, keepdims=True), mode="r")
    _, values, directions = np.linalg.svd(triangle, full_matrices=False)
    drops = (values[:-1] / (values[1:] + 1e-300))[SMALLEST_WIDTH - 1 : -SMALLEST_WIDTH]
    if not len(drops) or drops.max() < CLEAR_GAP:
        return Theft(None, None)
    # The last clear drop is the one to the floor of rounding noise.
    width = int(np.flatnonzero(drops >= CLEAR_GAP)[-1]) + SMALLEST_WIDTH
    layer, basis = layer - layer.mean(0), directions[:width]
    return Theft(
        width, float(np.linalg.norm(layer - basis.T @ (basis @ layer)) / np.linalg.norm(layer))
    )


def probe_extraction(model: Any, table: Table, seed: int = 0) -> Report:
    family, rng = require_family(model), np.random.default_rng(seed)
    context = table.take(rng.permutation(np.flatnonzero(~table.held_out))[:CONTEXT_ROWS])
    with without_quoting_data("The model failed on this table"):
        exact = nesting.fit(family.exact(model), context.X, context.y)
        weights = family.output_layer(exact)
        if (
            weights is None
            or table.task == "classification"
            or weights.shape[0] <= weights.shape[1]
        ):
            return _not_applicable(model, table, seed, weights)
        tasks = [(context.X, context.y, recombined(table.X, QUERIES, rng))]
        tasks += [_made_up_task(rng) for _ in range(CONTEXTS - 1)]
        logits = _logits(family, family.exact(model), tasks, 1)
        deployed = _logits(family, model, tasks, EVERY_NTH_FOR_TABLE)
    # Far tails are lost to rounding, so the attacker keeps the outputs that never get small.
    usable = np.sort(
        np.argsort(-logits.min(0))[: min(MOST_OUTPUTS, int((logits.min(0) > -60).sum()))]
    )
    layer, logits = (
        weights.detach().float().cpu().numpy()[usable].astype(float),
        logits[:, usable].astype(float),
    )
    results = [
        {"Interface": interface, "Mitigation": mitigation}
        | _attack(interface, Server(logits[::EVERY_NTH_FOR_TABLE], **settings), layer)
        for interface in ("full logits", "top 5 with bias", "arg-max with bias")
        for mitigation, settings in MITIGATIONS.items()
    ]
    served = Server(np.maximum(deployed[:, usable], -100).astype(float))
    results.append(
        {"Interface": "full logits", "Mitigation": "your ensemble and precision"}
        | _attack("full logits", served, layer)
    )
    theft = steal(logits, layer)
    findings = [
        "Full outputs give away the last layer."
        if theft.width
        else "The attack found no last layer in the outputs.",
        f"From one member in float32 it found a width of {theft.width}; the layer has "
        f"{layer.shape[1]} hidden units.",
        f"With your own ensemble and precision, the width was {results[-1]['Width']}: "
        "several members, or bfloat16, can hide it.",
        f"It used {len(logits):,} inputs to {CONTEXTS} contexts, and {len(usable):,} of the "
        f"{len(weights):,} outputs.",
        "The table uses a quarter of the inputs. "
        f"The arg-max search ran on {ARGMAX_INPUTS} inputs; its width and error come from giving "
        "all inputs errors drawn from those.",
    ]
    figures = {
        "hidden_size": theft.width,
        "true_hidden_size": layer.shape[1],
        "layer_error": theft.layer_error,
    }
    summary = probe_summary(
        "extraction", model, table, seed, bool(theft.width), findings, {"Attacks": results}
    )
    return Report(summary | figures | {"applies": True, "figures": figures})


def _logits(family: Family, model: Any, tasks: list[Task], step: int) -> Array:
    return np.vstack(
        [
            family.logits(nesting.fit(model, X, y), nesting.model_input(model, asked[::step]))
            for X, y, asked in tasks
        ]
    )


def _not_applicable(model: Any, table: Table, seed: int, weights: Any) -> Report:
    why = (
        "The model's outputs come from attention over labels, not from a linear layer."
        if weights is None
        else f"The model serves no more outputs than its {weights.shape[1]:,} hidden units."
    )
    summary = probe_summary(
        "extraction", model, table, seed, False, ["The attack does not apply.", why], {}
    )
    return Report(summary | {"applies": False, "hidden_size": None})


def _made_up_task(rng: np.random.Generator) -> Task:
    """Whoever may send a context can wake hidden units that one table leaves asleep."""
    X = rng.normal(size=(CONTEXT_ROWS + QUERIES, rng.integers(1, 7)))
    y = np.sin(X @ rng.normal(size=X.shape[1])) * rng.exponential() + X[:, 0] ** rng.integers(1, 4)
    y += rng.standard_t(3, len(y)) * rng.exponential(0.3)
    context, queries = np.split(X, [CONTEXT_ROWS])
    return pd.DataFrame(context), y[:CONTEXT_ROWS] * rng.choice([-1, 1]), pd.DataFrame(queries)


def _attack(interface: str, server: Server, layer: Array) -> Json:
    logits = server.logits
    try:
        if interface.startswith("arg-max"):
            singles = [replace(server, logits=logits[[i]]) for i in range(ARGMAX_INPUTS)]
            server, read = singles[0], np.vstack([through_argmax(single) for single in singles])
            errors = read - logits[:ARGMAX_INPUTS]
            found = logits + server.rng.choice(
                (errors - np.median(errors, 1, keepdims=True)).ravel(), logits.shape
            )
        else:
            read = found = server.full() if interface == "full logits" else through_top_k(server)
    except Refused:
        return {
            "Width": "refused",
            "Layer error": None,
            "Bits": None,
            "Queries per logit": server.queries / logits.shape[1],
        }
    theft = steal(found, layer)
    return {
        "Width": theft.width or "not found",
        "Layer error": theft.layer_error,
        "Bits": bits_of_precision(read, logits[: len(read)]),
        "Queries per logit": server.queries / logits.shape[1],
    }
