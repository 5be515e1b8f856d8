"""The groups that a report may name: classes, and the values or bands of `--by` columns."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tabaudit.arrays import Array
from tabaudit.data.encoding import DAY, EPOCH, as_numbers, is_date, is_quantity
from tabaudit.data.table import Table

FEWEST_PEOPLE_TO_NAME = 10
# Below this, the main game says little about a group, above all where only a fifth is held out.
SMALL_GROUP = 250
MOST_VALUES, BANDS = 12, 5
MERGED, MISSING = "(small groups)", "(missing)"


def group_columns(table: Table, fewest: int = FEWEST_PEOPLE_TO_NAME) -> dict[str, pd.Series]:
    """For each column that defines groups, the name of every row's group.

    A value that fewer than `fewest` people hold would point to them, so those groups are merged.
    """
    fewest = max(fewest, FEWEST_PEOPLE_TO_NAME)
    return {
        column: names.mask(_holders(names, table.unit) < fewest, MERGED)
        for column, names in _true_names(table).items()
    }


def small_groups(table: Table) -> Iterator[tuple[str, Array]]:
    """The column and the rows of each group of a few people."""
    for column, names in _true_names(table).items():
        holders = _holders(names, table.unit)
        small = np.flatnonzero((holders > 1) & (holders < SMALL_GROUP))
        for rows in pd.Series(small).groupby(names.to_numpy()[small]).groups.values():
            yield column, small[rows]


def _true_names(table: Table) -> dict[str, pd.Series]:
    columns = {str(name): _values_or_bands(column) for name, column in table.by.items()}
    if table.task == "classification":
        columns[table.target] = pd.Series(table.y).map(str)
    return columns


def _values_or_bands(column: pd.Series) -> pd.Series:
    if is_quantity(column) and column.nunique() > MOST_VALUES:
        column = _bands(column)
    return column.astype(object).where(column.notna(), MISSING).map(str)


def _holders(names: pd.Series, person: Array) -> pd.Series:
    return pd.Series(person).groupby(names).transform("nunique")


def _bands(column: pd.Series) -> pd.Series:
    """About five bands, with round edges: an exact one would be some person's value."""
    values = as_numbers(column)
    quantiles = np.nanquantile(values, np.linspace(0, 1, BANDS + 1)[1:-1])
    step = 10 ** np.floor(np.log10((np.ptp(quantiles) or np.nanstd(values)) / BANDS))
    edges = np.unique((quantiles / step).round() * step)
    shown = [f"{EPOCH + edge * DAY:%Y-%m-%d}" if is_date(column) else f"{edge:g}" for edge in edges]
    names = np.array([f"below {shown[0]}", *(f"from {edge}" for edge in shown)])
    band = np.searchsorted(edges, values, "right")
    return pd.Series(names[band]).mask(np.isnan(values))
