"""Every membership attack."""

from tabaudit.access import LEVELS
from tabaudit.errors import AuditError
from tabaudit.threats.membership import (
    alignment,
    amia,
    blank_cell,
    consensus,
    labels,
    learned,
    lira,
    loss,
    neighborhood,
    other_outputs,
    population,
    quantile,
    released_rows,
    rmia,
    row_hash,
    top_rows,
    verbatim,
)
from tabaudit.threats.membership.attack import Attack

ATTACKS: list[Attack] = [
    *labels.ATTACKS,
    *loss.ATTACKS,
    *population.ATTACKS,
    *quantile.ATTACKS,
    *rmia.ATTACKS,
    *lira.ATTACKS,
    *neighborhood.ATTACKS,
    *row_hash.ATTACKS,
    *blank_cell.ATTACKS,
    *other_outputs.ATTACKS,
    *top_rows.ATTACKS,
    *amia.ATTACKS,
    *consensus.ATTACKS,
    *alignment.ATTACKS,
    *verbatim.ATTACKS,
    *released_rows.ATTACKS,
    *learned.ATTACKS,
]


def register_attack(attack: Attack) -> None:
    """Add a membership attack to every later audit in this process.

    Parameters
    ----------
    attack : Attack
        Its `name` must be new. Its `score` gets the signals of its access level, and those of its
        `sensors` also feed the learned attacks.

    Examples
    --------
    >>> from tabaudit.threats.membership.loss import CONFIDENCE
    >>> def decisiveness(evidence):
    ...     return abs(evidence[CONFIDENCE])
    >>> register_attack(Attack("decisive", "probabilities", decisiveness, "Far from a coin toss"))
    >>> ATTACKS.pop().name
    'decisive'
    """
    if any(known.name == attack.name for known in ATTACKS):
        raise AuditError(f"There is already an attack named {attack.name!r}.")
    ATTACKS.append(attack)


def attacks_by_level() -> list[Attack]:
    return sorted(ATTACKS, key=lambda attack: LEVELS.index(attack.access))
