"""What a model is held to."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

from tabaudit.access import Access, levels_up_to
from tabaudit.errors import AuditError
from tabaudit.results.limits import Limits

# A written file can be passed around, so the model built on it is held to more than the gate asks.
LIMITS_OF_A_MODEL_ON_A_FILE = Limits(max_auc=0.55, max_tpr=0.03)


@dataclass(frozen=True)
class WantedLimits:
    """The limits that the user set. Each command has its own defaults for the rest."""

    max_auc: float | None = None
    max_tpr: float | None = None
    min_accuracy: float | None = None
    max_advantage: float | None = None

    def require_valid(self) -> None:
        self.over(Limits())
        if self.max_advantage is not None and not 0 < self.max_advantage <= 1:
            raise AuditError("--max-advantage is a fraction above 0 and at most 1.")

    @property
    def given(self) -> dict[str, float]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def over(self, defaults: Limits) -> Limits:
        own = {name: value for name, value in self.given.items() if hasattr(defaults, name)}
        return replace(defaults, **own)


@dataclass(frozen=True)
class Policy:
    access: Access
    """The level that the verdict is for."""
    limits_by_level: Mapping[Access, Limits]
    """For `access`, and for any level below it that has stricter limits."""
    file_may_travel: bool = False
    """A clear leak at `context` fails too, whatever `access` is."""
    max_advantage: float | None = None
    """For every threat beyond membership. None leaves each its own limit."""

    @property
    def limits(self) -> Limits:
        return self.limits_by_level[self.access]

    @property
    def covers_context(self) -> bool:
        return self.access == "context" or self.file_may_travel


def gate_policy(access: Access, wanted: WantedLimits, file_may_travel: bool = False) -> Policy:
    """That of `score` and `check`."""
    return Policy(access, {access: wanted.over(Limits())}, file_may_travel, wanted.max_advantage)


def defend_policy(access: Access, wanted: WantedLimits) -> Policy:
    limits = {
        level: wanted.over(Limits() if level == "context" else LIMITS_OF_A_MODEL_ON_A_FILE)
        for level in levels_up_to(access)
    }
    return Policy(access, limits, max_advantage=wanted.max_advantage)
