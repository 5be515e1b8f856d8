"""Attacks on the positions and weights of the most attended rows.

A member's own row is on top. No other query weighs that row as heavily, and any change to the
member's query takes weight off it.
"""

from operator import itemgetter

import numpy as np
import pandas as pd

from tabaudit.arrays import Array
from tabaudit.game.signals import NotApplicable, Scene, Sensor, Signal, Signals
from tabaudit.models.observation import Observation, TopRows
from tabaudit.threats.membership.attack import Attack
from tabaudit.threats.membership.moves import Moves, answers_to_moves

TOP_WEIGHT, LEAD = Signal("top_weight", "neighbors"), Signal("lead_over_rivals", "neighbors")
PEAK = Signal("peak_among_moves", "neighbors")
TINY = 1e-12


class TopWeights(Sensor):
    access = "neighbors"

    def read(self, scene: Scene) -> Signals:
        top = _top(scene.seen)
        logs = np.log(top.weights + TINY)
        rival, rivals = _rivals(top)
        return {
            TOP_WEIGHT: logs[:, 0],
            Signal("top_gap", self.access): logs[:, 0] - logs[:, min(1, logs.shape[1] - 1)],
            Signal("top_spread", self.access): logs[:, 0] - logs[:, -1],
            LEAD: logs[:, 0] - np.log(rival + TINY),
            Signal("rivals", self.access): np.log1p(rivals),
        }


class Changes(Sensor):
    """What the nudged and blanked queries of other attacks do to the top row's weight."""

    access = "neighbors"

    def read(self, scene: Scene) -> Signals:
        own = _top(scene.seen)
        return {
            Signal(f"top_drop_{name}", self.access): _drops(own, _top(scene.varied[name]))
            for name in ("nudged", "blank 0")
            if name in scene.varied
        }


class Steadiness(Sensor):
    access = "neighbors"

    def read(self, scene: Scene) -> Signals:
        own, moved = _top(scene.seen), [_top(seen) for seen in answers_to_moves(scene)]
        drops = np.array([_drops(own, top) for top in moved])
        stays = np.array([top.positions[:, 0] == own.positions[:, 0] for top in moved])
        near, far = np.array_split(drops, 2)
        return {
            PEAK: drops.min(0),
            Signal("top_stays", self.access): stays.mean(0),
            Signal("top_falls", self.access): (drops > 0).mean(0),
            Signal("top_drop_nearby", self.access): near.mean(0),
            Signal("top_drop_far", self.access): far.mean(0),
        }


def _top(seen: Observation) -> TopRows:
    if seen.top is None:
        raise NotApplicable("the model shows no neighbors")
    return seen.top


def _drops(own: TopRows, changed: TopRows) -> Array:
    """How much the top row's log-weight falls. Out of the list, it is below the last one shown."""
    listed = changed.positions == own.positions[:, :1]
    weight = np.where(listed.any(1), (changed.weights * listed).sum(1), changed.weights[:, -1] / 2)
    return np.asarray(np.log((own.weights[:, 0] + TINY) / (weight + TINY)))


def _rivals(top: TopRows) -> tuple[Array, Array]:
    """The most weight that another query puts on each query's top row, and how many share it."""
    claims = pd.DataFrame({"row": top.positions.ravel(), "weight": top.weights.ravel()})
    by_row = claims.sort_values("weight", ascending=False).groupby("row")
    own_row, own_weight = top.positions[:, 0], top.weights[:, 0]
    heaviest, second = (by_row.nth(n).set_index("row")["weight"].reindex(own_row) for n in (0, 1))
    # A row that no other query lists gets less than their lists' last weights.
    second = second.fillna(np.median(top.weights[:, -1]) / 2)
    rival = np.where(heaviest > own_weight, heaviest, second)
    return rival, np.bincount(own_row)[own_row] - 1


ATTACKS = [
    Attack(
        "top_weight",
        "neighbors",
        itemgetter(TOP_WEIGHT),
        "The weight of the most attended row",
        (TopWeights, Changes),
    ),
    Attack(
        "top_rivals",
        "neighbors",
        itemgetter(LEAD),
        "That, against other queries that share the row",
        (TopWeights,),
    ),
    Attack(
        "top_steadiness",
        "neighbors",
        itemgetter(PEAK),
        "Whether every small move of the query takes weight off its top row",
        (Moves, Steadiness),
    ),
]
