"""For a member, the heads agree on one row. Neither attack needs a known member to learn from."""

from tabaudit.attacks.evidence import Attack

_TOO_SMALL = "the queries share no context to match against"
ATTACKS = [
    Attack(
        "consensus",
        "attention",
        lambda evidence: evidence.signal("consensus", _TOO_SMALL),
        "How clearly all heads together single out one row",
    ),
    Attack(
        "alignment",
        "attention",
        lambda evidence: evidence.signal("alignment", _TOO_SMALL),
        "Whether a row holds the very key that this query's row would have",
    ),
]
