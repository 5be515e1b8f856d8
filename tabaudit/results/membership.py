"""What the membership attacks found."""

from collections.abc import Mapping

from tabaudit.access import Access
from tabaudit.results.base import Interval, Result
from tabaudit.results.figures import AttackResult, Estimate, Group


class Control(Result):
    """A check of the audit itself."""

    auc: float
    """The AUC of the attack in this check."""
    auc_interval: Interval
    """Its 95% interval."""
    held: bool
    """No audit passes unless this is true."""
    meaning: str
    """What had to hold."""

    @property
    def area(self) -> Estimate:
        return Estimate(self.auc, *self.auc_interval)


class EpsilonBound(Result):
    """No claim of differential privacy with a smaller epsilon can be true. It is no guarantee."""

    lower_bound: float
    """0 if the audit refutes no epsilon."""
    confidence: float
    """The confidence of the bound."""
    delta: float
    """The delta that it allows for."""
    pairs: int
    """The pairs of people behind it."""
    relation: str
    """How two neighboring tables differ."""


class Calibration(Result):
    """Stated `risk` against observed membership, in tenths."""

    stated: tuple[float, ...]
    """The mean risk in each tenth."""
    observed: tuple[float, ...]
    """The share of members there."""
    share: tuple[float, ...]
    """The share of queries there."""
    mean_error: float
    """The mean gap between stated and observed."""


class Curve(Result):
    """Points on a ROC curve."""

    fpr: tuple[float, ...]
    """Shares of non-members wrongly flagged."""
    tpr: tuple[float, ...]
    """The share of members found at each."""


class Histograms(Result):
    """Shares in 20 bins of `risk`."""

    members: tuple[float, ...]
    """Of queries that were in the context."""
    non_members: tuple[float, ...]
    """Of queries that were not."""
    rows: tuple[float, ...]
    """Of the rows in rows.csv."""


class MembershipFinding(Result):
    """The fields on membership, which stand at the top level of an audit."""

    attacks: Mapping[str, AttackResult]
    """Every attack that ran, by name."""
    strongest: Mapping[Access, AttackResult]
    """For each access level that the model has, the best attack open to it."""
    not_run: Mapping[str, str]
    """Every attack that did not run, with the reason."""
    unique_rows_verbatim: int | None
    """Real rows that are in the context as they were. Null if the context was not attacked."""
    groups: tuple[Group, ...]
    """Each class and `--by` group, worst first."""
    controls: Mapping[str, Control]
    """`no_members`, `planted_leak` and, with a holdout, `same_population`."""
    epsilon: EpsilonBound
    calibration: Calibration
    heads: Mapping[str, tuple[float, ...]]
    """For each layer, the AUC of each head's largest weight."""
    curves: Mapping[str, Curve]
    """For each access level, and for AMIA alone."""
    histograms: Histograms
