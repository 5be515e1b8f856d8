"""Attacks on the predicted class alone (Yeom et al. 2018; Choquette-Choo et al. 2021).

A member is predicted right more often, and must be moved further before the answer changes.
"""

from functools import partial
from operator import itemgetter

import numpy as np

from tabaudit.arrays import Array
from tabaudit.game.signals import NotApplicable, Scene, Sensor, Signal, Signals
from tabaudit.threats.membership import lira
from tabaudit.threats.membership.attack import Attack
from tabaudit.threats.membership.moves import Moves, answers_to_moves

CORRECT, HOLDS = Signal("correct", "labels"), Signal("holds_when_moved", "labels")


class Labels(Sensor):
    access = "labels"

    def read(self, scene: Scene) -> Signals:
        if scene.seen.labels is None or scene.classes is None:
            raise NotApplicable("a regressor gives no labels")
        return {CORRECT: _is_right(scene, scene.seen.labels)}


class Boundary(Sensor):
    access = "labels"

    def read(self, scene: Scene) -> Signals:
        moved = answers_to_moves(scene)
        right = np.array([_is_right(scene, seen.labels) for seen in moved])
        near, far = np.array_split(right, 2)
        own = _is_right(scene, scene.seen.labels)
        return {
            HOLDS: (own + right.sum(0)) / (1 + len(right)),
            Signal("holds_nearby", self.access): near.mean(0),
            # A small island of the right label is what a memorized row leaves.
            Signal("island", self.access): own - far.mean(0),
        }


def _is_right(scene: Scene, labels: Array | None) -> Array:
    return np.asarray(np.asarray(labels, dtype=object) == scene.queries.y.astype(object), float)


ATTACKS = [
    Attack("correctness", "labels", itemgetter(CORRECT), "Whether the label is right", (Labels,)),
    Attack(
        "boundary",
        "labels",
        partial(lira.online, signal=HOLDS),
        "How far the query must move before the label changes, against the references",
        (Moves, Boundary),
        needs_references=True,
    ),
]
