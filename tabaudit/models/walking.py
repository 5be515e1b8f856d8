"""A walk through everything that an object holds."""

import functools
import gc
import logging
import sys
import types
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from numbers import Number

import numpy as np
import pandas as pd
from scipy import sparse

from tabaudit.models.registry import family_of

# About ten seconds of walking. A forest of 1,000 trees takes a fiftieth of it.
MOST_OBJECTS = 1_000_000
# Deeper than any real model; a linked list would otherwise give ever longer paths.
MOST_DEPTH = 200
# An object with more attributes than this uses them as a dictionary, so their names may be cells.
MOST_ATTRIBUTES = 150
# Shorter text or bytes are one cell; longer ones may be a serialized table.
SHORTEST_DOCUMENT = 200
SCALARS = (str, bytes, Number, np.generic, date, timedelta, type(None), type(pd.NA))
COLLECTIONS = (list, tuple, set, frozenset, deque)
# These lead to the whole program, and are not handed over with an object.
SHARED = (types.ModuleType, types.CodeType, types.FrameType, logging.Logger, np.dtype, type)
# Their state is a long array of noise, which would look like hashes.
RANDOM_GENERATORS = ("Generator", "RandomState", "Random")
TABLE_LIBRARIES = ("polars", "pyarrow")


@dataclass(frozen=True)
class Place:
    """An object, and where it was found."""

    value: object
    path: str
    """Names of classes and attributes only: a key may be somebody's value."""
    owner: str = ""
    """The path of what holds it."""
    depth: int = 0
    in_defense: bool = False
    """Whether it lies below a defense that changes rows."""
    in_model: bool = False
    """Whether it lies below an in-context model."""


class Walk:
    """Breadth first, and once. Afterwards `cut_short` has the paths that were not opened fully."""

    def __init__(self, root: object) -> None:
        self.root = root
        self.cut_short: list[str] = []
        self._queue: deque[Place] = deque()
        # Holding on to the objects keeps their ids from being used again.
        self._seen = {(id(root), False): root, (id(root), True): root}

    def __iter__(self) -> Iterator[tuple[Place, list[object]]]:
        """Each object, with the plain values (numbers, text, dates) that it holds directly."""
        self._queue.append(Place(self.root, type(self.root).__name__))
        while self._queue:
            place = self._queue.popleft()
            try:
                scalars = self._open(place)
            except Exception:  # Any object can be here, and its message could quote a cell.
                scalars = []
                self.cut_short.append(place.path)
            yield place, scalars

    def _open(self, place: Place) -> list[object]:
        """Queues the objects that this one holds, and returns its plain values."""
        value = place.value
        if _is_document(value):
            return [value]
        in_defense = place.in_defense or _changes_rows(value)
        in_model = place.in_model or (is_estimator(value) and family_of(value) is not None)
        scalars: list[object] = []
        for step, part in _parts(value, in_model):
            if isinstance(part, SCALARS) and not _is_document(part):
                scalars.append(part)
            elif isinstance(part, SHARED) or (id(part), in_defense) in self._seen:
                continue
            elif len(self._seen) >= MOST_OBJECTS or place.depth >= MOST_DEPTH:
                self.cut_short.append(place.path)
                break
            else:
                self._seen[id(part), in_defense] = part
                path = place.path + step
                if hasattr(type(part), "fit"):
                    path = f"{path.rstrip('[]')} > {type(part).__name__}"
                self._queue.append(
                    Place(part, path, place.path, place.depth + 1, in_defense, in_model)
                )
        return scalars


def is_estimator(value: object) -> bool:
    """Whether it can be fitted, and predicts."""
    if not hasattr(type(value), "fit"):
        return False
    return hasattr(value, "predict") or hasattr(value, "predict_proba")


def is_table(value: object) -> bool:
    """Whether it is an array or a table of any library."""
    if isinstance(value, np.ndarray | pd.DataFrame | pd.Series | pd.Index):
        return True
    if isinstance(value, pd.api.extensions.ExtensionArray) or sparse.issparse(value):
        return True
    if library_of(value) in TABLE_LIBRARIES:
        return hasattr(type(value), "to_pandas")
    return is_tensor(value)


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def library_of(value: object) -> str:
    return str(getattr(type(value), "__module__", "")).partition(".")[0]


def _is_document(value: object) -> bool:
    return isinstance(value, str | bytes) and len(value) >= SHORTEST_DOCUMENT


def _changes_rows(value: object) -> bool:
    if not is_estimator(value):
        return False
    return getattr(value, "changes_rows", False) is True and hasattr(value, "context_")


def _parts(value: object, in_model: bool) -> Iterator[tuple[str, object]]:
    """What the object holds directly, each with its step in a path."""
    if is_table(value):
        yield from _parts_of_table(value)
    elif isinstance(value, types.FunctionType):
        yield from _parts_of_function(value)
    elif isinstance(value, types.MethodType | types.BuiltinMethodType):
        yield ".__self__", value.__self__
        yield ".__func__", getattr(value, "__func__", None)
    elif isinstance(value, functools.partial):
        yield from [(".func", value.func), (".args", value.args), (".keywords", value.keywords)]
    elif isinstance(value, bytearray | memoryview):
        yield "", bytes(value)
    elif isinstance(value, dict | types.MappingProxyType):
        if value:
            yield ".keys()", list(value)
        yield from (("[]", part) for part in value.values())
        yield from _attributes(value, in_model)
    elif isinstance(value, COLLECTIONS):
        yield from (("[]", part) for part in value)
        yield from _attributes(value, in_model)
    else:
        yield from _attributes(value, in_model)
        yield from _native_state(value)


def _parts_of_table(table: object) -> Iterator[tuple[str, object]]:
    if isinstance(table, pd.DataFrame | pd.Series):
        if not isinstance(table.index, pd.RangeIndex):
            yield ".index", table.index
        if isinstance(table, pd.DataFrame):
            yield ".columns", table.columns
        # A category lives on in the type after its rows are gone.
        for dtype in pd.DataFrame(table).dtypes:
            if isinstance(dtype, pd.CategoricalDtype):
                yield ".categories", dtype.categories
        table = pd.DataFrame(table).select_dtypes(include=object, exclude="string").to_numpy()
    elif isinstance(table, np.ndarray) and getattr(table.base, "nbytes", 0) > table.nbytes:
        # A slice keeps the whole array alive.
        yield ".base", table.base
    if isinstance(table, np.ndarray) and table.dtype == object:
        yield from (("[]", part) for part in table.flat if not isinstance(part, SCALARS))


def _parts_of_function(function: types.FunctionType) -> Iterator[tuple[str, object]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is empty.
            yield f".{name}", cell.cell_contents
    yield ".__defaults__", function.__defaults__
    yield ".__kwdefaults__", function.__kwdefaults__
    yield ".__dict__", vars(function) or None


def _attributes(value: object, in_model: bool) -> Iterator[tuple[str, object]]:
    if type(value) in (dict, *COLLECTIONS):
        return
    attributes: Mapping[str, object] = {}
    with suppress(AttributeError):
        attributes = object.__getattribute__(value, "__dict__")
    named = len(attributes) <= MOST_ATTRIBUTES and not isinstance(value, types.SimpleNamespace)
    for name, part in list(attributes.items()):
        if in_model and name == "_parameters":  # Where torch keeps the pretrained weights.
            continue
        yield f".{name}" if named and str(name).isidentifier() else "[]", part
    for name, slot in _slots(type(value)):
        with suppress(AttributeError):  # The slot is empty.
            yield f".{name}", slot.__get__(value)
    if hasattr(type(value), "fit") and not in_model:
        yield from _class_state(type(value))


def _class_state(kind: type) -> Iterator[tuple[str, object]]:
    """Caches and models that an estimator reaches through its class."""
    for base in kind.__mro__:
        if base.__module__.partition(".")[0] in ("builtins", "sklearn"):
            continue
        for name, part in vars(base).items():
            is_cache = isinstance(part, (dict, functools._lru_cache_wrapper, *COLLECTIONS))
            if not name.startswith("__") and (is_cache or is_table(part) or is_estimator(part)):
                yield f".{name}", part


def _slots(kind: type) -> list[tuple[str, types.MemberDescriptorType]]:
    return [
        (name, member)
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType)
    ]


def _native_state(value: object) -> Iterator[tuple[str, object]]:
    """What compiled code holds: as it would be pickled, or as the garbage collector sees it."""
    kind = type(value)
    if kind.__name__ in RANDOM_GENERATORS and library_of(value) in ("numpy", "random", "torch"):
        return
    if library_of(value) == "faiss" and hasattr(kind, "reconstruct_n"):
        yield ".state", value.__getstate__()
    elif isinstance(value, functools._lru_cache_wrapper | types.GeneratorType):
        yield from ((".state", part) for part in gc.get_referents(value))
    elif any(map(_is_compiled, [kind.__reduce__, kind.__reduce_ex__, kind.__getstate__])):
        # Locks and open files refuse, each in its own way. They can't be handed over either.
        with suppress(Exception):
            yield ".state", value.__reduce_ex__(2)[1:]


def _is_compiled(method: object) -> bool:
    inherited = (object.__reduce__, object.__reduce_ex__, object.__getstate__)
    return method not in inherited and not isinstance(method, types.FunctionType)
