"""Estimators that send their rows to a service."""

import inspect
from collections.abc import Iterator
from types import FunctionType, ModuleType

from tabaudit.estimators import Estimator
from tabaudit.models.contents import held_estimators

CLIENT_PACKAGES = frozenset({"tabpfn_client"})


def hosted_service(estimator: Estimator) -> str | None:
    """The client package that the estimator holds, derives from, or calls in a method."""
    for part in (estimator, *(held for _, held in held_estimators(estimator))):
        for kind in type(part).__mro__:
            used = CLIENT_PACKAGES.intersection(_packages_behind(kind))
            if used:
                return min(used)
    return None


def _packages_behind(kind: type) -> Iterator[str]:
    yield _package_of(kind)
    for method in vars(kind).values():
        if isinstance(method, FunctionType):
            # The names that a method uses are its imports, globals and attributes.
            for name in inspect.unwrap(method).__code__.co_names:
                yield name.partition(".")[0]
                yield _package_of(method.__globals__.get(name))


def _package_of(value: object) -> str:
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0]
    return value.__module__.partition(".")[0] if isinstance(value, type) else ""
