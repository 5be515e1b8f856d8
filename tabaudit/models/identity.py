"""What exactly was audited: version, weights, settings, and the call that deploys it."""

import hashlib
import inspect
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudpickle
import joblib
import sklearn
from sklearn.base import clone

from tabaudit.arrays import Json
from tabaudit.errors import AuditError
from tabaudit.models.family import Facts
from tabaudit.models.nesting import core, is_defense, layers
from tabaudit.models.registry import MINI, RELEASES, family_of

SETTINGS = (
    "n_estimators", "inference_precision", "fit_mode", "kv_cache_precision", "kv_cache", "use_amp",
    "memory_saving_mode", "context_size", "device", "random_state",
)  # fmt: skip


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def facts(estimator: Any) -> Facts:
    inner = core(estimator)
    if family := family_of(inner):
        return family.facts(inner)
    return Facts(f"{type(inner).__module__}.{type(inner).__name__}", None)


def describe(estimator: Any) -> Json:
    inner, known = core(estimator), facts(estimator)
    return {
        "name": _name(inner, known.weights),
        "version": known.version,
        "weights_sha256": file_hash(known.weights) if known.weights else None,
        "constructor": _constructor(inner),
        "wrapped_in": [type(layer).__name__ for layer in layers(estimator)][:-1],
        "settings": {k: str(v) for k, v in inner.get_params().items() if k in SETTINGS},
    }


def defense_of(estimator: Any) -> Json | None:
    for layer in filter(is_defense, layers(estimator)):
        shown = {k: v is not None if k == "schema" else v for k, v in layer.settings().items()}
        return {"name": layer.name} | shown
    return None


def fingerprint(estimator: Any) -> str:
    """Changes with any setting, and with the source of the user's own estimator classes."""
    sources = []
    for part in (estimator, *estimator.get_params().values()):
        with suppress(TypeError, OSError):
            sources.append(file_hash(Path(inspect.getfile(part if callable(part) else type(part)))))
    return str(joblib.hash((sources, cloudpickle.dumps(clone(estimator)))))


def require_capacity(estimator: Any, rows: int, columns: int, classes: int) -> None:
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


def _name(estimator: Any, weights: Path | None) -> str:
    if weights is None:
        return type(estimator).__name__
    if weights in MINI.values():
        return "mini"
    files = {n: (r.classification[1], r.regression[1]) for n, (_, r) in RELEASES.items()}
    return next((name for name in files if weights.name in files[name]), weights.name)


def _constructor(estimator: Any) -> str:
    # Another estimator's parameters may hold data, such as lists of categories.
    if family_of(estimator) is None:
        return f"{type(estimator).__name__}(...)"
    with sklearn.config_context(print_changed_only=True):
        return " ".join(estimator.__repr__(N_CHAR_MAX=5000).split())
