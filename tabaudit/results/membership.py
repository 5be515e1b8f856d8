"""What the membership attacks found."""

from collections.abc import Mapping
from dataclasses import dataclass

from tabaudit.access import Access
from tabaudit.results.base import Interval, Result
from tabaudit.results.figures import AttackResult, Estimate, Group


@dataclass(frozen=True)
class NotRun:
    access: Access
    reason: str
    failed: bool
    """It should have run. Otherwise it has nothing to work on here."""


@dataclass(frozen=True, kw_only=True)
class Holdings:
    """What whoever gets the fitted object finds in it."""

    rows_verbatim: int = 0
    """People whose row is in the context as it was, beyond what chance explains."""
    rows_nearly: int = 0
    """Those whose row is there with one value changed, or slightly moved."""
    identifying_values: int = 0
    """Real names, addresses and the like in the context."""
    rows_stored: int = 0
    """Members of whom the object holds a copy anywhere, scaled or not."""
    stored_in: tuple[str, ...] = ()
    """The attributes that hold them."""
    unexplained: tuple[str, ...] = ()
    """Attributes with an entry for each member that is no copy, or that could not be searched."""


class Retrial(Result):
    """The most suspect people and small groups, tried again on fresh contexts."""

    people: int
    """The people who were tried again."""
    groups: int
    """The small groups that were."""
    fits: int
    """The fresh contexts. It stops once every suspect is cleared."""
    people_exposed: int
    """Those whose side was guessed right in every one."""
    columns_of_exposed_groups: tuple[str, ...]
    """For each group that is surely beyond the limit, the column that defines it."""


class Stakes(Result):
    """The strongest attack at 1% false alarms, counted in people."""

    people: int
    """The people in one context."""
    people_found: int
    """How many of them the attack is expected to find."""
    prior: float
    """The share of members among those whom the attacker asks about, from `--prior`."""
    precision: float
    """The share of members among those whom it then flags."""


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
    without_context: AttackResult | None = None
    """At the verdict's level, the best attack for someone who knows no other member."""
    stakes: Stakes | None = None
    """Null below 100 non-members."""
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
