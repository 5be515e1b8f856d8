"""AMIA (Carvalho and Cordy, arXiv 2606.26021): a member's attention peaks on its own key."""

from tabaudit.attacks.evidence import Attack

ATTACKS = [
    Attack("amia", "attention", lambda e: e.signal("amia"), "Each head's largest weight, averaged"),
    Attack(
        "amia_entropy", "attention", lambda e: -e.signal("entropy"), "How focused the heads are"
    ),
]
