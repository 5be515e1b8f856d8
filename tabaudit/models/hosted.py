"""Estimators that send their rows to a service."""

import inspect
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, ModuleType

from tabaudit.estimators import Estimator
from tabaudit.models.contents import held_estimators

CLIENT_PACKAGES = frozenset({"tabpfn_client"})
# Their code leads everywhere, and never to a client.
LOCAL_PACKAGES = frozenset(
    {"builtins", "lightgbm", "numpy", "pandas", "scipy", "sklearn", "tabaudit", "torch"}
    | {"tabdpt", "tabicl", "tabpfn"}
)
MOST_STEPS = 4


def hosted_service(estimator: Estimator) -> str | None:
    """The client package that the estimator holds, derives from, or calls through its own code."""
    parts = [estimator, *(held for _, held in held_estimators(estimator))]
    reached: list[object] = [type(part) for part in parts]
    reached += [value for part in parts for value in getattr(part, "__dict__", {}).values()]
    seen: dict[int, object] = {}
    for _ in range(MOST_STEPS + 1):
        new = {id(value): value for value in reached if id(value) not in seen}
        used = CLIENT_PACKAGES.intersection(map(_package_of, new.values()))
        if used:
            return min(used)
        seen |= new
        reached = [further for value in new.values() for further in _used_by(value)]
    return None


def _used_by(value: object) -> Iterator[object]:
    if isinstance(value, partial):
        yield from (value.func, *value.args, *value.keywords.values())
    elif _package_of(value) in LOCAL_PACKAGES:
        return
    elif isinstance(value, type):
        yield from value.__mro__
        for member in vars(value).values():
            yield from _used_by(getattr(member, "__func__", member))
    elif isinstance(value, FunctionType):
        function = inspect.unwrap(value)
        # The names that code uses are its imports, globals and attributes.
        names = list(_names_in(function.__code__))
        named = [function.__globals__.get(name) for name in names]
        modules = [vars(module) for module in named if isinstance(module, ModuleType)]
        yield from (ModuleType(name) for name in names if name.split(".")[0] in CLIENT_PACKAGES)
        yield from (*named, *(module.get(name) for module in modules for name in names))
        yield from inspect.getclosurevars(function).nonlocals.values()


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _package_of(value: object) -> str:
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0]
    owner = value if isinstance(value, type | FunctionType) else type(value)
    return str(owner.__module__).partition(".")[0]
