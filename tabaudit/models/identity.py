"""What exactly was audited: version, weights, settings, and the call that deploys it."""

import inspect
from contextlib import suppress
from pathlib import Path

import cloudpickle
import joblib
from sklearn.base import clone

from tabaudit.errors import AuditError
from tabaudit.estimators import Estimator
from tabaudit.models.family import Facts
from tabaudit.models.hashing import file_sha256
from tabaudit.models.nesting import core, layers
from tabaudit.models.registry import family_of, name_of
from tabaudit.models.spelling import spelled
from tabaudit.results.envelope import ModelInfo

SETTINGS = (
    "n_estimators", "inference_precision", "fit_mode", "kv_cache_precision", "kv_cache", "use_amp",
    "memory_saving_mode", "context_size", "device", "random_state",
)  # fmt: skip


def facts(estimator: Estimator) -> Facts:
    inner = core(estimator)
    if family := family_of(inner):
        return family.facts(inner)
    return Facts(f"{type(inner).__module__}.{type(inner).__name__}", None)


def describe(estimator: Estimator) -> ModelInfo:
    inner, known = core(estimator), facts(estimator)
    return ModelInfo(
        name=name_of(known.weights) if known.weights else type(inner).__name__,
        version=known.version,
        weights_sha256=known.weights_sha256,
        constructor=spelled(estimator),
        wrapped_in=tuple(type(layer).__name__ for layer in layers(estimator))[:-1],
        settings={k: str(v) for k, v in inner.get_params().items() if k in SETTINGS},
    )


def fingerprint(estimator: Estimator) -> str:
    """Changes with any setting, and with the source of the user's own estimator classes."""
    sources = []
    for part in (estimator, *estimator.get_params().values()):
        with suppress(TypeError, OSError):
            sources.append(
                file_sha256(Path(inspect.getfile(part if callable(part) else type(part))))
            )
    # Each is pickled alone: one pickle of all would differ with which equal values are one object.
    settings = {
        name: cloudpickle.dumps(type(value) if hasattr(value, "get_params") else value)
        for name, value in clone(estimator).get_params().items()
    }
    return str(joblib.hash((sources, type(estimator).__qualname__, settings)))


def require_capacity(estimator: Estimator, rows: int, columns: int, classes: int) -> None:
    capacity = facts(estimator).capacity
    demands = (
        (rows, capacity.rows, "context rows", "lower --context-size or give fewer rows"),
        (columns, capacity.columns, "columns", "leave some out with --drop"),
        (
            classes,
            capacity.classes,
            "classes",
            "merge or remove rare classes, or use --model tabicl",
        ),
    )
    problems = [
        f"This model takes at most {limit:,} {what}, and there are {count:,}: {mend}."
        for count, limit, what, mend in demands
        if count > limit
    ]
    if problems:
        raise AuditError(" ".join(problems))
