"""What is left once the most exposed people are removed or aggregated.

Others then take their place (Carlini et al. 2022, the privacy onion), so it must be measured. Two
of the reference contexts are fitted again without those people. Rows that are inside only one of
the two show how far a row now moves its prediction, and the other rows show the noise. Each row's
separation is scaled by how the ratio of the two has changed.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import get_args

import numpy as np
import pandas as pd

from tabaudit.arrays import Array, Rows
from tabaudit.defenses.k_anonymous import KAnonymousContext
from tabaudit.errors import AuditError
from tabaudit.execution.runner import Arrays, Runner
from tabaudit.game.play import Played
from tabaudit.game.records import Record
from tabaudit.game.rounds import Round, play_round
from tabaudit.game.setup import Place
from tabaudit.game.signals import Signal, Signals
from tabaudit.results.exposure import PEOPLE_IN_AN_AGGREGATE, STANDS_OUT, Leftover, Remedy
from tabaudit.threats.exposure.finding import Exposure
from tabaudit.threats.exposure.pairs import LARGEST_SEPARATION, TINY, Pairs
from tabaudit.threats.exposure.separation import Separation
from tabaudit.threats.membership.labels import CORRECT, Labels
from tabaudit.threats.membership.loss import CONFIDENCE, Outputs

SHARES = (0.01, 0.05, 0.2)
# With fewer people, two contexts are too little to measure a change by.
FEWEST_PEOPLE = 300
MOST_QUERIES = 1000
# No row counts for more than this many of the usual distance, or one would decide the figure.
MOST_DISTANCES = 6
# The mean distance between two draws from one normal distribution.
GAP_IN_SPREADS = 2 / np.sqrt(np.pi)
PREDICTION = Signal("output", "probabilities", part=0)


def measure_remedies(
    played: Played, exposure: Exposure, runner: Runner
) -> tuple[tuple[Leftover, ...], int]:
    """The figures, and the fits that they took. None are made where there is nothing to mend."""
    table, references = played.game.table, exposure.of_confidence
    people = len(np.unique(table.unit[~table.held_out]))
    if references is None or people < FEWEST_PEOPLE or exposure.result.mean < STANDS_OUT:
        return (), 0
    rerun = _Rerun(played, exposure.separation, references)
    plans = list(product(get_args(Remedy), SHARES))
    jobs = [partial(rerun.round, *plan, place) for plan in plans for place in rerun.places]
    key = f"{played.game.key(played.evidence.lines.blocks)}-remedies"
    done = runner.run("Trying remedies", key, _play_if_possible, dict(enumerate(jobs)))
    leftovers = [
        rerun.leftover(remedy, share, [done[2 * number], done[2 * number + 1]])
        for number, (remedy, share) in enumerate(plans)
    ]
    return tuple(leftovers), sum(map(bool, done.values()))


def _play_if_possible(game: Round) -> Arrays:
    """What is left may be one class, or too little for the model. That must not end the audit."""
    if len(np.unique(game.context.y)) > 1:
        with suppress(AuditError):
            return play_round(game)
    return {}


@dataclass(frozen=True)
class _Rerun:
    played: Played
    separation: Separation
    references: Pairs

    @cached_property
    def places(self) -> list[Place]:
        """The first rounds of two tosses, whose coins are independent."""
        places = self.played.game.places(self.played.evidence.lines.blocks)
        references = [place for place in places if not place.is_target]
        return [references[0], references[2]]

    @cached_property
    def asked(self) -> Array:
        """Positions in the pool of the first block."""
        pool = self.played.evidence.lines.blocks[0].pool
        return np.sort(np.random.default_rng(0).permutation(len(pool))[:MOST_QUERIES])

    @cached_property
    def rows(self) -> Array:
        return np.asarray(self.played.evidence.lines.blocks[0].pool[self.asked])

    @cached_property
    def inside(self) -> Array:
        """(2, asked)."""
        return self._earlier(self.played.evidence.lines.member)

    @cached_property
    def standing(self) -> Array:
        """For each row, the share of the people who are more exposed than its person."""
        unit = self.played.game.table.unit
        worst = pd.Series(self.separation.chance).groupby(unit).max()
        return np.asarray((worst.rank(ascending=False, method="first") - 1) / len(worst))[unit]

    def round(self, remedy: Remedy, share: float, place: Place) -> Round:
        game, blocks = self.played.game, self.played.evidence.lines.blocks
        earlier = game.round(place, blocks)
        is_top = self.standing[blocks[0].context(place.index, game.size)] < share
        context = earlier.context.take(np.flatnonzero(~is_top))
        people = earlier.context_people[~is_top]
        if remedy == "aggregate":
            made = _aggregates(earlier, is_top)
            X = pd.concat([context.X, made.X], ignore_index=True).astype(context.X.dtypes)
            context = Rows(X, np.concatenate([context.y, made.y]))
            people = np.append(people, game.table.unit.max() + 1 + np.arange(len(made.y)))
        return replace(
            earlier,
            context=context,
            context_people=people,
            queries=earlier.queries.take(self.asked),
            query_people=earlier.query_people[self.asked],
            sensors=[sensor for sensor in earlier.sensors if isinstance(sensor, Outputs | Labels)],
            with_variations=False,
        )

    def leftover(self, remedy: Remedy, share: float, done: list[Arrays]) -> Leftover:
        is_top, members = self.standing < share, ~self.played.game.table.held_out
        unmeasured = Leftover(
            remedy=remedy,
            share=share,
            if_nothing_else_changed=np.where(is_top, 0, self.separation.chance)[members].mean(),
            exposure=None,
            utility_change=None,
        )
        if not all(done):
            return unmeasured
        first, second = (Record.unpacked(arrays).signals for arrays in done)
        after = {signal: np.stack([first[signal], second[signal]]) for signal in first}
        before = {signal: self._earlier(self.played.evidence[signal]) for signal in after}
        # Two contexts are too few to promise anyone who stays that they became safer.
        chance = self._scaled(max(1, self._growth(before, after, ~is_top)))
        chance[is_top] = 0
        if remedy == "aggregate":
            chance[is_top] = self._scaled(max(0, self._growth(before, after, is_top)))[is_top]
        return unmeasured.changed(
            exposure=chance[members].mean(),
            utility_change=self._utility(after) - self._utility(before),
        )

    def _earlier(self, by_line: Array) -> Array:
        """(2, asked): what the audit itself saw in the two rounds."""
        shape = self.played.evidence.lines.blocks[0].inside.shape
        by_round = by_line[: np.prod(shape)].reshape(shape)
        return by_round[[place.index for place in self.places]][:, self.asked]

    def _scaled(self, factor: float) -> Array:
        return Separation(
            factor * self.separation.mean, factor**2 * self.separation.variance
        ).chance

    def _growth(self, before: Signals, after: Signals, among: Array) -> float:
        """The factor by which these rows' separation changed. The exposed ones count most."""
        known = self.separation.mean[self.rows].clip(min=0)
        weight, side = known * among[self.rows], self.inside[0].astype(int) - self.inside[1]
        if not weight[side == 0].any() or not weight[side != 0].any():
            return 1.0
        earlier, now = (self._separation(one[CONFIDENCE], side, weight) for one in (before, after))
        # Both share most of their noise, which a difference cancels and a ratio would not.
        return float(1 + (now - earlier) / np.average(known, weights=weight * (side != 0)))

    def _separation(self, confidence: Array, side: Array, weight: Array) -> float:
        """`side` is 1 for a row in the first context alone, -1 in the second alone, or else 0."""
        spread = self.references.spread[np.searchsorted(self.references.rows, self.rows)]
        gap = (confidence[0] - confidence[1]) / spread
        reach = MOST_DISTANCES * np.average(np.abs(gap), weights=weight)
        gap = gap.clip(-reach, reach)
        move = np.average(side * gap, weights=weight * (side != 0))
        noise = np.average(np.abs(gap), weights=weight * (side == 0)) / GAP_IN_SPREADS
        return float(np.clip(move / (noise + TINY), -LARGEST_SEPARATION, LARGEST_SEPARATION))

    def _utility(self, signals: Signals) -> float:
        """Accuracy or R², on the rows outside each context."""
        if CORRECT in signals:
            return float(signals[CORRECT][~self.inside].mean())
        y = self.played.game.table.y[self.rows]
        return float(1 - np.square(signals[PREDICTION] - y)[~self.inside].mean() / (y.var() + TINY))


def _aggregates(game: Round, which: Array) -> Rows:
    """The defense's centroids for these rows. People who are too few for one are left out."""
    rows = game.context.take(np.flatnonzero(which))
    defense = KAnonymousContext(
        game.subject.estimator, k=PEOPLE_IN_AN_AGGREGATE, random_state=game.seed
    )
    with suppress(AuditError):
        return Rows(*defense.release(*rows, game.context_people[which]))
    return rows.take(slice(0))
