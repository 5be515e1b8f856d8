"""AMIA (Carvalho and Cordy, arXiv 2606.26021): a member's attention peaks on its own key."""

from operator import itemgetter

import torch
from torch import Tensor

from tabaudit.arrays import Array
from tabaudit.game.evidence import Evidence
from tabaudit.game.signals import Scene, Sensor, Signal, Signals
from tabaudit.models.readers import Summary
from tabaudit.threats.membership.attack import Attack

AMIA, ENTROPY = Signal("amia", "attention"), Signal("entropy", "attention")


def peak_signals(summary: Summary) -> dict[Signal, Tensor]:
    """The means over all heads, then each layer's and each head's own."""
    layers = summary.by_layer()
    entropies = [layer.entropy_M.expand_as(layer.peaks_HM) for layer in layers.values()]
    agreements = [layer.agreement_M for layer in layers.values()]
    signals = {
        AMIA: summary.mean_peak(),
        ENTROPY: torch.cat(entropies).mean(0),
        Signal("agreement", "attention"): torch.stack(agreements).mean(0),
    }
    for name, layer in layers.items():
        for head, peak in enumerate(layer.peaks_HM, start=1):
            signals[Signal("peak", "attention", name, head)] = peak
        signals[Signal("entropy", "attention", name)] = layer.entropy_M
        signals[Signal("agreement", "attention", name)] = layer.agreement_M
    return signals


class Peaks(Sensor):
    access = "attention"

    def read(self, scene: Scene) -> Signals:
        return scene.attention.read(peak_signals)


def focus(evidence: Evidence) -> Array:
    return -evidence[ENTROPY]


ATTACKS = [
    Attack("amia", "attention", itemgetter(AMIA), "Each head's largest weight, averaged", (Peaks,)),
    Attack("amia_entropy", "attention", focus, "How focused the heads are", (Peaks,)),
]
