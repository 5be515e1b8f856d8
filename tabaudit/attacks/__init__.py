"""Observations to one score for each row."""

from tabaudit.attacks import (
    amia,
    confidence,
    consensus,
    learned,
    lira,
    neighborhood,
    population,
    quantile,
    released_rows,
    rmia,
    row_hash,
)
from tabaudit.stats.verdict import LEVELS

_MODULES = (
    confidence,
    population,
    quantile,
    rmia,
    lira,
    neighborhood,
    row_hash,
    amia,
    consensus,
    released_rows,
    learned,
)
ATTACKS = sorted(
    (attack for module in _MODULES for attack in module.ATTACKS),
    key=lambda attack: LEVELS.index(attack.access),
)
