"""All that the judge is told."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tabaudit.access import Access
from tabaudit.results.drawn_file import FileTest
from tabaudit.results.figures import AttackResult, Group, Leak, Utility
from tabaudit.results.harms import Harm
from tabaudit.results.membership import Control, Holdings, NotRun, Retrial


@dataclass(frozen=True, kw_only=True)
class Circumstances:
    """What is known about a run before its figures. The defaults are those of a proper gate."""

    model_named: bool = True
    full_strength: bool = True
    other_context_size: int | None = None
    """The audited size, if it is not the deployed one."""
    sampled: bool = False
    weights_unknown: bool = False
    access_named: bool = True
    """Whether the user said what the attacker sees."""
    doubts_about_input: Sequence[str] = ()
    """Sentences from whatever read the table or the context file."""


@dataclass(frozen=True, kw_only=True)
class Findings:
    rows: int
    strongest: Mapping[Access, AttackResult]
    attacks: Mapping[str, AttackResult]
    utility: Utility
    not_run: Mapping[str, NotRun] = field(default_factory=dict)
    groups: Sequence[Group] = ()
    controls: Mapping[str, Control] = field(default_factory=dict)
    epsilon_bound: float = 0.0
    claimed_epsilon: float | None = None
    holdings: Holdings = field(default_factory=Holdings)
    classes_in_context: int | None = None
    """None for a regressor."""
    fresh_fits: Leak | None = None
    """Where one given object was audited: the leak of new fits on the same rows."""
    members_unlike_any_fit: int = 0
    """Where one given object was audited: those whom it answers as no new fit does."""
    came_with_rows: str | None = None
    """Where the model held rows of the table before the audit fitted it."""
    trained_elsewhere: str | None = None
    """Where a trained model sits that `fit` does not change."""
    file: FileTest | None = None
    """Where the figures are those of many draws of a defense: the test of the one file."""
    retrial: Retrial | None = None
    harms: Mapping[str, Harm] = field(default_factory=dict)
    hidden_models: Mapping[str, str | None] = field(default_factory=dict)
    """In-context models whose attention can't be read: their weights' hash, by where they sit."""
    circumstances: Circumstances = field(default_factory=Circumstances)
