"""Estimators that wrap an estimator."""

from tabaudit.defenses.base import Defense
from tabaudit.defenses.description import Guarantee, Option
from tabaudit.defenses.k_anonymous import KAnonymousContext
from tabaudit.defenses.keys import AggregatedKeys, AttentionDropout, GatedKeys
from tabaudit.defenses.outputs import Hamp, RoundedOutput
from tabaudit.defenses.private import PrivateContext
from tabaudit.defenses.registry import DEFENSES, make_defense, register_defense
from tabaudit.defenses.sampled_attention import PrivateAttention, private_attention

__all__ = [
    "DEFENSES",
    "AggregatedKeys",
    "AttentionDropout",
    "Defense",
    "GatedKeys",
    "Guarantee",
    "Hamp",
    "KAnonymousContext",
    "Option",
    "PrivateAttention",
    "PrivateContext",
    "RoundedOutput",
    "make_defense",
    "private_attention",
    "register_defense",
]

register_defense(KAnonymousContext)
register_defense(AggregatedKeys)
register_defense(GatedKeys)
register_defense(PrivateContext)
register_defense(AttentionDropout)
register_defense(Hamp)
register_defense(RoundedOutput)
register_defense(PrivateAttention)
