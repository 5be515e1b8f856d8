"""For a member, the heads agree on one row. The attack needs no known member to learn from."""

from operator import itemgetter

from torch import Tensor

from tabaudit.game.signals import CouldNotRead, NotApplicable, Scene, Sensor, Signal, Signals
from tabaudit.models.readers import Summary
from tabaudit.models.sketch import Sketch
from tabaudit.threats.membership.attack import Attack

CONSENSUS = Signal("consensus", "attention")


def shared_sketch(summary: Summary) -> Sketch:
    if not summary.shares_context:
        raise NotApplicable("the queries share no context to match against")
    if summary.sketch is None or summary.sketch.is_empty:
        raise CouldNotRead("there were too few queries in each call to match them")
    return summary.sketch


def consensus_signals(summary: Summary) -> dict[Signal, Tensor]:
    near = shared_sketch(summary).nearest
    # The best match counts for most, less how close a second row, or a second query, comes.
    consensus = 2 * near.best - near.runner_up / 2 - near.crowding / 2
    return {
        Signal("cosine", "attention"): near.best,
        Signal("cosine_gap", "attention"): near.best - near.runner_up,
        CONSENSUS: consensus,
    }


class Consensus(Sensor):
    access = "attention"

    def read(self, scene: Scene) -> Signals:
        return scene.attention.read(consensus_signals)


ATTACKS = [
    Attack(
        "consensus",
        "attention",
        itemgetter(CONSENSUS),
        "How clearly all heads together single out one row",
        (Consensus,),
    )
]
