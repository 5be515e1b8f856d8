"""Whether capture can be trusted on the user's own weights, settings and device.

Everything runs on a made-up table, so the findings hold none of the user's data.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.base import clone, is_regressor

from tabaudit.arrays import Array
from tabaudit.errors import AuditError, without_quoting_data
from tabaudit.estimators import Estimator
from tabaudit.models import nesting
from tabaudit.models.capture import Observation, Request, attention_by_layer, observe
from tabaudit.models.family import Family
from tabaudit.models.registry import MINI, family_of

TOLERANCE = 1e-3
"""A relative error. Rounding in float32 stays far below it, and a wrong row or scale far above."""
NOISE_ALLOWANCE = 3
"""Two runs that each have a model's own rounding error lie further apart than either from truth."""
ERROR_GROWTH = 100
"""How much a deep network may enlarge the error of one matrix product."""
RUNS = "model runs"
CAPTURE_RUNS = "capture runs"
REFERENCE_RUNS = "reference runs"
COLUMNS = 4


@dataclass(frozen=True)
class Check:
    name: str
    held: bool
    sentence: str


class Size(NamedTuple):
    context_rows: int
    queries: int
    members: int


QUICK = Size(context_rows=32, queries=12, members=2)
"""Two members, since an ensemble takes other paths than a single one."""
THOROUGH = Size(context_rows=128, queries=48, members=4)
"""As large as a full-size model can run well within a minute on a CPU."""

SUBJECTS = {
    "attention weights": "Captured attention weights differ from the slow reference",
    "attention scores": "AMIA and entropy differ from the slow reference",
    "predictions": "Predictions under capture differ from the model's own",
}
Figures = dict[str, list[Array]]
"""The arrays of one run, by the name of the check that compares them."""

_found_sound: set[str] = set()


def examine(estimator: Estimator, quick: bool) -> tuple[Check, ...]:
    """Hold capture against a slow reference, and against the model's own predictions.

    Args:
        estimator: An in-context model, fitted or not, also inside a pipeline or a defense. Only
            copies of it are fitted.
        quick: Use a smaller table and fewer ensemble members.

    Returns:
        What was checked. Nothing, for a model whose attention tabaudit does not read.

    Example:
        >>> from tabaudit import load_model
        >>> {check.name: check.held for check in examine(load_model("mini"), quick=True)}
        {'attention weights': True, 'attention scores': True, 'predictions': True}
    """
    model = nesting.core(estimator)
    family = family_of(model)
    if family is None:
        return ()
    size = QUICK if quick else THOROUGH
    try:
        return _examine(family, family.with_own_weights(model), size)
    except _Stopped as stop:
        return (stop.check,)


def require_sound(estimator: Estimator) -> None:
    """Raise an AuditError if the quick examination finds that capture is wrong for this model.

    It runs once in a process for each choice of weights, settings and device. `mini` is exempt,
    because the project's own tests cover it.
    """
    model = nesting.core(estimator)
    family = family_of(model)
    if family is None:
        return
    facts = family.facts(model)
    identity = repr((type(model), facts.weights_sha256, model.get_params()))
    if facts.weights in MINI.values() or identity in _found_sound:
        return
    # A model that is made for the user's table alone may refuse ours. That is no mismatch.
    faults = [c.sentence for c in examine(model, quick=True) if not c.held and c.name != RUNS]
    if faults:
        raise AuditError(
            f"An audit of this model can't be trusted on this device. {' '.join(faults)} "
            "Try --device cpu, and put the output of `tabaudit doctor` into a bug report."
        )
    _found_sound.add(identity)


class _Stopped(Exception):
    """A run failed, so there is nothing to compare."""

    def __init__(self, check: Check) -> None:
        self.check = check


@dataclass(frozen=True)
class _Run:
    expected: Figures
    captured: Figures
    unsteadiness: float
    """How far two predictions without capture lie apart."""
    least_error: float
    """What this device's own arithmetic lets us demand."""
    is_half_precision: bool


def _examine(family: Family, model: Estimator, size: Size) -> tuple[Check, ...]:
    with _step(RUNS, "The model can't be set up for a made-up table"):
        trial = family.adapt(family.for_trial(model, size.context_rows, size.members))
    as_set = _run(family, trial, size)
    exact = as_set
    if as_set.is_half_precision:
        # Half precision hides a small fault in its noise, so the strict check is made without it.
        exact = _run(family, family.in_full_precision(trial), size)
    return tuple(_check(name, as_set, exact) for name in exact.expected)


def _check(name: str, as_set: _Run, exact: _Run) -> Check:
    error = _distance(exact.captured[name], exact.expected[name])
    limit = exact.least_error
    if name == "predictions":
        limit += NOISE_ALLOWANCE * exact.unsteadiness
    held = error <= limit
    figures = f"by {error:.1e} of their size (limit {limit:.1e})"
    if as_set is not exact:
        error = _distance(as_set.captured[name], as_set.expected[name])
        limit += NOISE_ALLOWANCE * _distance(as_set.expected[name], exact.expected[name])
        held = held and error <= limit
        figures += f" in full precision, and by {error:.1e} (limit {limit:.1e}) in half precision"
    return Check(name, held, f"{SUBJECTS[name]} {figures}.")


def _distance(found: list[Array], expected: list[Array]) -> float:
    """The largest relative error among the arrays. Infinite if they don't pair up."""
    if [array.shape for array in found] != [array.shape for array in expected]:
        return math.inf
    errors = [
        np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
        for ours, theirs in zip(found, expected, strict=True)
    ]
    return float(np.nan_to_num(np.max(errors), nan=math.inf, posinf=math.inf))


def _run(family: Family, trial: Estimator, size: Size) -> _Run:
    # On demand, because it loads torch.
    from tabaudit.models import reference

    X, y, queries = _made_up_table(size, is_regressor(trial))
    with _step(RUNS, "The model failed on a made-up table"):
        with family.fitting():
            fitted = clone(trial)
            fitted.fit(X, y)
        plain = reference.outputs_of(fitted, queries)
    with _step(CAPTURE_RUNS, "Capture failed on a made-up table"):
        seen = observe(fitted, queries, Request(watched=size.queries))
        outputs = seen.predictions if is_regressor(trial) else seen.probabilities
        captured = {
            "attention weights": list(
                attention_by_layer(fitted, queries, size.context_rows).values()
            ),
            "attention scores": [seen.amia, _mean_entropy(seen)],
            "predictions": [np.asarray(outputs)],
        }
    if not reference.knows(fitted):
        unsteadiness = _distance([reference.outputs_of(fitted, queries)], [plain])
        return _Run({"predictions": [plain]}, captured, unsteadiness, TOLERANCE, False)
    with _step(REFERENCE_RUNS, "The slow reference failed on a made-up table"):
        slow = reference.slow_capture(fitted, queries, size.context_rows)
    expected = {
        "attention weights": slow.maps,
        "attention scores": [slow.amia, slow.entropy],
        "predictions": [plain],
    }
    return _Run(
        expected,
        captured,
        unsteadiness=_distance([slow.outputs], [plain]),
        least_error=max(TOLERANCE, ERROR_GROWTH * reference.product_error(slow.device)),
        is_half_precision=slow.is_half_precision,
    )


def _mean_entropy(seen: Observation) -> Array:
    """Over all heads of all layers."""
    assert seen.attention is not None
    layers = seen.attention.summary.by_layer().values()
    entropies = [layer.entropy_M.numpy() for layer in layers]
    return np.asarray(np.average(entropies, 0, weights=[len(layer.peaks_HM) for layer in layers]))


@contextmanager
def _step(name: str, what_failed: str) -> Iterator[None]:
    try:
        with without_quoting_data(what_failed):
            yield
    except AuditError as error:
        raise _Stopped(Check(name, False, str(error))) from error


def _made_up_table(size: Size, regression: bool) -> tuple[Array, Array, Array]:
    """A context, its targets, and queries of which half are in it."""
    rng = np.random.default_rng(0)
    rows = size.context_rows + size.queries // 2
    X = rng.normal(size=(rows, COLUMNS)).astype(np.float32)
    signal = X[:, 0] + X[:, 1] + rng.normal(size=rows)
    # Some models take two classes only, and some settings no negative target.
    y = np.abs(signal) if regression else (signal > 0).astype(int)
    return X[: size.context_rows], y[: size.context_rows], X[-size.queries :]
