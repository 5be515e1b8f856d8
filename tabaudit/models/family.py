"""What tabaudit needs to know about a family of in-context models."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from sklearn.base import is_regressor
from torch import Tensor, nn

from tabaudit.arrays import Array, Json
from tabaudit.errors import AuditError
from tabaudit.models import cpu
from tabaudit.models.tap import Tap


@dataclass(frozen=True)
class Release:
    """Official weights on the Hugging Face hub: (repository, file) for each task."""

    license: str
    classification: tuple[str, str]
    regression: tuple[str, str]
    gated: bool = False


@dataclass(frozen=True)
class Capacity:
    rows: float = float("inf")
    columns: float = float("inf")
    classes: float = float("inf")


@dataclass(frozen=True)
class Facts:
    version: str
    weights: Path | None
    capacity: Capacity = field(default_factory=Capacity)
    columns_per_member: float = float("inf")
    """Beyond this, each ensemble member sees only a random part of the columns."""


class Family(ABC):
    library: str
    releases: dict[str, Release]

    def owns(self, estimator: Any) -> bool:
        return any(kind.__module__.split(".")[0] == self.library for kind in type(estimator).mro())

    @abstractmethod
    def reads(self, header: Json) -> bool:
        """Whether a checkpoint with these top-level entries is one of this family's."""

    @abstractmethod
    def build(self, weights: Path, task: str, estimators: int | None, device: str) -> Any:
        """An unfitted estimator."""

    @abstractmethod
    def facts(self, estimator: Any) -> Facts:
        """Refuses an architecture that `hook` does not know."""

    @abstractmethod
    def hook(self, fitted: Any, tap: Tap, stack: ExitStack) -> None:
        """Connect the estimator to the tap. Everything is undone when the stack closes."""

    @abstractmethod
    def regress(self, fitted: Any, X: Any, y: Array | None) -> tuple[Array, Array | None]:
        """Point predictions, and the log-likelihood of `y`."""

    @abstractmethod
    def output_layer(self, fitted: Any) -> Tensor | None:
        """The weights (outputs, hidden units) behind `logits`; None if no linear layer is last."""

    @abstractmethod
    def logits(self, fitted: Any, X: Any) -> Array:
        """The fullest output that a regressor could serve."""

    def exact(self, estimator: Any) -> Any:
        """A copy with one ensemble member, in full precision."""
        return estimator

    def finetune(
        self, estimator: Any, X: Any, y: Array, epochs: int, rate: float, seed: int
    ) -> Any:
        """An unfitted estimator with tuned weights."""
        raise AuditError("Only TabPFN can be tuned here. Tune it yourself, and give --tuned.")

    def adapt(self, estimator: Any) -> Any:
        """The estimator with scikit-learn's manners, if it lacks them."""
        return estimator

    def fitting(self) -> AbstractContextManager[None]:
        return nullcontext()


def require_task(estimator: Any, most_classes: int) -> None:
    if is_regressor(estimator) != (most_classes < 2):
        kind = "regressor" if most_classes < 2 else "classifier"
        raise AuditError(f"These weights are a {kind}'s. Give other weights, or check --task.")


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Shadow an attribute of one object, never of its class."""
    own = vars(owner)
    before = {name: own[name]} if name in own else {}
    own[name] = value
    try:
        yield
    finally:
        if before:
            own.update(before)
        else:
            del own[name]


def speed_up(stack: ExitStack, model: nn.Module) -> None:
    stack.enter_context(cpu.reusing_pages())
    for layer in model.modules():
        if type(layer) is nn.Linear:
            stack.enter_context(replaced(layer, "forward", cpu.fast_forward(layer)))


def split_calls(stack: ExitStack, module: nn.Module, axis: int = 0) -> None:
    """For a module that treats each entry along `axis` alone."""
    stack.enter_context(replaced(module, "forward", partial(cpu.in_chunks, module.forward, axis)))


def before_call(stack: ExitStack, module: Any, action: Callable[..., None]) -> None:
    hook = module.register_forward_pre_hook(
        lambda _, args, kwargs: action(*args, **kwargs), with_kwargs=True
    )
    stack.enter_context(hook)
