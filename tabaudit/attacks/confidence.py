"""LOSS (Yeom et al. 2018): a model is surer of the rows that it holds."""

from tabaudit.attacks.evidence import Attack

ATTACKS = [
    Attack(
        "loss", "probabilities", lambda e: e.signal("confidence"), "Confidence in the true label"
    )
]
