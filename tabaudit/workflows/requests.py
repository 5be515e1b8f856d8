"""One request for each command. The command line and Python build the same ones."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Integral
from pathlib import Path
from typing import TypeVar

import pandas as pd
from pydantic import JsonValue

from tabaudit.access import DEFAULT_TOP_K, LEVELS, Access
from tabaudit.arrays import ColumnName
from tabaudit.data.columns import find_column
from tabaudit.data.table import Table
from tabaudit.defenses.description import Settings
from tabaudit.errors import AuditError, flag_of
from tabaudit.estimators import Estimator
from tabaudit.execution.progress import Meter
from tabaudit.execution.runner import Runner
from tabaudit.execution.shelf import Shelf
from tabaudit.execution.workers import Workers
from tabaudit.gate.policy import WantedLimits
from tabaudit.results.envelope import Source
from tabaudit.results.figures import DEFAULT_PRIOR
from tabaudit.threats.membership.retrial import ROUNDS as RETRIAL_ROUNDS
from tabaudit.workflows.consent import require_consent
from tabaudit.workflows.planning import context_size, deployed_size, planned_fits, tosses_of_draws

# The audit before the defense, and a usual search.
FITS_AROUND_THE_FULL_AUDIT = 40
Options = TypeVar("Options")


def picked(kind: type[Options], given: Mapping[str, object]) -> Options:
    """A dataclass from those of `given` that name its fields. None leaves a field's default."""
    names = [known.name for known in fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: given[name] for name in names if given.get(name) is not None})


@dataclass(frozen=True)
class Inputs:
    """What a command works on: read from files, or passed by a program."""

    table: Table
    model: Estimator
    model_named: bool = True
    source: Path | None = None
    """The file that the table came from."""
    shelf: Shelf | None = None
    """Where finished fits wait, if an interrupted run should go on."""
    sources: Mapping[str, Source] = field(default_factory=dict)
    """For the report, by role."""
    spare_processes: int = 1
    """How many may fit the model side by side, unless the request says."""


@dataclass(frozen=True, kw_only=True)
class Request:
    rows: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        _require_whole("seed", self.seed, least=0)
        _require_whole("rows", self.rows, least=1)


@dataclass(frozen=True, kw_only=True)
class GameRequest(Request, ABC):
    access: Access | None = None
    max_auc: float | None = None
    max_tpr: float | None = None
    min_accuracy: float | None = None
    top_k: int = DEFAULT_TOP_K
    jobs: int | None = None
    scheduler: str | None = None
    allow_upload: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.access is not None and self.access not in LEVELS:
            raise AuditError(f"--access must be one of {', '.join(LEVELS)}.")
        _require_whole("top-k", self.top_k, least=1)
        self.limits.require_valid()

    @property
    def limits(self) -> WantedLimits:
        return WantedLimits(self.max_auc, self.max_tpr, self.min_accuracy)

    def runner(self, inputs: Inputs) -> Runner:
        """Every workflow asks for it before its first fit, so that none sends rows unasked."""
        how_often = self.in_words(self.fits(inputs.table))
        require_consent(inputs.model, self.scheduler, how_often, self.allow_upload)
        return Runner(self._workers(inputs), inputs.shelf, Meter())

    @property
    def is_long(self) -> bool:
        """Whether it may take enough fits to start processes for."""
        return True

    def _workers(self, inputs: Inputs) -> Workers:
        if self.jobs is None and self.scheduler is None and self.is_long:
            return Workers(inputs.spare_processes, unasked=True)
        return Workers(self.jobs or 1, self.scheduler, self.allow_upload)

    @abstractmethod
    def fits(self, table: Table) -> int:
        """About how often the model will be fitted."""

    def in_words(self, fits: int) -> str:
        return f"about {fits} times (and up to {RETRIAL_ROUNDS} more to follow up a finding)"


@dataclass(frozen=True, kw_only=True)
class VerdictRequest(GameRequest):
    """For the commands that ask every question, not only that of membership."""

    sensitive: Sequence[ColumnName] = ()
    max_advantage: float | None = None
    prior: float = DEFAULT_PRIOR

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.prior < 1:
            raise AuditError("--prior is a fraction between 0 and 1, such as 0.01 for 1 in 100.")

    @property
    def limits(self) -> WantedLimits:
        return replace(super().limits, max_advantage=self.max_advantage)

    def sensitive_columns(self, table: Table) -> tuple[ColumnName, ...]:
        names = pd.DataFrame(columns=[*table.X, table.target])
        return tuple(dict.fromkeys(find_column(names, name) for name in self.sensitive))


@dataclass(frozen=True, kw_only=True)
class AuditRequest(VerdictRequest):
    gate: bool = False
    """Audit at the deployed size and at full strength. A holdout implies it."""
    context_sizes: Sequence[int] = ()
    defense: str | None = None
    settings: Settings = field(default_factory=dict)
    """Of the defense. Without a name, they mean the default one."""
    context: Path | pd.DataFrame | None = None
    baseline: Path | None = None
    thorough: bool = False
    """Go on after a certain fail."""

    @property
    def is_long(self) -> bool:
        return self.gate

    def fits(self, table: Table) -> int:
        table = table.sample(self.rows, self.seed)
        full = self.gate or bool(table.held_out.any())
        wanted: Sequence[int | None] = self.context_sizes or [None]
        return sum(
            planned_fits(table, context_size(table, size, self.gate), full) for size in wanted
        )


@dataclass(frozen=True, kw_only=True)
class DefendRequest(VerdictRequest):
    context_size: int | None = None
    defense: str | None = None
    settings: Settings = field(default_factory=dict)
    """Those that the search must leave as they are."""
    output: Path | None = None

    def fits(self, table: Table) -> int:
        full_audit = planned_fits(table, deployed_size(table), True, tosses_of_draws(table))
        return full_audit + FITS_AROUND_THE_FULL_AUDIT

    def in_words(self, fits: int) -> str:
        return f"about {fits} times (and up to three times as often if it tries stronger settings)"


@dataclass(frozen=True, kw_only=True)
class SweepRequest(GameRequest):
    context_size: int | None = None
    defenses: Sequence[str] = ()
    values: Mapping[str, Sequence[JsonValue]] = field(default_factory=dict)
    """For each setting, the values to try."""

    def fits(self, table: Table) -> int:
        table = table.sample(self.rows, self.seed)
        size = context_size(table, self.context_size, gate=False)
        return planned_fits(table, size, bool(table.held_out.any()))

    def in_words(self, fits: int) -> str:
        return f"{fits} times for each setting"


@dataclass(frozen=True, kw_only=True)
class FinetuningRequest(Request):
    tuned: Estimator | None = None
    epochs: int = 30
    learning_rate: float = 1e-4


@dataclass(frozen=True, kw_only=True)
class ReconstructionRequest(Request):
    context_size: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_whole("context_size", self.context_size, least=1)


@dataclass(frozen=True, kw_only=True)
class BackdoorRequest(Request):
    trigger: Mapping[str, object] = field(default_factory=dict)
    """The values of a suspected trigger, by column."""


def _require_whole(name: str, value: object, least: int) -> None:
    if value is not None and not (isinstance(value, Integral) and int(value) >= least):
        raise AuditError(f"{flag_of(name)} must be a whole number from {least}.")
