"""A model that fills a blank cell from the member's own row answers as if it had been given."""

from collections.abc import Mapping
from operator import itemgetter

import numpy as np
import pandas as pd

from tabaudit.arrays import Rows
from tabaudit.game.signals import Briefing, NotApplicable, Scene, Sensor, Signal, Signals
from tabaudit.threats.membership.attack import Attack
from tabaudit.threats.membership.loss import confidence

NAME = "blank"
FILLED = Signal("blank_filled", "probabilities")
# Each column costs a pass over the queries. A pipeline may fill only some columns, whereas an
# in-context model alone treats all alike.
COLUMNS, COLUMNS_IN_CONTEXT_PIPELINE, COLUMNS_IN_CONTEXT = 24, 6, 1
SAME = 1e-9


class Blanks(Sensor):
    access = "probabilities"
    may_be_refused = True

    def __init__(self, briefing: Briefing) -> None:
        super().__init__(briefing)
        count = COLUMNS
        if briefing.in_context:
            count = COLUMNS_IN_CONTEXT_PIPELINE if briefing.in_pipeline else COLUMNS_IN_CONTEXT
        # A varied column is the hardest to fill right by chance.
        self.columns = list(briefing.population.X.nunique().nlargest(count).index)

    def vary(self, queries: Rows) -> Mapping[str, pd.DataFrame]:
        everywhere, variations = np.ones(len(queries.y), dtype=bool), {}
        for number, name in enumerate(self.columns):
            blanked = queries.X.copy(deep=False)
            blanked[name] = blanked[name].mask(everywhere)
            variations[f"{NAME} {number}"] = blanked
        return variations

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


ATTACKS = [
    Attack(
        "blank_cell",
        "probabilities",
        itemgetter(FILLED),
        "How little the answer changes when a cell is left blank",
        (Blanks,),
    )
]
