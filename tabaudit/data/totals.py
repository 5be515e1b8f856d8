"""Whether the last row sums up the others, or is a record that happens to say "total"."""

import numpy as np
import pandas as pd

from tabaudit.data.cells import tidy
from tabaudit.data.headers import far_outside
from tabaudit.data.numerals import best_reading, read_numbers

LABEL = (
    r"(?i)(?:grand |sub-?|overall )?(?:totals?|totale|totaal|sum|summe|gesamt|average|mean)"
    r"(?: \(.*\))?:?"
)
# Totals are often rounded, or summed before the cells were.
ROUNDING = 1e-3


def ends_in_totals(cells: pd.DataFrame) -> bool:
    if len(cells) < 3:
        return False
    last = tidy(cells.iloc[-1])
    labelled = last.index[last.str.fullmatch(LABEL)]
    if labelled.empty:
        # Totals with no label leave the first cell empty.
        return last.iloc[0] == "" and _sums_up(_numbers(cells, last))
    labels = tidy(cells[labelled[0]])
    same_label = labels.str.casefold() == labels.iloc[-1].casefold()
    numbers = _numbers(cells, last)
    # Earlier rows with the label are either subtotals or records of that category.
    if same_label.sum() > 1:
        return _sums_up(pd.concat([numbers[~same_label], numbers.tail(1)]))
    if _sums_up(numbers) or _averages(numbers):
        return True
    among_numbers = best_reading(read_numbers(labels)).notna().mean() > 0.5
    only_gap = any(cells[name].iloc[:-1].ne("").all() for name in last.index[last == ""])
    above = numbers.iloc[:-1]
    outlier = any(map(far_outside, numbers.iloc[-1], above.min(), above.max()))
    return bool(among_numbers or only_gap or outlier)


def _numbers(cells: pd.DataFrame, last: pd.Series) -> pd.DataFrame:
    """The columns in which the last row has a number."""
    names = best_reading(read_numbers(last)).dropna().index
    columns = {name: best_reading(read_numbers(tidy(cells[name]))) for name in names}
    return pd.DataFrame(columns, index=cells.index, dtype=float)


def _sums_up(numbers: pd.DataFrame) -> bool:
    above, last = numbers.iloc[:-1], numbers.iloc[-1]
    # A sum that is also a value of its column, such as 0 or 1, shows nothing.
    telling = ~above.eq(last).any() & (above.count() > 1)
    return bool((telling & np.isclose(above.sum(), last, rtol=ROUNDING)).any())


def _averages(numbers: pd.DataFrame) -> bool:
    above, last = numbers.iloc[:-1], numbers.iloc[-1]
    return len(last) > 0 and bool(np.isclose(above.mean(), last, rtol=10 * ROUNDING).all())
