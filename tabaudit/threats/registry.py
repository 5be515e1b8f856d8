"""The threats beyond membership, in the order of a report."""

from tabaudit.arrays import ColumnName
from tabaudit.data.table import Table
from tabaudit.threats.trials import TrialThreat

THREATS: list[TrialThreat] = []


def sensitive_by_default(table: Table) -> tuple[ColumnName, ...]:
    return (table.target,)
