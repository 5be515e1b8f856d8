"""The groups that a report may name: classes, and the values or bands of `--by` columns."""

import numpy as np
import pandas as pd

from tabaudit.arrays import Array
from tabaudit.data.encoding import DAY, EPOCH, as_numbers, is_date, is_quantity
from tabaudit.data.table import Table

FEWEST_PEOPLE_TO_NAME = 10
MOST_VALUES, BANDS = 12, 5
MERGED, MISSING = "(small groups)", "(missing)"


def group_columns(table: Table) -> dict[str, pd.Series]:
    """For each column that defines groups, the name of every row's group."""
    columns = {str(name): _group_names(column, table.unit) for name, column in table.by.items()}
    if table.task == "classification":
        columns[table.target] = pd.Series(table.y).map(str)
    return columns


def _group_names(column: pd.Series, person: Array) -> pd.Series:
    if is_quantity(column) and column.nunique() > MOST_VALUES:
        column = _bands(column)
    names = column.astype(object).where(column.notna(), MISSING).map(str)
    people = pd.Series(person).groupby(names).transform("nunique")
    return names.mask(people < FEWEST_PEOPLE_TO_NAME, MERGED)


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
