"""The call that builds an estimator, with its pipeline and defenses, and without any data."""

import inspect
from numbers import Real

import sklearn
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from tabaudit.estimators import Estimator
from tabaudit.models import nesting
from tabaudit.models.registry import family_of

WITHHELD = "..."


def spelled(estimator: Estimator) -> str:
    if family_of(estimator):
        with sklearn.config_context(print_changed_only=True):
            return " ".join(BaseEstimator.__repr__(estimator, N_CHAR_MAX=5000).split())
    if isinstance(estimator, Pipeline) and type(estimator) is Pipeline:
        steps = [_value(step, estimator) for _, step in estimator.steps]
        return f"make_pipeline({', '.join(steps)})"
    if type(estimator) is ColumnTransformer:
        return _column_transformer(estimator)
    parameters, values = inspect.signature(type(estimator)).parameters, estimator.get_params(False)
    arguments = []
    # Some take further settings as keywords.
    for name in (name for name in dict.fromkeys([*parameters, *values]) if name in values):
        value, default = values[name], getattr(parameters.get(name), "default", ...)
        if value is default or (isinstance(value, str | Real) and repr(value) == repr(default)):
            continue
        # Whoever knows a defense's seed can replay it.
        secret = name == "random_state" and nesting.is_defense(estimator)
        shown = WITHHELD if secret else _value(value, estimator)
        # As people write it, a wrapped estimator comes first and needs no name.
        arguments.append(
            shown if name == "estimator" == next(iter(parameters)) else f"{name}={shown}"
        )
    return f"{type(estimator).__name__}({', '.join(arguments)})"


def _column_transformer(transformer: ColumnTransformer) -> str:
    """The names of columns are no cells."""
    parts = [
        f"({_value(step, transformer)}, {WITHHELD if callable(columns) else repr(columns)})"
        for _, step, columns in transformer.transformers
    ]
    if transformer.remainder != "drop":
        parts.append(f"remainder={_value(transformer.remainder, transformer)}")
    return f"make_column_transformer({', '.join(parts)})"


def _value(value: object, owner: Estimator, in_collection: bool = False) -> str:
    """Text and collections may hold cells, such as a list of categories."""
    if isinstance(value, type) or inspect.isfunction(value):
        return value.__name__
    if hasattr(value, "get_params"):
        return spelled(value)  # type: ignore[arg-type]
    if isinstance(value, tuple) and not in_collection and all(type(v) is int for v in value):
        return repr(value)  # Such as the sizes of layers.
    if isinstance(value, list | tuple):
        items = [_value(item, owner, in_collection=True) for item in value]
        return WITHHELD if set(items) <= {WITHHELD} else f"[{', '.join(items)}]"
    if in_collection:
        return WITHHELD
    if isinstance(value, Real | None):
        return str(value)
    # The choices of a setting stand in its class's documentation, and a cell does not.
    documented = inspect.getdoc(type(owner)) or ""
    if isinstance(value, str) and (f"'{value}'" in documented or f'"{value}"' in documented):
        return repr(value)
    return WITHHELD
