"""Settles suspects on fresh contexts, in which a new coin for each person decides their side.

If a person's row changes nothing, each guess is right with a chance of one half, whatever rule was
fixed before. So the chance of a false alarm is known exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import beta

from tabaudit.arrays import Array
from tabaudit.data.table import Table
from tabaudit.errors import AuditError
from tabaudit.execution.runner import Runner
from tabaudit.game.play import Game
from tabaudit.game.splits import block_around
from tabaudit.results.membership import Retrial
from tabaudit.threats.membership.suspects import Suspect

# Among 256 rules, one guesses right this often in a row with a chance of 1 in 8,000.
ROUNDS, ROUNDS_AT_ONCE = 21, 3
GROUP_ALPHA = 0.001


@dataclass
class _Case:
    suspect: Suspect
    right: int = 0
    guesses: int = 0

    def is_open(self, max_auc: float) -> bool:
        if self.suspect.group_column is None:
            return self.right == self.guesses
        return self.right >= max_auc * self.guesses

    def is_proven(self, max_auc: float, groups: int) -> bool:
        """The share of right guesses is a lower bound on the AUC."""
        if self.suspect.group_column is None:
            return self.right == self.guesses
        wrong = self.guesses - self.right
        return bool(beta.ppf(GROUP_ALPHA / groups, self.right, wrong + 1) > max_auc)


def retry(game: Game, suspects: Sequence[Suspect], max_auc: float, runner: Runner) -> Retrial:
    """It stops as soon as every suspect has been cleared."""
    table = replace(game.table, held_out=np.zeros(len(game.table), dtype=bool))
    fresh = Game(
        game.subject.refitted,
        table,
        game.size,
        game.seed,
        game.sensor_kinds,
        game.access,
        game.top_k,
    )
    rng, cases, fits = np.random.default_rng([game.seed, 5]), list(map(_Case, suspects)), 0
    while cases and fits < ROUNDS:
        rows = np.concatenate([case.suspect.rows for case in cases])
        block = block_around(table, rows, game.size, ROUNDS_AT_ONCE, rng)
        fits += ROUNDS_AT_ONCE
        played = replace(fresh, seed=game.seed + fits).play([block], runner, "Retrying suspects")
        for case in cases:
            values = played.evidence.signals.get(case.suspect.signal)
            if values is None or np.isnan(values).any():
                raise AuditError(
                    f"The model failed on some fresh contexts ({case.suspect.signal.name} could "
                    "not be read), so it can't be audited."
                )
            _tally(case, values.reshape(block.inside.shape), block.pool, block.inside)
        cases = [case for case in cases if case.is_open(max_auc)]
    groups = sum(suspect.group_column is not None for suspect in suspects)
    proven = [case.suspect for case in cases if case.is_proven(max_auc, groups)]
    columns = [suspect.group_column for suspect in proven if suspect.group_column is not None]
    return Retrial(
        people=_people_among(suspects, table),
        groups=groups,
        fits=fits,
        people_exposed=_people_among(proven, table),
        columns_of_exposed_groups=tuple(columns),
    )


def _people_among(suspects: Sequence[Suspect], table: Table) -> int:
    return len({table.unit[one.rows[0]] for one in suspects if one.group_column is None})


def _tally(case: _Case, values: Array, pool: Array, inside: Array) -> None:
    """`values` and `inside` have a line for each round, and `pool` is sorted."""
    places = np.searchsorted(pool, case.suspect.rows)
    right = case.suspect.guesses_inside(values[:, places]) == inside[:, places]
    case.right += int(right.sum())
    case.guesses += right.size
