"""Estimators that wrap an estimator."""

import inspect
from typing import Any

from tabaudit.defenses.base import Defense
from tabaudit.defenses.k_anonymous import KAnonymousContext
from tabaudit.defenses.keys import AggregatedKeys, AttentionDropout, GatedKeys
from tabaudit.defenses.outputs import Hamp, RoundedOutput
from tabaudit.defenses.private import PrivateContext
from tabaudit.defenses.sampled_attention import PrivateAttention, private_attention
from tabaudit.errors import AuditError, suggestion
from tabaudit.models import nesting

__all__ = [
    "AggregatedKeys", "AttentionDropout", "Defense", "GatedKeys", "Hamp", "KAnonymousContext",
    "PrivateAttention", "PrivateContext", "RoundedOutput", "make_defense", "private_attention",
]  # fmt: skip

DEFENSES: dict[str, type[Defense]] = {
    kind.name: kind
    for kind in (
        KAnonymousContext,
        AggregatedKeys,
        GatedKeys,
        PrivateContext,
        AttentionDropout,
        Hamp,
        RoundedOutput,
        PrivateAttention,
    )
}


def settings_of(name: str) -> list[str]:
    if name not in DEFENSES:
        raise AuditError(
            f"There is no defense {name!r}.{suggestion(name, DEFENSES)} Known: "
            f"{', '.join(DEFENSES)}."
        )
    return list(inspect.signature(DEFENSES[name]).parameters)[1:]


def make_defense(name: str, estimator: Any, **settings: Any) -> Defense:
    """Settings that are None keep their defaults."""
    given = {key: value for key, value in settings.items() if value is not None}
    if foreign := sorted(set(given) - set(settings_of(name))):
        raise AuditError(f"The defense {name!r} has no setting --{foreign[0]}.")
    if name == PrivateContext.name and "epsilon" not in given:
        raise AuditError("The defense 'private' needs --epsilon.")
    if DEFENSES[name].edits_attention and not nesting.shows_attention(estimator):
        raise AuditError(f"The defense {name!r} edits attention: use TabPFN, TabICL or TabDPT.")
    return DEFENSES[name](estimator, **given)
