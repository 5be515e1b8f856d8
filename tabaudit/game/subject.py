"""What is audited."""

from dataclasses import dataclass, replace

import joblib
from sklearn.base import is_regressor

from tabaudit.access import Access
from tabaudit.arrays import Rows
from tabaudit.data.sameness import row_hashes
from tabaudit.errors import without_quoting_data
from tabaudit.estimators import Estimator
from tabaudit.models import identity, nesting
from tabaudit.models.weights import with_own_weights
from tabaudit.results.envelope import ModelInfo


@dataclass(frozen=True)
class Subject:
    """References are always fresh fits of `estimator`."""

    estimator: Estimator
    info: ModelInfo
    key: str
    """Changes with the model's settings, code and weights."""
    fitted: Estimator | None = None
    """The very object to audit, in place of a fit on the members."""
    release: Rows | None = None
    """The rows in `fitted`, if they are not the members."""

    @classmethod
    def of(
        cls, estimator: Estimator, fitted: Estimator | None = None, release: Rows | None = None
    ) -> "Subject":
        with without_quoting_data("The model can't be loaded or copied"):
            estimator = with_own_weights(estimator)
            info = identity.describe(estimator if fitted is None else fitted)
            released = None if release is None else row_hashes(*release)
            key = joblib.hash((identity.fingerprint(estimator), info.weights_sha256, released))
        return cls(estimator, info, key, fitted, release)

    @property
    def refitted(self) -> "Subject":
        return replace(self, fitted=None, release=None)

    @property
    def shows_attention(self) -> bool:
        return nesting.shows_attention(self.estimator)

    @property
    def rows_differ(self) -> bool:
        return self.release is not None or nesting.changes_rows(self.estimator)

    @property
    def default_access(self) -> Access:
        return "attention" if self.shows_attention else "probabilities"

    def levels_for(self, access: Access | None) -> tuple[Access, ...]:
        """Those at which there is something to see. Any object can be opened, if that is asked."""
        levels: list[Access] = ["probabilities"]
        if not is_regressor(nesting.core(self.estimator)):
            levels.insert(0, "labels")
        if self.shows_attention:
            levels += ["neighbors", "attention"]
        if self.shows_attention or self.rows_differ or access == "context":
            levels.append("context")
        return tuple(levels)

    @property
    def levels(self) -> tuple[Access, ...]:
        return self.levels_for(None)
