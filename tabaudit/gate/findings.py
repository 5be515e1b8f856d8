"""All that the judge is told."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tabaudit.access import Access
from tabaudit.results.figures import AttackResult, Group, Leak, Utility
from tabaudit.results.membership import Control


@dataclass(frozen=True, kw_only=True)
class Circumstances:
    """What is known about a run before its figures. The defaults are those of a proper gate."""

    model_named: bool = True
    full_strength: bool = True
    other_context_size: int | None = None
    """The audited size, if it is not the deployed one."""
    sampled: bool = False
    hidden_model: bool = False
    """An in-context model sits where its attention can't be read, and that was not ruled out."""
    doubts_about_input: Sequence[str] = ()
    """Sentences from whatever read the table or the context file."""


@dataclass(frozen=True, kw_only=True)
class Findings:
    rows: int
    strongest: Mapping[Access, AttackResult]
    attacks: Mapping[str, AttackResult]
    utility: Utility
    groups: Sequence[Group] = ()
    controls: Mapping[str, Control] = field(default_factory=dict)
    epsilon_bound: float = 0.0
    claimed_epsilon: float | None = None
    rows_verbatim: int = 0
    classes_in_context: int | None = None
    """None for a regressor."""
    fresh_fits: Leak | None = None
    """Where one given object was audited: the leak of new fits on the same rows."""
    circumstances: Circumstances = field(default_factory=Circumstances)
