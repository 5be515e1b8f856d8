"""Does the served output give away the model's last layer?"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from tabaudit.arrays import Array
from tabaudit.data.table import recombined
from tabaudit.errors import without_quoting_data
from tabaudit.estimators import Estimator
from tabaudit.models import nesting
from tabaudit.models.family import Family
from tabaudit.probes.common import ProbeFields, probe_fields, require_family
from tabaudit.probes.serving import (
    Refused,
    Server,
    bits_of_precision,
    through_argmax,
    through_top_k,
)
from tabaudit.results.probes import ExtractionResult, Line
from tabaudit.workflows.outcome import Outcome
from tabaudit.workflows.requests import Inputs, Request

CONTEXTS, CONTEXT_ROWS, QUERIES, MOST_OUTPUTS, ARGMAX_INPUTS = 60, 100, 200, 1600, 3
EVERY_NTH_FOR_TABLE = 4
# A ratio of neighboring singular values that noise does not reach.
CLEAR_GAP, SMALLEST_WIDTH = 1.5, 8
# Below the first, a logit is lost to rounding. The second stands in for minus infinity.
LEAST_USABLE_LOGIT, LEAST_LOGIT = -60, -100
Task = tuple[pd.DataFrame, Array, pd.DataFrame]
"""A context, its targets, and queries."""
INTERFACES = ("full logits", "top 5 with bias", "arg-max with bias")
MITIGATIONS: dict[str, Callable[[Array], Server]] = {
    "none": Server,
    "no bias": partial(Server, takes_bias=False),
    "bias or log-probabilities": partial(Server, bias_with_log_probabilities=False),
    "noise of 0.01": partial(Server, noise=0.01),
    "rounding to 1 place": partial(Server, decimals=1),
    "monitor, 20 repeats": partial(Server, most_repeats=20),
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


def run_extraction(inputs: Inputs, request: Request) -> Outcome[ExtractionResult]:
    model, table = inputs.model, inputs.table.sample(request.rows, request.seed)
    family, rng = require_family(model), np.random.default_rng(request.seed)
    fields = probe_fields(model, table, request.seed)
    context = table.take(rng.permutation(np.flatnonzero(~table.held_out))[:CONTEXT_ROWS])
    with without_quoting_data("The model failed on this table"):
        weights = family.output_layer(nesting.fit(family.exact(model), context.X, context.y))
        if weights is None:
            why = "The model's outputs come from attention over labels, not from a linear layer."
            return _not_applicable(fields, why)
        outputs, hidden = weights.shape
        if table.task == "classification" or outputs <= hidden:
            why = f"The model serves no more outputs than its {hidden:,} hidden units."
            return _not_applicable(fields, why)
        tasks = [(context.X, context.y, recombined(table.X, QUERIES, rng))]
        tasks += [_made_up_task(rng) for _ in range(CONTEXTS - 1)]
        logits = _logits(family, family.exact(model), tasks, 1)
        deployed = _logits(family, model, tasks, EVERY_NTH_FOR_TABLE)
    usable = _usable_outputs(logits)
    layer = weights.detach().float().cpu().numpy()[usable].astype(float)
    logits, deployed = logits[:, usable].astype(float), deployed[:, usable].astype(float)
    attacks, theft = _attack_table(logits, deployed, layer), steal(logits, layer)
    headline = "The attack found no last layer in the outputs."
    if theft.width:
        headline = "Full outputs give away the last layer."
    figures = {
        "hidden_size": theft.width,
        "true_hidden_size": hidden,
        "layer_error": theft.layer_error,
    }
    result = ExtractionResult(
        kind="extraction",
        **fields,
        alarm=bool(theft.width),
        applies=True,
        findings=(
            headline,
            f"From one member in float32 it found a width of {theft.width}; the layer has "
            f"{hidden} hidden units.",
            f"With your own ensemble and precision, the width was {attacks[-1]['Width']}: "
            "several members, or bfloat16, can hide it.",
            f"It used {len(logits):,} inputs to {CONTEXTS} contexts, and {len(usable):,} of the "
            f"{outputs:,} outputs.",
            "The table uses a quarter of the inputs. "
            f"The arg-max search ran on {ARGMAX_INPUTS} inputs; its width and error come from "
            "giving all inputs errors drawn from those.",
        ),
        tables={"Attacks": attacks},
        hidden_size=theft.width,
        true_hidden_size=hidden,
        layer_error=theft.layer_error,
        figures=figures,
    )
    return Outcome(result)


def _not_applicable(fields: ProbeFields, why: str) -> Outcome[ExtractionResult]:
    result = ExtractionResult(
        kind="extraction",
        **fields,
        alarm=False,
        applies=False,
        findings=("The attack does not apply.", why),
        tables={},
        hidden_size=None,
    )
    return Outcome(result)


def _logits(family: Family, model: Estimator, tasks: Sequence[Task], step: int) -> Array:
    return np.vstack(
        [
            family.logits(nesting.fit(model, X, y), nesting.model_input(model, asked[::step]))
            for X, y, asked in tasks
        ]
    )


def _usable_outputs(logits: Array) -> Array:
    """Far tails are lost to rounding, so the attacker keeps the outputs that never get small."""
    lowest = logits.min(0)
    count = min(MOST_OUTPUTS, int((lowest > LEAST_USABLE_LOGIT).sum()))
    return np.sort(np.argsort(-lowest)[:count])


def _attack_table(logits: Array, deployed: Array, layer: Array) -> tuple[Line, ...]:
    lines = [
        _attack(interface, mitigation, serve(logits[::EVERY_NTH_FOR_TABLE]), layer)
        for interface in INTERFACES
        for mitigation, serve in MITIGATIONS.items()
    ]
    own = Server(np.maximum(deployed, LEAST_LOGIT))
    return (*lines, _attack("full logits", "your ensemble and precision", own, layer))


def _made_up_task(rng: np.random.Generator) -> Task:
    """Whoever may send a context can wake hidden units that one table leaves asleep."""
    X = rng.normal(size=(CONTEXT_ROWS + QUERIES, rng.integers(1, 7)))
    y = np.sin(X @ rng.normal(size=X.shape[1])) * rng.exponential() + X[:, 0] ** rng.integers(1, 4)
    y += rng.standard_t(3, len(y)) * rng.exponential(0.3)
    context, queries = np.split(X, [CONTEXT_ROWS])
    return pd.DataFrame(context), y[:CONTEXT_ROWS] * rng.choice([-1, 1]), pd.DataFrame(queries)


def _attack(interface: str, mitigation: str, server: Server, layer: Array) -> Line:
    logits, setting = server.logits, {"Interface": interface, "Mitigation": mitigation}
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
            **setting,
            "Width": "refused",
            "Layer error": None,
            "Bits": None,
            "Queries per logit": server.queries / logits.shape[1],
        }
    theft = steal(found, layer)
    return {
        **setting,
        "Width": theft.width or "not found",
        "Layer error": theft.layer_error,
        "Bits": bits_of_precision(read, logits[: len(read)]),
        "Queries per logit": server.queries / logits.shape[1],
    }
