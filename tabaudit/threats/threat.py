"""A threat asks one question about members and others alike."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from tabaudit.access import Access
from tabaudit.game.play import Game, Played
from tabaudit.results.figures import DEFAULT_PRIOR
from tabaudit.results.limits import Limits

Finding = TypeVar("Finding")


@dataclass(frozen=True)
class Scope:
    """What an audit covers."""

    levels: Sequence[Access]
    """Those that are measured."""
    access: Access
    """The one that the verdict is for."""
    limits: Limits
    widest_access: Access = "context"
    """`context` for a file that may travel, and otherwise `access`."""
    prior: float = DEFAULT_PRIOR
    max_advantage: float | None = None
    """The user's limit for every threat beyond membership."""


@dataclass(frozen=True, kw_only=True)
class Threat(ABC, Generic[Finding]):
    name: str
    question: str
    """As the report puts it to its reader."""

    @abstractmethod
    def prepare(self, game: Game, scope: Scope) -> Game:
        """The game, with what each round must record for this threat."""

    @abstractmethod
    def find(self, played: Played, scope: Scope) -> Finding:
        """The figures for members and others, with their intervals."""
