"""Queries that are moved part of the way towards other rows.

They show an attacker with little access what more access would show directly.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from tabaudit.arrays import Array, Rows
from tabaudit.data.encoding import is_quantity, is_time
from tabaudit.data.geometry import MOST_LEVELS
from tabaudit.data.sameness import row_hashes
from tabaudit.game.asking import Respondent
from tabaudit.game.signals import Briefing, NotApplicable, Scene, Sensor, Signals
from tabaudit.models.observation import Observation

NAME = "moved"
# The shares of the way, nearest first. A label changes only after a long move, and the most
# attended row after a short one.
FOR_LABELS = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6)
FOR_NEIGHBORS = (0.03, 0.05, 0.07, 0.1, 0.13, 0.16, 0.2, 0.25)
BESIDE_PROBABILITIES = (0.1, 0.4)


class Moves(Sensor):
    """It sends the queries. `Boundary` and `Steadiness` read the answers."""

    access = "labels"

    def __init__(self, briefing: Briefing) -> None:
        super().__init__(briefing)
        self.shares = _shares(briefing)
        # Between two codes or counts there may be no value that the model knows.
        self.continuous = {
            name
            for name, column in briefing.population.X.items()
            if is_quantity(column) and not is_time(column) and column.nunique() > MOST_LEVELS
        }

    def vary(self, queries: Rows, model: Respondent) -> Mapping[str, pd.DataFrame]:
        """A row gets the same moves in every round, so that its references can calibrate them."""
        seeds = row_hashes(*queries)
        return {
            f"{NAME} {step}": self._moved(queries.X, share, _scrambled(seeds, step))
            for step, share in enumerate(self.shares)
        }

    def variation_count(self) -> int:
        return len(self.shares)

    def read(self, scene: Scene) -> Signals:
        if not self.shares:
            raise NotApplicable("not needed: at this access level the model shows more directly")
        return {}

    def _moved(self, X: pd.DataFrame, share: float, seeds: Array) -> pd.DataFrame:
        population = self.briefing.population
        donors, columns = population.take((seeds % len(population.y)).astype(int)).X, {}
        for number, (name, own) in enumerate(X.items()):
            if name in self.continuous:
                step = (share * (donors[name].astype(float) - own)).where(np.isfinite, 0)
                whole = pd.api.types.is_integer_dtype(own)
                columns[name] = (own + step.round()).astype(own.dtype) if whole else own + step
            else:
                chance = _scrambled(seeds, number) / 2.0**64
                columns[name] = own.mask(chance < share, donors[name])
        return pd.DataFrame(columns)


def answers_to_moves(scene: Scene) -> list[Observation]:
    """Nearest first."""
    answers = [seen for name, seen in scene.varied.items() if name.startswith(NAME)]
    if not answers:
        raise NotApplicable("no moved queries were sent")
    return answers


def _shares(briefing: Briefing) -> tuple[float, ...]:
    if briefing.access == "labels":
        return FOR_LABELS
    if briefing.access == "neighbors":
        return FOR_NEIGHBORS
    # Each move costs an in-context model as much as the queries themselves.
    if briefing.in_context or briefing.task == "regression":
        return ()
    return BESIDE_PROBABILITIES


def _scrambled(seeds: Array, salt: int) -> Array:
    return np.asarray(pd.util.hash_array(seeds + np.uint64(salt + 1)))
