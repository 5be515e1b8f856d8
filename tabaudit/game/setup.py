"""What a game is played on, and how each of its rounds is set up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import joblib
import numpy as np
import pandas as pd

from tabaudit.access import DEFAULT_TOP_K, Access
from tabaudit.arrays import Array, ColumnName, Rows
from tabaudit.data.table import Table
from tabaudit.game.attempts import Attempt
from tabaudit.game.rounds import Round, TrialPlan
from tabaudit.game.signals import Briefing, Sensor
from tabaudit.game.splits import Block
from tabaudit.game.subject import Subject
from tabaudit.game.workload import queries_of_trial, work_of
from tabaudit.models import nesting
from tabaudit.version import __version__

POPULATION_ROWS = 10_000
# The threats beyond membership go on to further blocks until they have tried this many people.
PEOPLE_ON_TRIAL, MOST_TRIAL_ROWS = 300, 2000
# One real context shows each person on one side only, so it takes more people to be as sure.
PASSES_ON_ONE_TARGET = 3


@dataclass(frozen=True)
class Place:
    """Where a round stands in the plan."""

    number: int
    block: Block | None
    """None for the one real context, which answers for round 0 of every block."""
    index: int = 0
    attempts: tuple[str, ...] = ()
    """The threats beyond membership that are tried here."""

    @property
    def is_target(self) -> bool:
        return self.block is None or self.block.toss[self.index] == 0


@dataclass(frozen=True)
class Setup:
    subject: Subject
    table: Table
    size: int
    """The rows in each context."""
    seed: int
    sensor_kinds: Sequence[type[Sensor]] = ()
    access: Access = "context"
    """The level that the verdict is for. Sensors of that level spare no queries."""
    top_k: int = DEFAULT_TOP_K
    inspects: bool = False
    """Whether the targets are searched for hidden models and, if `opens`, for real rows."""
    opens: bool = False
    attempts: Mapping[str, Attempt] = field(default_factory=dict)
    sensitive: tuple[ColumnName, ...] = ()
    trial_tosses: int = 1
    """In how many tosses of a block the threats beyond membership are tried."""
    in_first_toss_only: tuple[str, ...] = ()
    """Those of them that need no more."""

    def places(self, blocks: Sequence[Block]) -> list[Place]:
        one_target = bool(self.table.held_out.any())
        places = [Place(0, None, attempts=tuple(self.attempts))] if one_target else []
        people_tried = 0
        for block in blocks:
            for index in range(1 if one_target else 0, len(block.toss)):
                tried = self._tried_in(block.toss[index]) if people_tried < PEOPLE_ON_TRIAL else ()
                places.append(Place(len(places), block, index, tried))
            people_tried += len(np.unique(self.table.unit[block.pool]))
        return places

    def key(self, blocks: Sequence[Block]) -> str:
        """Names the rounds, so that finished ones can be kept."""
        plan = [(block.pool, block.inside, block.filler) for block in blocks]
        recorded = (
            [kind.name() for kind in self.sensor_kinds],
            list(self.attempts),
            self.sensitive,
        )
        options = (
            self.size,
            self.seed,
            self.access,
            self.top_k,
            self.trial_tosses,
            self.in_first_toss_only,
            self.inspects,
            self.opens,
        )
        about = (self.subject.key, self.table.digest)
        return str(joblib.hash((__version__, about, plan, recorded, options)))

    def total_work(self, blocks: Sequence[Block], targets_only: bool = False) -> float:
        places = [place for place in self.places(blocks) if place.is_target or not targets_only]
        return sum(self.work(place, blocks) for place in places)

    def work(self, place: Place, blocks: Sequence[Block]) -> float:
        block = place.block or blocks[0]
        asked = len(self.table) if place.block is None else len(block.pool)
        queries = asked
        if block.has_references:
            queries += asked * sum(sensor.variation_count() for sensor in self._sensors)
        # A threat that is left out of later tosses is the one that sends the queries.
        if place.attempts and len(place.attempts) == len(self.attempts):
            climbs = self.access == "attention" and not self.subject.rows_differ
            people = min(asked, PEOPLE_ON_TRIAL)
            queries += self._passes * queries_of_trial(people, self.size if climbs else 0)
        return work_of(self.subject, self.size, queries)

    def round(self, place: Place, blocks: Sequence[Block]) -> Round:
        if place.block is None:
            subject, with_variations = self.subject, blocks[0].has_references
            context, queries = np.flatnonzero(~self.table.held_out), np.arange(len(self.table))
        else:
            subject, with_variations = self.subject.refitted, place.block.has_references
            context, queries = place.block.context(place.index, self.size), place.block.pool
        state = np.random.SeedSequence([self.seed, place.number]).generate_state(1)[0]
        is_first, opened = place.number == 0, self.opens and place.is_target
        return Round(
            subject=subject,
            context=self._rows.take(context),
            context_people=self.table.unit[context],
            queries=self._rows.take(queries),
            query_people=self.table.unit[queries],
            classes=self.table.classes,
            sensors=self._sensors,
            top_k=self.top_k,
            # Some libraries take only signed 32-bit seeds.
            seed=int(state >> 1),
            with_variations=with_variations,
            finds_hidden_models=self.inspects and is_first,
            finds_copies=opened and subject.rows_differ,
            finds_stored_rows=opened and is_first,
            identifiers=tuple(self.table.identifiers) if opened else (),
            trial=self._trial(place, context, queries) if place.attempts else None,
        )

    def _tried_in(self, toss: int) -> tuple[str, ...]:
        if toss >= self.trial_tosses:
            return ()
        left_out = self.in_first_toss_only if toss else ()
        return tuple(name for name in self.attempts if name not in left_out)

    @property
    def _passes(self) -> int:
        return PASSES_ON_ONE_TARGET if self.table.held_out.any() else 1

    @cached_property
    def _rows(self) -> Rows:
        return Rows(self.table.X, self.table.y)

    @cached_property
    def _order(self) -> Array:
        return np.random.default_rng(self.seed).permutation(len(self.table))

    @cached_property
    def _sensors(self) -> list[Sensor]:
        briefing = Briefing(
            population=self._rows.take(self._order[:POPULATION_ROWS]),
            task=self.table.task,
            rows_differ=self.subject.rows_differ,
            access=self.access,
            in_context=self.subject.shows_attention,
            in_pipeline=any(map(nesting.is_pipeline, nesting.layers(self.subject.estimator))),
        )
        return [kind(briefing) for kind in self.sensor_kinds]

    def _trial(self, place: Place, context: Array, queries: Array) -> TrialPlan:
        """One random row of each person, in an order that both rounds of a pair share."""
        unit, one_target = self.table.unit, self.table.held_out.any()
        shuffled = np.random.default_rng([self.seed, 4]).permutation(len(queries))
        targets = shuffled[~pd.Series(unit[queries[shuffled]]).duplicated().to_numpy()]
        if one_target:
            # Members and others take turns, so that any first few hold as many of each.
            side = pd.Series(self.table.held_out[queries[targets]])
            turn = side.groupby(side).cumcount().to_numpy()
            targets = targets[np.argsort(turn, kind="stable")]
        targets = targets[:MOST_TRIAL_ROWS]
        is_public = ~np.isin(unit, unit[np.concatenate([context, queries[targets]])])
        return TrialPlan(
            attempts={name: self.attempts[name] for name in place.attempts},
            access="context" if self.opens else self.access,
            targets=targets,
            public=self._rows.take(self._order[is_public[self._order]][:MOST_TRIAL_ROWS]),
            sensitive=self.sensitive,
            target_name=self.table.target,
            passes=self._passes,
            seed=self.seed,
        )
