"""A model that fills a blank cell from the member's own row answers as if it had been given."""

from collections.abc import Mapping
from operator import itemgetter
from uuid import UUID, uuid4

import numpy as np
import pandas as pd

from tabaudit.arrays import Array, ColumnName, Rows
from tabaudit.data.sameness import row_hashes
from tabaudit.game.asking import Respondent
from tabaudit.game.signals import Briefing, NotApplicable, Scene, Sensor, Signal, Signals
from tabaudit.threats.membership.attack import Attack
from tabaudit.threats.membership.loss import confidence

NAME = "blank"
FILLED = Signal("blank_filled", "probabilities")
# Each blank costs a pass over the queries. A pipeline may fill only some columns, whereas an
# in-context model alone treats all alike.
BLANKS, BLANKS_IN_CONTEXT_PIPELINE = 24, 6
SAME = 1e-9
# Finding these columns takes calls of the model, and a worker gets a new sensor with each round.
_taken_in_game: dict[UUID, list[ColumnName]] = {}


class Blanks(Sensor):
    access = "probabilities"

    def __init__(self, briefing: Briefing) -> None:
        super().__init__(briefing)
        X = briefing.population.X
        self.count = BLANKS_IN_CONTEXT_PIPELINE if briefing.in_context else BLANKS
        self.columns = list(X.columns[np.random.default_rng(0).permutation(X.shape[1])])
        self.all_are_taken, self.game = False, uuid4()
        if briefing.in_context and not briefing.in_pipeline:
            # A varied column is the hardest to fill right by chance.
            self.columns, self.all_are_taken = [X.nunique().idxmax()], not briefing.rows_differ

    def vary(self, queries: Rows, model: Respondent) -> Mapping[str, pd.DataFrame]:
        """In a wide table the rows get different columns, and each the same in every round."""
        if not self.all_are_taken:
            if self.game not in _taken_in_game:
                _taken_in_game[self.game] = self._taken_blank(model)
            self.columns = _taken_in_game[self.game]
        width = len(self.columns)
        first = row_hashes(*queries) % width if width > self.count else np.zeros(len(queries.y))
        return {
            f"{NAME} {step}": self._blanked(queries.X, (first + step) % width)
            for step in range(self.variation_count())
        }

    def variation_count(self) -> int:
        return min(len(self.columns), self.count)

    def read(self, scene: Scene) -> Signals:
        answers = [seen for name, seen in scene.varied.items() if name.startswith(NAME)]
        if not answers:
            raise NotApplicable("the model takes no blank cell")
        whole, *blanked = (
            confidence(seen, scene.queries.y, scene.classes) for seen in (scene.seen, *answers)
        )
        # No answer at all is a large change.
        shifts = np.nan_to_num(whole - np.array(blanked), nan=1, posinf=1, neginf=-1)
        sameness = -np.log(np.abs(shifts) + SAME)
        return {FILLED: sameness.mean(0), Signal("blank_shift", self.access): shifts.mean(0)}

    def _taken_blank(self, model: Respondent) -> list[ColumnName]:
        """What the model rejects as bad input, it would reject from an attacker too."""
        if not model.refuses_blank(self.columns):
            return self.columns
        return [name for name in self.columns if not model.refuses_blank([name])]

    def _blanked(self, X: pd.DataFrame, column_of_row: Array) -> pd.DataFrame:
        blanked = X.copy(deep=False)
        for number in np.unique(column_of_row).astype(int):
            name = self.columns[number]
            blanked[name] = blanked[name].mask(column_of_row == number)
        return blanked


ATTACKS = [
    Attack(
        "blank_cell",
        "probabilities",
        itemgetter(FILLED),
        "How little the answer changes when a cell is left blank",
        (Blanks,),
    )
]
