"""What tabaudit needs to know about a family of in-context models.

This module can be imported without loading torch or any model library.
"""

from __future__ import annotations

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING

from sklearn.base import is_regressor

from tabaudit.arrays import Array, Task
from tabaudit.errors import AuditError
from tabaudit.estimators import Estimator, TableLike
from tabaudit.models.hashing import file_sha256

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor

    from tabaudit.models.tap import Tap

Header = Mapping[str, object]
"""The top-level entries of a checkpoint file."""


@dataclass(frozen=True)
class Release:
    """Official weights on the Hugging Face hub: (repository, file) for each task."""

    license: str
    classification: tuple[str, str]
    regression: tuple[str, str]
    gated: bool = False

    def source(self, task: Task) -> tuple[str, str]:
        return self.regression if task == "regression" else self.classification


@dataclass(frozen=True)
class Capacity:
    """The largest context that a model takes."""

    rows: float = math.inf
    columns: float = math.inf
    classes: float = math.inf


@dataclass(frozen=True)
class Facts:
    version: str
    weights: Path | None
    """The checkpoint, if one file holds exactly the weights that run."""
    capacity: Capacity = field(default_factory=Capacity)
    columns_per_member: float = math.inf
    """Beyond this, each ensemble member sees only a random part of the columns."""
    sha256_without_file: str | None = None
    """The hash of weights that are in several files, or in memory only."""

    @property
    def weights_sha256(self) -> str | None:
        """The hash of the weights that run. For one checkpoint, it is the file's."""
        return self.sha256_without_file if self.weights is None else file_sha256(self.weights)


class Family(ABC):
    """The adapter for one library's estimators. `register_family` shows how to add one."""

    library: str
    """The top-level package that defines the estimators."""
    releases: Mapping[str, Release] = MappingProxyType({})
    """Official weights, by the name that `load_model` takes."""

    def owns(self, estimator: object) -> bool:
        packages = [kind.__module__.partition(".")[0] for kind in type(estimator).__mro__]
        return self.library in packages

    @abstractmethod
    def facts(self, estimator: Estimator) -> Facts:
        """Refuses an architecture that `hook` does not know."""

    @abstractmethod
    def hook(self, fitted: Estimator, tap: Tap, stack: ExitStack) -> None:
        """Connect the estimator to the tap. Everything is undone when the stack closes."""

    def reads(self, header: Header) -> bool:
        """Whether a checkpoint with these top-level entries is one of this family's."""
        return False

    def build(self, weights: Path, task: Task, estimators: int | None, device: str) -> Estimator:
        """An unfitted estimator, for a release or for a checkpoint that this family `reads`."""
        raise AuditError(f"The adapter for {self.library} can't build a model from a file.")

    def adapt(self, estimator: Estimator) -> Estimator:
        """The estimator with scikit-learn's manners, if it lacks them."""
        return estimator

    def with_own_weights(self, estimator: Estimator) -> Estimator:
        """An estimator whose clones run the weights that this one holds.

        Override this if clones keep weights that are in no single file.
        """
        if self.facts(estimator).sha256_without_file is not None:
            raise AuditError(
                "This estimator's weights are not those of a checkpoint, and an audit would fit "
                "copies that lack them. Save the weights to a file, and load the model from it."
            )
        return estimator

    def fitting(self) -> AbstractContextManager[object]:
        """Settings of the process that hold while an estimator is fitted."""
        return nullcontext()

    def keep_context(self, fitted: Estimator, stack: ExitStack) -> None:
        """Until the stack closes, answer queries without encoding the context again, if possible.

        The answers must stay as they are.
        """
        return

    def prepare_input(self, estimator: Estimator, X: pd.DataFrame) -> pd.DataFrame:
        """The frame as this estimator, fitted or not, would get it in deployment.

        Whatever the estimator accepts stays as it is. Only values that it would refuse are
        replaced: dates by days, and infinities by gaps. The caller's frame is never changed.
        """
        return X

    def predicts_likeliest_class(self, fitted: Estimator) -> bool:
        """Whether `predict` is known to be the arg-max of `predict_proba`."""
        return False

    def regress(
        self, fitted: Estimator, X: TableLike, y: Array | None
    ) -> tuple[Array, Array | None]:
        """Point predictions, and the log-likelihood of `y` if the model gives one."""
        return fitted.predict(X), None

    def output_layer(self, fitted: Estimator) -> Tensor | None:
        """The weights (outputs, hidden units) behind `logits`; None if no linear layer is last."""
        return None

    def logits(self, fitted: Estimator, X: TableLike) -> Array:
        """The fullest output that a regressor could serve."""
        raise AuditError(f"The adapter for {self.library} can't read a model's logits.")

    def for_trial(self, estimator: Estimator, rows: int, members: int) -> Estimator:
        """The estimator for a made-up table of numbers with so many rows, in a small ensemble.

        Settings that change the way through the network stay, such as precision and caches.
        """
        return estimator

    def in_full_precision(self, estimator: Estimator) -> Estimator:
        """A copy that computes in float32."""
        return estimator

    def exact(self, estimator: Estimator) -> Estimator:
        """A copy with one ensemble member, in full precision."""
        return estimator

    def finetune(
        self, estimator: Estimator, X: TableLike, y: Array, epochs: int, rate: float, seed: int
    ) -> Estimator:
        """An unfitted estimator with tuned weights."""
        raise AuditError("Only TabPFN can be tuned here. Tune it yourself, and give --tuned.")


def require_task(estimator: Estimator, most_classes: int) -> None:
    made_for_regression = most_classes < 2
    if is_regressor(estimator) != made_for_regression:
        kind = "regressor" if made_for_regression else "classifier"
        raise AuditError(f"These weights are a {kind}'s. Give other weights, or check --task.")


def predicts_as(kind: type, fitted: Estimator) -> bool:
    """Whether neither a subclass nor the object itself replaces the predict methods of `kind`."""
    return isinstance(fitted, kind) and all(
        inspect.getattr_static(fitted, method) is inspect.getattr_static(kind, method)
        for method in ("predict", "predict_proba")
    )
