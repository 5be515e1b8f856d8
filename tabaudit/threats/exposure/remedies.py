"""What is left once the most exposed people are removed or aggregated.

Others then take their place (Carlini et al. 2022, the privacy onion), so it must be measured. One
pair of reference contexts is fitted again without those people. Exposure is estimated from that
pair, as it was and as it is now, and the audit's better figure is scaled by the change.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import get_args

import numpy as np
import pandas as pd
from scipy.special import ndtr

from tabaudit.arrays import Array, Rows
from tabaudit.defenses.k_anonymous import KAnonymousContext
from tabaudit.errors import AuditError
from tabaudit.execution.runner import Arrays, Job, Runner
from tabaudit.game.play import Played
from tabaudit.game.records import Record
from tabaudit.game.rounds import Round, play_round
from tabaudit.game.setup import Place
from tabaudit.game.signals import Signal, Signals
from tabaudit.game.workload import work_of
from tabaudit.results.exposure import PEOPLE_IN_AN_AGGREGATE, STANDS_OUT, Leftover, Remedy
from tabaudit.threats.exposure.finding import Exposure
from tabaudit.threats.exposure.pairs import TINY, Pairs
from tabaudit.threats.exposure.separation import THRESHOLD, from_one_pair, separation_of_gaps
from tabaudit.threats.membership.labels import CORRECT, Labels
from tabaudit.threats.membership.loss import CONFIDENCE, Outputs

SHARES = (0.01, 0.05, 0.2)
# With fewer people, two contexts are too little to measure a change by.
FEWEST_PEOPLE = 300
MOST_QUERIES = 1000
PREDICTION = Signal("output", "probabilities", part=0)


def measure_remedies(
    played: Played, exposure: Exposure, runner: Runner
) -> tuple[tuple[Leftover, ...], int]:
    """The figures, and the fits that they took. None are made where there is nothing to mend."""
    table = played.game.table
    people = len(np.unique(table.unit[~table.held_out]))
    if (
        not exposure.rests_on_confidence
        or people < FEWEST_PEOPLE
        or exposure.result.mean < STANDS_OUT
    ):
        return (), 0
    rerun = _Rerun(played, exposure)
    plans = list(product(get_args(Remedy), SHARES))
    work = work_of(played.game.subject, played.game.size, len(rerun.asked))
    jobs = [
        Job(partial(rerun.round, remedy, share, place), work)
        for remedy, share in plans
        for place in rerun.places
    ]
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
    exposure: Exposure

    @cached_property
    def places(self) -> list[Place]:
        """The first pair of references."""
        places = self.played.game.places(self.played.evidence.lines.blocks)
        return [place for place in places if not place.is_target][:2]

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
        worst = pd.Series(self.exposure.chance).groupby(unit).max()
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
            if_nothing_else_changed=np.where(is_top, 0, self.exposure.chance)[members].mean(),
            exposure=None,
            utility_change=None,
        )
        if not all(done):
            return unmeasured
        first, second = (Record.unpacked(arrays).signals for arrays in done)
        after = {signal: np.stack([first[signal], second[signal]]) for signal in first}
        before = {signal: self._earlier(self.played.evidence[signal]) for signal in after}
        # One pair is too little to promise anyone whose row is unchanged that they became safer.
        growth = self._mean_of_the_rest(after[CONFIDENCE], share) / self._means_before[share]
        chance = self.exposure.chance * max(1, growth)
        chance[is_top] = 0 if remedy == "remove" else self._of_aggregated(after[CONFIDENCE], share)
        return unmeasured.changed(
            exposure=chance[members].clip(max=1).mean(),
            utility_change=self._utility(after) - self._utility(before),
        )

    def _earlier(self, by_line: Array) -> Array:
        """(2, asked): what the audit itself saw in the two rounds."""
        shape = self.played.evidence.lines.blocks[0].inside.shape
        by_round = by_line[: np.prod(shape)].reshape(shape)
        return by_round[[place.index for place in self.places]][:, self.asked]

    def _pair(self, confidence: Array, among: Array) -> Pairs:
        inside, outside = np.where(self.inside[0], confidence, confidence[::-1])[:, None, among]
        return Pairs(self.rows[among], inside, outside)

    def _mean_of_the_rest(self, confidence: Array, share: float) -> float:
        """Learned without the top rows before as well as after, so that the two compare."""
        pair = self._pair(confidence, self.standing[self.rows] >= share)
        estimate = from_one_pair(self.exposure.traits, self.played.game.table.unit, pair)
        return float(estimate.chance.mean() + TINY)

    @cached_property
    def _means_before(self) -> dict[float, float]:
        confidence = self._earlier(self.played.evidence[CONFIDENCE])
        return {share: self._mean_of_the_rest(confidence, share) for share in SHARES}

    def _of_aggregated(self, confidence: Array, share: float) -> Array:
        """One chance for them all, as they are few. Nobody is counted as worse off than before."""
        earlier = self.exposure.chance[self.standing < share]
        pair = self._pair(confidence, self.standing[self.rows] < share)
        if len(pair.rows) < 2:
            return earlier
        separation = separation_of_gaps(pair.inside[0] - pair.outside[0])
        return np.asarray(np.minimum(earlier, ndtr(separation - THRESHOLD)))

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
