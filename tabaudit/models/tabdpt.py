"""TabDPT, an optional extra."""

from __future__ import annotations

import math
from contextlib import AbstractContextManager, ExitStack
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from torch import Tensor, nn

from tabaudit.arrays import Array, Task
from tabaudit.data.encoding import Encoding
from tabaudit.estimators import TableLike
from tabaudit.models import tabdpt_reuse
from tabaudit.models.family import Facts, Family, Header, Release, predicts_as
from tabaudit.models.hashing import networks_sha256, same_weights
from tabaudit.models.hooks import before_call, speed_up
from tabaudit.models.patching import replaced
from tabaudit.models.tap import Tap, TorchAttentionSeam

if TYPE_CHECKING:
    from tabdpt.bar_distribution import FullPrediction
    from tabdpt.estimator import TabDPTEstimator

WrappedOrBare: TypeAlias = "TabDPTModel | TabDPTEstimator"

VERSION = "TabDPT architecture"


class TabDPTModel(BaseEstimator):
    """TabDPT as a plain estimator: any labels, text columns, and its predict options as settings.

    Args:
        estimator: A `TabDPTClassifier` or `TabDPTRegressor`.
        context_size: TabDPT subsamples or retrieves this many rows, as `estimator` is set to.
        seed: For the subsamples, and for each pass's order of columns and classes.
        n_estimators: The passes behind every prediction. If it is None, the library's defaults
            hold: `predict` averages eight passes, and `predict_proba` makes one.
    """

    def __init__(
        self,
        estimator: TabDPTEstimator,
        context_size: int | None = None,
        seed: int = 0,
        n_estimators: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.context_size = context_size
        self.seed = seed
        self.n_estimators = n_estimators

    def classifies(self) -> bool:
        return bool(self.estimator.mode == "cls")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.classifies():
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    def fit(self, X: TableLike, y: ArrayLike) -> Self:
        target = np.asarray(y)
        if self.classifies():
            self.classes_, target = np.unique(target, return_inverse=True)
        self.encoding_ = Encoding.of(pd.DataFrame(X))
        self.estimator_ = clone(self.estimator)
        self.estimator_.fit(self._encoded(X), target)
        return self

    @available_if(classifies)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: TableLike) -> Array:
        options = {"n_ensembles": 1} | self._options()
        return np.asarray(self.estimator_.ensemble_predict_proba(self._encoded(X), **options))

    def predict(self, X: TableLike) -> Array:
        predicted = np.asarray(self.estimator_.predict(self._encoded(X), **self._options()))
        return self.classes_[predicted] if self.classifies() else predicted

    def predict_distribution(self, X: TableLike) -> FullPrediction:
        """A regressor's logits for each bucket, and the buckets' borders."""
        return self.estimator_.predict(self._encoded(X), output_type="full", **self._options())

    def score(self, X: TableLike, y: ArrayLike) -> float:
        metric = accuracy_score if self.classifies() else r2_score
        return float(metric(y, self.predict(X)))

    def _encoded(self, X: TableLike) -> Array:
        return self.encoding_.encode(pd.DataFrame(X))

    def _options(self) -> dict[str, int | None]:
        options = {"context_size": self.context_size, "seed": self.seed}
        if self.n_estimators is not None:
            options["n_ensembles"] = self.n_estimators
        return options


class TabDPT(Family):
    library = "tabdpt"

    def __init__(self) -> None:
        weights = ("Layer6/TabDPT", "tabdpt1_3.safetensors")
        self.releases = {"tabdpt": Release("Apache-2.0", weights, weights)}

    def owns(self, estimator: object) -> bool:
        return isinstance(estimator, TabDPTModel) or super().owns(estimator)

    def reads(self, header: Header) -> bool:
        return "cfg" in header

    def build(self, weights: Path, task: Task, estimators: int | None, device: str) -> TabDPTModel:
        from tabdpt import TabDPTClassifier, TabDPTRegressor

        kind = TabDPTRegressor if task == "regression" else TabDPTClassifier
        where = None if device == "auto" else device
        bare = kind(model_weight_path=str(weights), device=where, compile=False, verbose=False)
        return TabDPTModel(bare, n_estimators=estimators)

    def adapt(self, estimator: WrappedOrBare) -> TabDPTModel:
        return estimator if isinstance(estimator, TabDPTModel) else TabDPTModel(estimator)

    def predicts_likeliest_class(self, fitted: WrappedOrBare) -> bool:
        from tabdpt import TabDPTClassifier

        return (
            predicts_as(TabDPTModel, fitted)
            and predicts_as(TabDPTClassifier, bare(fitted))
            # By default, `predict` averages more passes than `predict_proba`.
            and fitted.n_estimators is not None
        )

    def facts(self, estimator: WrappedOrBare) -> Facts:
        running = bare(estimator)
        if Path(running.path).is_file() and same_weights([running.model], [clone(running).model]):
            return Facts(VERSION, Path(running.path))
        return Facts(VERSION, None, sha256_without_file=networks_sha256([running.model]))

    def hook(self, fitted: WrappedOrBare, tap: Tap, stack: ExitStack) -> None:
        core = bare(fitted)
        choose_rows, passes = core._get_context_indices, count()
        chosen: list[Tensor] = []
        # Above its class limit, TabDPT runs each batch once for each digit of the label.
        digits = math.ceil(math.log(getattr(core, "num_classes", 2), core.max_num_classes))

        def choose_and_note(*args: object, **kwargs: object) -> Array:
            rows: Array = choose_rows(*args, **kwargs)
            chosen[:] = list(torch.as_tensor(np.atleast_2d(rows)))
            return rows

        def begin_pass() -> None:
            retrieves = bool(chosen) and core.context_reduction == "retrieval"
            is_later_digit = next(passes) % digits > 0
            tap.begin_pass(
                list(chosen) or None, "queries" if retrieves else "members", repeat=is_later_digit
            )

        stack.enter_context(replaced(core, "_get_context_indices", choose_and_note))
        stack.enter_context(_uncompiled(core.model))
        before_call(stack, core.model, begin_pass)
        speed_up(stack, core.model)
        for number, layer in enumerate(core.model.transformer_encoder, start=1):
            tap.watch(stack, layer, f"layer {number}", _layout, core.model.n_thinking_rows)
        stack.enter_context(TorchAttentionSeam(tap))

    def keep_context(self, fitted: WrappedOrBare, stack: ExitStack) -> None:
        network = bare(fitted).model
        stack.enter_context(_uncompiled(network))
        tabdpt_reuse.keep_contexts(network, stack)

    def regress(
        self, fitted: WrappedOrBare, X: TableLike, y: Array | None
    ) -> tuple[Array, Array | None]:
        # Its plain output averages the members' means, and its full output their logits.
        mean = fitted.predict(X)
        if y is None:
            return mean, None
        full = _distribution(fitted, X)
        borders = np.asarray(full["borders"].cpu())
        log_mass = np.asarray(full["logits"].log_softmax(-1).cpu())
        bucket = np.searchsorted(borders[1:-1], y)
        width = borders[1] - borders[0]
        beyond_borders = np.abs(y - np.clip(y, borders[0], borders[-1]))
        return mean, log_mass[np.arange(len(y)), bucket] - np.log(width + beyond_borders)

    def output_layer(self, fitted: WrappedOrBare) -> Tensor | None:
        core = bare(fitted)
        weight: Tensor = core.model.head[-1].weight
        for_classes, for_buckets = weight.tensor_split([core.max_num_classes])
        return for_classes if core.mode == "cls" else for_buckets

    def logits(self, fitted: WrappedOrBare, X: TableLike) -> Array:
        return np.asarray(_distribution(fitted, X)["logits"].cpu())

    def in_full_precision(self, estimator: WrappedOrBare) -> TabDPTModel:
        copy: TabDPTModel = clone(self.adapt(estimator))
        # Only a new estimator hands this setting to its network.
        copy.estimator = clone(copy.estimator.set_params(use_flash=False))
        return copy

    def exact(self, estimator: WrappedOrBare) -> TabDPTModel:
        copy = self.in_full_precision(estimator)
        copy.n_estimators = 1
        return copy

    def for_trial(self, estimator: WrappedOrBare, rows: int, members: int) -> TabDPTModel:
        wrapped = self.adapt(estimator)
        quiet = clone(wrapped.estimator).set_params(compile=False, verbose=False)
        context_size = None if wrapped.context_size is None else rows // 2
        # Its members are whole passes, one after the other, so one stands for all.
        return TabDPTModel(quiet, context_size, n_estimators=1)


def bare(estimator: WrappedOrBare) -> TabDPTEstimator:
    """The library's own estimator, fitted if the wrapper is."""
    if isinstance(estimator, TabDPTModel):
        return getattr(estimator, "estimator_", estimator.estimator)
    return estimator


def _uncompiled(network: nn.Module) -> AbstractContextManager[None]:
    """A compiled network would skip the hooks."""
    return replaced(network, "_compiled_call_impl", None)


def _distribution(fitted: WrappedOrBare, X: TableLike) -> FullPrediction:
    if isinstance(fitted, TabDPTModel):
        return fitted.predict_distribution(X)
    return fitted.predict(X, output_type="full")


def _layout(x_SBE: Tensor, y: Tensor, eval_pos: int) -> tuple[int, int]:
    return eval_pos, len(x_SBE)
