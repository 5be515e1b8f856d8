"""The values that the climb tries. A row is one level for each column."""

import numpy as np
import pandas as pd

from tabaudit.arrays import Array, Rows, flags_at
from tabaudit.threats.cells import Cells

MOST_CATEGORIES, NUMBERS = 64, 16
# The climb solves a linear system of this size in each step. Wide tables get fewer levels a column.
MOST_LEVELS_IN_ALL = 4096


class Levels:
    """Levels are numbered through all columns. Each is the cell of one of the known rows."""

    def __init__(self, known: Rows, cells: Cells, among: int) -> None:
        self._X, self._cells = known.X, cells
        self.columns = known.X.shape[1]
        most = max(2, MOST_LEVELS_IN_ALL // self.columns)
        donors = [
            cells.examples(
                column, among, categories=min(most, MOST_CATEGORIES), numbers=min(most, NUMBERS)
            )
            for column in range(self.columns)
        ]
        self._donor = np.concatenate(donors)
        self.column: Array = np.repeat(np.arange(self.columns), [len(d) for d in donors])
        self.place: Array = cells.known[self._donor, self.column]
        self.of_column = np.split(np.arange(len(self)), np.flatnonzero(np.diff(self.column)) + 1)

    def __len__(self) -> int:
        return len(self._donor)

    def nearest(self, places: Array) -> Array:
        """The rows whose cells are nearest to these places."""
        return np.column_stack(
            [
                own[np.abs(places[:, column, None] - self.place[own]).argmin(1)]
                for column, own in enumerate(self.of_column)
            ]
        )

    def frame(self, rows: Array) -> pd.DataFrame:
        cells = [
            self._X.iloc[self._donor[levels], column].reset_index(drop=True)
            for column, levels in enumerate(rows.T)
        ]
        return pd.concat(cells, axis=1)

    def indicators(self, rows: Array) -> Array:
        return flags_at(rows, len(self))

    def together(self, rows: Array) -> Array:
        """How many of the rows have each two levels."""
        indicators = self.indicators(rows)
        return np.asarray(indicators.T @ indicators)
