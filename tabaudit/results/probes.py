"""The results of the probes."""

from collections.abc import Mapping
from typing import Literal

from tabaudit.access import Access
from tabaudit.results.base import Result
from tabaudit.results.envelope import Envelope, ModelInfo
from tabaudit.results.figures import AttackResult
from tabaudit.results.harms import ThreatResult
from tabaudit.results.membership import Control

Cell = bool | int | float | str | None
Line = Mapping[str, Cell]
"""One line of a table that is shown, by heading."""


class ProbeResult(Envelope):
    """The fields of every probe's report."""

    alarm: bool
    """Whether the probe found what it looks for."""
    findings: tuple[str, ...]
    """Plain sentences. The first is the headline."""
    tables: Mapping[str, tuple[Line, ...]]
    """What the report shows, by title."""
    notes: tuple[str, ...]
    """What was assumed about the data."""
    inconclusive: bool = False
    """Whether there were too few rows to tell."""
    figures: Mapping[str, int | float | None] = {}
    """The numbers that go to MLflow."""


class Tuning(Result):
    """How the weights were tuned: here, with these settings, or beforehand."""

    epochs: int | None = None
    """`--epochs`."""
    learning_rate: float | None = None
    """`--learning-rate`."""
    tuned: ModelInfo | None = None
    """The checkpoint given as `--tuned`."""


class FinetuningResult(ProbeResult):
    """The report of `probe finetuning`. Members are the tuning rows."""

    kind: Literal["finetuning"]
    tuning: Tuning
    access: Access
    """Always `probabilities`."""
    attacks: Mapping[str, AttackResult]
    strongest: Mapping[Access, AttackResult]
    controls: Mapping[str, Control]


class ExtractionResult(ProbeResult):
    """The report of `probe extraction`."""

    kind: Literal["extraction"]
    applies: bool
    """Whether the model has more outputs than hidden units."""
    hidden_size: int | None
    """The width that the attack found."""
    true_hidden_size: int | None = None
    """The real width."""
    layer_error: float | None = None
    """The relative error of the recovered layer."""


class ReconstructionResult(ProbeResult):
    """The report of `probe reconstruction`. It holds no rebuilt row."""

    kind: Literal["reconstruction"]
    threats: Mapping[str, ThreatResult]
    """`reconstruction` alone."""
    context_size: int
    """The rows in each of the two contexts."""
    queries: int
    """The queries sent to each."""
    cells_right: float | None
    """The share of the contexts' cells that came out right; null if a defense replaced the rows."""


class BackdoorResult(ProbeResult):
    """The report of `probe backdoor`."""

    kind: Literal["backdoor"]
    backdoor_found: bool
    """The same as `alarm`."""
    rows: tuple[int, ...]
    """The suspect rows, counted from 0."""
    trigger: Mapping[str, str] | None = None
    """The values that they share, by column."""
    label: str | None = None
    """Their label."""
    flip_rate: float | None = None
    """The share of other rows that the trigger flips to that label."""
    flip_rate_without_them: float | None = None
    """The same with the suspect rows removed."""
