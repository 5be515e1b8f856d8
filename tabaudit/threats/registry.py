"""The threats beyond membership, in the order of a report."""

import numpy as np

from tabaudit.arrays import ColumnName
from tabaudit.data.table import Table
from tabaudit.threats import attribute, linkability, reconstruction, singling_out
from tabaudit.threats.trials import TrialThreat

THREATS: list[TrialThreat] = [
    attribute.THREAT,
    reconstruction.THREAT,
    singling_out.THREAT,
    linkability.THREAT,
]
ROWS_TO_CHOOSE_BY = 5000


def sensitive_by_default(table: Table) -> tuple[ColumnName, ...]:
    rows = np.random.default_rng(0).permutation(len(table))[:ROWS_TO_CHOOSE_BY]
    X = table.X.iloc[rows].drop(columns=table.identifiers)
    return attribute.default_sensitive(X, table.y[rows], table.target)
