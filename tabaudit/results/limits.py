"""How much may leak."""

from dataclasses import dataclass

from tabaudit.errors import AuditError
from tabaudit.results.figures import FALSE_ALARMS


@dataclass(frozen=True)
class Limits:
    """This tool's defaults, and no regulator's."""

    max_auc: float = 0.60
    """The limit on the membership attack's AUC."""
    max_tpr: float = 0.05
    """The limit on the share of members found at 1% false alarms."""
    min_accuracy: float | None = None
    """The least accuracy, or R² for a regressor."""

    def __post_init__(self) -> None:
        if not (0.5 < self.max_auc <= 1 and FALSE_ALARMS < self.max_tpr <= 1):
            raise AuditError(
                "Limits are fractions above chance: --max-auc in (0.5, 1], --max-tpr in (0.01, 1]."
            )
        if self.min_accuracy is not None and not 0 <= self.min_accuracy <= 1:
            raise AuditError("--min-accuracy is a fraction between 0 and 1.")

    @property
    def limits_rates(self) -> bool:
        """A limit of 1 lifts every check on how many members are found."""
        return self.max_tpr < 1
