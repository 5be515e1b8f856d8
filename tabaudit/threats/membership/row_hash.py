"""TabPFN appends a hash of each row, so a member's exact query differs from one moved a little."""

from collections.abc import Mapping
from operator import itemgetter

import numpy as np
import pandas as pd

from tabaudit.arrays import Rows
from tabaudit.game.asking import Respondent
from tabaudit.game.signals import NotApplicable, Scene, Sensor, Signal, Signals
from tabaudit.threats.membership.attack import Attack
from tabaudit.threats.membership.loss import confidence

HASH_SHIFT = Signal("hash_shift", "probabilities")
# Large enough to survive float32, and too small to mean anything.
NUDGE = 1e-5
ROWS_TO_JUDGE_A_COLUMN = 2000


def nudged(X: pd.DataFrame) -> pd.DataFrame | None:
    """X with its most varied number moved; None if it has no numbers."""
    numbers = X.select_dtypes("number", exclude="timedelta")
    if numbers.empty:
        return None
    name = numbers.head(ROWS_TO_JUDGE_A_COLUMN).nunique().idxmax()
    values, moved = numbers[name].astype(float), X.copy()
    moved[name] = values + NUDGE * np.maximum(values.abs(), 1)
    return moved


class Nudge(Sensor):
    access = "probabilities"

    def vary(self, queries: Rows, model: Respondent) -> Mapping[str, pd.DataFrame]:
        moved = nudged(queries.X)
        return {} if moved is None else {"nudged": moved}

    def variation_count(self) -> int:
        return 1

    def read(self, scene: Scene) -> Signals:
        if "nudged" not in scene.varied:
            raise NotApplicable("the table has no number that can be moved")
        exact, moved = (
            confidence(seen, scene.queries.y, scene.classes)
            for seen in (scene.seen, scene.varied["nudged"])
        )
        return {HASH_SHIFT: exact - moved, Signal("hash_distance", self.access): abs(exact - moved)}


ATTACKS = [
    Attack(
        "row_hash",
        "probabilities",
        itemgetter(HASH_SHIFT),
        "Confidence against that of the same query moved by 1e-5",
        (Nudge,),
    )
]
