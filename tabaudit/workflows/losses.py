"""What the table had, and a defended context has not."""

import numpy as np
import pandas as pd

from tabaudit.arrays import Rows
from tabaudit.data.encoding import is_quantity
from tabaudit.data.groups import FEWEST_PEOPLE_TO_NAME
from tabaudit.data.table import Table
from tabaudit.results.defend import Losses, LostCategories


def losses(members: Table, context: Rows) -> Losses:
    """Categories are counted and never named, and so are classes that few people hold."""
    ignored = [
        name
        for name, column in context.X.items()
        if column.nunique(dropna=False) == 1 and members.X[name].nunique(dropna=False) > 1
    ]
    categories = []
    for name, column in members.X.drop(columns=ignored).items():
        if not is_quantity(column):
            lost = column.notna() & ~column.isin(context.X[name])
            if lost.any():
                count, share = column[lost].nunique(), lost.mean()
                categories.append(LostCategories(column=str(name), count=count, share=share))
    people = pd.Series(dtype=int)
    if members.task == "classification":
        absent = ~np.isin(members.y, context.y)
        people = pd.Series(members.unit[absent]).groupby(members.y[absent]).nunique()
    return Losses(
        ignored_columns=tuple(map(str, ignored)),
        classes=len(people),
        named_classes=tuple(map(str, people.index[people >= FEWEST_PEOPLE_TO_NAME])),
        categories=tuple(categories),
    )
