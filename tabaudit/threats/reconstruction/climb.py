"""Rebuilds each context row by changing a query until it lands on that row's key.

Trying every value of every cell would take hundreds of queries a row. A linear model of what each
value does to a query picks the few changes that are worth asking.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import solve
from sklearn.metrics import pairwise_distances_argmin_min

from tabaudit.arrays import Array, Rows
from tabaudit.game.trial import Trial
from tabaudit.threats.cells import COMPARED_PEOPLE, Cells, known_rows
from tabaudit.threats.key_map import KeyMap, main_directions, solve_labels, unit_length
from tabaudit.threats.membership.row_hash import nudged
from tabaudit.threats.reconstruction.grading import Copies, Grader
from tabaudit.threats.reconstruction.levels import Levels
from tabaudit.threats.reconstruction.pool import partners, starting_pool

if TYPE_CHECKING:
    from tabaudit.models.embedding import AttentionSpace

STEPS = 15
# In a step, this many cells of each row are changed one by one, and then those that helped at once.
CHANGES = 5
# The rows that are nearest to their keys teach the map from queries to keys.
PAIRED_SHARE = 0.7
FIRST_MATCHINGS = 3
# The log-likelihood of a distance, for each axis. Independent axes would give 0.5.
SHARPNESS = 0.2
EFFECT_RIDGE = 3.0
# A change does not have quite the effect that the linear model expects, so its cost is discounted.
CAUTION = 0.5
# After a row has moved, each change that failed before gets this chance of another try.
RETRY = 0.3
JITTER_ROWS = 400
# Bounds the memory that a step takes with a large context.
ROWS_AT_ONCE = 4000
# A query varies by about 1 along an axis. Below this, the model has no hash.
LEAST_JITTER = 1e-3


@dataclass(frozen=True)
class Stage:
    queries: int
    """Spent so far."""
    rebuilt: Array
    """The places of each context row's cells, as far as they are known. This is personal data."""
    copies: Copies
    cells: Cells


def climb(trial: Trial) -> Iterator[Stage]:
    """After the first match, and after each step. Raises `UnreadableAttention`."""
    # This loads torch, which the command line must not wait for to show its help.
    from tabaudit.models.embedding import AttentionSpace

    known, tried = known_rows(trial, COMPARED_PEOPLE), min(len(trial.targets.y), COMPARED_PEOPLE)
    cells = Cells(known, numeric_target=trial.classes is None)
    levels, rng = Levels(known, cells, tried), np.random.default_rng(trial.seed)
    public = levels.nearest(cells.places(trial.public))
    pool = starting_pool(levels, levels.nearest(cells.known), public, rng)
    space = AttentionSpace(trial.fitted, levels.frame(pool))
    climber = _Climber(space, levels, pool, trial.classes, rng)
    grader = Grader(cells.known, tried)
    for step in range(1 + STEPS):
        if step:
            climber.step()
        rebuilt = cells.places(Rows(levels.frame(climber.rows), climber.targets()))
        yield Stage(climber.spent, rebuilt, grader.copies(rebuilt), cells)


class _Climber:
    """Holds the best row so far for each key, with its query."""

    def __init__(
        self,
        space: "AttentionSpace",
        levels: Levels,
        pool: Array,
        classes: Array | None,
        rng: np.random.Generator,
    ) -> None:
        self._space, self._levels, self._classes, self._rng = space, levels, classes, rng
        self._labels = np.zeros((len(space.keys), 0), dtype=np.float32)
        if classes is not None:
            self._solved = solve_labels(space, classes).argmax(1)
            self._labels = np.eye(len(classes), dtype=np.float32)[self._solved]
            self._labels -= self._labels.mean(0)
        self._directions = main_directions(space.first.queries)
        counts = np.bincount(pool.ravel(), minlength=len(levels))
        self._log_share = np.log((counts + 0.5) / len(pool)).astype(np.float32)
        self._failed = np.zeros((len(space.keys), len(levels)), dtype=bool)
        # The normal equations of the linear model, over all queries so far.
        self._gram = EFFECT_RIDGE * np.eye(len(levels), dtype=np.float32)
        self._moments = np.zeros((len(levels), space.keys.shape[1]), dtype=np.float32)
        self.spent = 0
        self._remember(pool, space.first.queries)
        self._jitter = self._measure_jitter(pool[:JITTER_ROWS])
        self._partner = partners(levels, pool)
        nearest, self._distance = self._match(space.first.queries)
        self.rows: Array = pool[nearest]
        self._queries: Array = space.first.queries[nearest]
        self._outputs: Array = space.first.seen.outputs(classes)[nearest]
        # Each row with all the changes that helped in the last step.
        self._combined: Array = pool[nearest]

    def targets(self) -> Array:
        """Classes are solved for. A regressor's prediction for the rebuilt row does better."""
        if self._classes is None:
            return self._outputs
        return np.asarray(self._classes[self._solved])

    def step(self) -> None:
        key_map = self._learn_map(self._queries, self._distance)
        goal = self._goal(key_map)
        miss = goal - self._queries @ key_map.of_query
        changes = self._promising_changes(miss, key_map)
        singles = [self._changed(self.rows, change) for change in changes.T]
        tries = np.stack([*singles, self._combined], axis=1)

        flat = np.concatenate(tries)
        asked = self._space.embed(self._levels.frame(flat))
        queries = asked.queries
        self._remember(flat, queries)
        misses = goal[:, None] - (queries @ key_map.of_query).reshape(*tries.shape[:2], -1)
        gain = self._merit(misses, tries) - self._merit(miss, self.rows)[:, None]

        best, moved = gain.argmax(1), gain.max(1) > 0
        taken = np.flatnonzero(moved) * tries.shape[1] + best[moved]
        self.rows[moved], self._queries[moved] = flat[taken], queries[taken]
        self._outputs[moved] = asked.seen.outputs(self._classes)[taken]
        self._distance = np.linalg.norm(goal - self._queries @ key_map.of_query, axis=1)
        self._combined = self.rows.copy()
        for change, helped in zip(changes.T, gain[:, :-1].T > 0, strict=True):
            self._combined[helped] = self._changed(self._combined[helped], change[helped])
        np.put_along_axis(self._failed, changes, True, axis=1)
        self._failed[moved] &= self._rng.random(self._failed[moved].shape) > RETRY

    def _changed(self, rows: Array, new_levels: Array) -> Array:
        rows = rows.copy()
        for level in (self._partner[new_levels], new_levels):
            rows[np.arange(len(rows)), self._levels.column[level]] = level
        return rows

    def _measure_jitter(self, rows: Array) -> Array | None:
        """TabPFN adds a hash of each row, which moves its query. A tiny change shows which way."""
        moved = nudged(self._levels.frame(rows))
        if moved is None:
            return None
        try:
            shift = self._space.embed(moved).queries - self._space.first.queries[: len(rows)]
        except (ValueError, KeyError):
            # A strict encoder refuses the moved rows, as it would refuse an attacker's.
            return None
        self.spent += len(rows)
        if np.square(shift).mean() < LEAST_JITTER:
            return None
        return np.asarray(shift.T @ shift / len(shift))

    def _match(self, queries: Array) -> tuple[Array, Array]:
        """For each key, the nearest of the pool's queries and its distance."""
        keys = unit_length(self._space.keys)
        nearest, distance = pairwise_distances_argmin_min(keys, unit_length(queries))
        for _ in range(FIRST_MATCHINGS):
            key_map = self._learn_map(queries[nearest], distance)
            nearest, distance = pairwise_distances_argmin_min(
                self._goal(key_map), queries @ key_map.of_query
            )
        return nearest, distance

    def _learn_map(self, queries: Array, distance: Array) -> KeyMap:
        paired = np.argsort(distance)[: int(np.ceil(PAIRED_SHARE * len(distance)))]
        labels, keys = self._labels[paired], self._space.keys[paired]
        return KeyMap.learn(queries[paired], labels, keys, self._directions, self._jitter)

    def _goal(self, key_map: KeyMap) -> Array:
        """Where each row's query should land."""
        return np.asarray(self._space.keys @ key_map.of_key - self._labels @ key_map.of_label)

    def _remember(self, rows: Array, queries: Array) -> None:
        for start in range(0, len(rows), ROWS_AT_ONCE):
            part = slice(start, start + ROWS_AT_ONCE)
            indicators = self._levels.indicators(rows[part])
            self._gram += indicators.T @ indicators
            self._moments += indicators.T @ queries[part]
        self.spent += len(rows)

    def _merit(self, miss: Array, rows: Array) -> Array:
        """The log of how likely the rows are, from their distance and their cells' shares."""
        likelihood = -SHARPNESS * miss.shape[-1] * np.log(np.square(miss).sum(-1) + 1e-9)
        return np.asarray(likelihood + self._log_share[rows].sum(-1))

    def _promising_changes(self, miss: Array, key_map: KeyMap) -> Array:
        """For each row, new levels in different columns."""
        effects = solve(self._gram.astype(float), self._moments, assume_a="pos") @ key_map.of_query
        has_partner = self._partner != np.arange(len(self._levels))
        effects[has_partner] += effects[self._partner[has_partner]]
        present = self.rows[:, self._levels.column]
        towards = miss @ effects.T
        towards -= np.take_along_axis(towards, present, axis=1)
        overlap = effects @ effects.T
        lengths, level = np.diag(overlap), np.arange(len(self._levels))
        stride = lengths + lengths[present] - 2 * overlap[present, level]
        nearer = (2 * towards - CAUTION * stride) / (np.square(miss).sum(1, keepdims=True) + 1e-9)
        gain = SHARPNESS * miss.shape[1] * nearer + self._log_share - self._log_share[present]
        gain[self._failed | (present == level)] = -np.inf
        best = np.column_stack([own[gain[:, own].argmax(1)] for own in self._levels.of_column])
        order = np.argsort(-np.take_along_axis(gain, best, axis=1), axis=1)[:, :CHANGES]
        return np.take_along_axis(best, order, axis=1)
