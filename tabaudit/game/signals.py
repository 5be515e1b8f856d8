"""Signals, and the sensors that read them in each round."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar

import pandas as pd

from tabaudit.access import Access, includes
from tabaudit.arrays import Array, Rows, Task
from tabaudit.estimators import Estimator
from tabaudit.game.asking import Respondent
from tabaudit.models.observation import Attention, Observation


class NotApplicable(Exception):
    """There is nothing to work on here, for a reason that the text gives."""


class CouldNotRead(Exception):
    """A signal that an attacker could have was not read, so the audit can't pass."""


@dataclass(frozen=True)
class Signal:
    """One number for each query."""

    name: str
    access: Access
    layer: str | None = None
    head: int | None = None
    """Counted from 1."""
    part: int | None = None
    """Which of several of a kind, such as the probabilities of the classes."""

    @property
    def is_detail(self) -> bool:
        return self.layer is not None or self.part is not None

    @property
    def label(self) -> str:
        name = self.name if self.head is None else f"head {self.head}"
        return name if self.layer is None else f"{self.layer}/{name}"


Signals = dict[Signal, Array]


@dataclass(frozen=True)
class Briefing:
    """What the attacker knows before the game."""

    population: Rows
    """Rows like the members, with no word on who is one."""
    task: Task
    rows_differ: bool
    """Whether a defense made the context's rows."""
    access: Access = "context"
    """The level that the verdict is for."""
    in_context: bool = False
    """Whether the model is an in-context one, whose queries are costly."""
    in_pipeline: bool = False


@dataclass(frozen=True)
class Holding:
    """What whoever has the fitted object can read."""

    fitted: Estimator
    rows: Rows
    """The context."""
    queries: pd.DataFrame
    """The queries in the columns of `rows`, which a pipeline may have changed."""
    transform: Callable[[pd.DataFrame], pd.DataFrame] | None = None
    """Makes that change, if there is one."""

    def as_held(self, X: pd.DataFrame) -> pd.DataFrame:
        return X if self.transform is None else self.transform(X)


@dataclass(frozen=True)
class Scene:
    """One fitted model's answers to one round's queries."""

    queries: Rows
    classes: Array | None
    """None for a regressor."""
    seen: Observation
    varied: Mapping[str, Observation] = field(default_factory=dict)
    """The answers to every sensor's variations of the queries."""
    holding: Holding | None = None

    @property
    def attention(self) -> Attention:
        if self.seen.attention is None:
            raise NotApplicable("the model shows no attention")
        return self.seen.attention

    def up_to(self, access: Access) -> "Scene":
        return replace(
            self,
            seen=self.seen.up_to(access),
            varied={name: seen.up_to(access) for name, seen in self.varied.items()},
            holding=self.holding if includes(access, "context") else None,
        )


class Sensor(ABC):
    """Reduces a scene to signals, right where the model was fitted. One is made for each game."""

    access: ClassVar[Access]

    def __init__(self, briefing: Briefing) -> None:
        self.briefing = briefing

    @classmethod
    def name(cls) -> str:
        return f"{cls.__module__}.{cls.__qualname__}"

    def vary(self, queries: Rows, model: Respondent) -> Mapping[str, pd.DataFrame]:
        """Changed copies of the queries, by name. They are sent where there are references."""
        return {}

    def variation_count(self) -> int:
        """About how many copies `vary` gives, for estimates of time."""
        return 0

    @abstractmethod
    def read(self, scene: Scene) -> Signals:
        """May raise `NotApplicable` or `CouldNotRead`."""
