"""What a threat beyond membership gets to work with."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from tabaudit.access import Access
from tabaudit.arrays import Array, ColumnName, Rows
from tabaudit.estimators import Estimator


@dataclass(frozen=True)
class Trial:
    """One fitted model, and people to attack. The attacker is not told who is in the context.

    The same people are attacked again on a second model, with members and others swapped.
    """

    fitted: Estimator
    """Ask it through `models.capture.observe`, and for no more than `access` shows."""
    access: Access
    classes: Array | None
    """None for a regressor."""
    targets: Rows
    """One row for each person under attack. About half of them are in the context."""
    public: Rows
    """Rows from the same population that are neither in the context nor among the targets."""
    held: Rows | None
    """The rows that whoever holds the fitted object can read, if it holds any: the real context,
    or what a defense made of it. It may lack some columns. Only `context` access shows them."""
    sensitive: tuple[ColumnName, ...]
    """The columns to infer. They may include the target."""
    target_name: str
    top_k: int
    """How many of the most attended rows `neighbors` access shows."""
    seed: int
    as_held: Callable[[pd.DataFrame], pd.DataFrame] | None = None
    """Turns rows into the columns of `held`, where a pipeline changes them before a defense."""
