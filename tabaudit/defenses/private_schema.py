"""What the user declares public about the columns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Self

import pandas as pd
from pydantic import JsonValue

from tabaudit.arrays import ColumnName
from tabaudit.data.encoding import Dtype, as_numbers, is_date, is_quantity, is_time
from tabaudit.defenses.base import require
from tabaudit.errors import AuditError

TARGET = "__target__"
Schema = Mapping[ColumnName, Mapping[str, JsonValue]]


@dataclass(frozen=True)
class Stated:
    """One column's entry in the schema. At most one of the two fields is set."""

    bounds: tuple[float, float] | None = None
    categories: list[JsonValue] | None = None

    @classmethod
    def read(cls, schema: Schema, name: ColumnName, dtype: Dtype) -> Self:
        if name not in schema:
            return cls()
        entry = schema[name]
        require(
            isinstance(entry, Mapping) and ("categories" in entry or {"min", "max"} <= set(entry)),
            f"The schema's entry for {name!r} needs min and max, or categories.",
        )
        if "categories" not in entry:
            return cls(bounds=_bounds(entry, name, dtype))
        categories = pd.Series(entry["categories"], dtype=object).dropna()
        require(
            len(categories) > 0 and all(map(pd.api.types.is_scalar, categories)),
            f"The schema's categories for {name!r} must be a list of texts or numbers.",
        )
        require(not is_time(dtype), f"{name!r} holds times. Give its min and max in the schema.")
        require(
            not is_quantity(dtype) or all(isinstance(value, Real) for value in categories),
            f"{name!r} holds numbers, so its categories in the schema must be numbers too.",
        )
        return cls(categories=categories.tolist())


def _bounds(entry: Mapping[str, JsonValue], name: ColumnName, dtype: Dtype) -> tuple[float, float]:
    ends = pd.Series([entry["min"], entry["max"]])
    problem = f"The schema's min and max for {name!r} must be numbers or dates, the lower first."
    try:
        if is_date(dtype):
            ends = pd.to_datetime(ends, utc=True, format="mixed")
        low, high = as_numbers(ends)
    except (TypeError, ValueError):
        raise AuditError(problem) from None
    require(math.isfinite(low) and low <= high, problem)
    return float(low), float(high)
