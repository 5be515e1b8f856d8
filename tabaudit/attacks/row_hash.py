"""TabPFN appends a hash of each row, so a member's exact query differs from one moved a little."""

import numpy as np
import pandas as pd

from tabaudit.arrays import Array
from tabaudit.attacks.evidence import Attack

NUDGE = 1e-5


def nudged(X: pd.DataFrame) -> pd.DataFrame | None:
    """X with its most varied number moved; None if it has no numbers."""
    numbers = X.select_dtypes("number")
    if numbers.empty:
        return None
    name = numbers.head(2000).nunique().idxmax()
    values, moved = numbers[name].astype(float), X.copy()
    moved[name] = values + NUDGE * np.maximum(values.abs(), 1)
    return moved


def shift_signals(exact: Array, moved: Array) -> dict[str, Array]:
    return {"hash_shift": exact - moved, "hash_distance": np.abs(exact - moved)}


ATTACKS = [
    Attack(
        "row_hash",
        "probabilities",
        lambda evidence: evidence.signal(
            "hash_shift", "the model takes no number that can be moved"
        ),
        "Confidence against that of the same query moved by 1e-5",
    )
]
