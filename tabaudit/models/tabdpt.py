"""TabDPT, an optional extra."""

import math
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, clone
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if
from torch import Tensor

from tabaudit.arrays import Array
from tabaudit.data.encoding import Encoding
from tabaudit.models.family import Facts, Family, Header, Release, predicts_as
from tabaudit.models.hooks import before_call, speed_up
from tabaudit.models.patching import replaced
from tabaudit.models.tap import Tap, TorchAttentionSeam


class TabDPTModel(BaseEstimator):
    """TabDPT as a plain estimator: any labels, text columns, and its predict options as settings.

    With `context_size`, TabDPT subsamples or retrieves that many rows, as `estimator` is set to.
    """

    def __init__(self, estimator: Any, context_size: int | None = None, seed: int = 0) -> None:
        self.estimator, self.context_size, self.seed = estimator, context_size, seed

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self.estimator.mode == "cls":
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        target = np.asarray(y)
        if self.estimator.mode == "cls":
            self.classes_, target = np.unique(target, return_inverse=True)
        self.encoding_ = Encoding.of(pd.DataFrame(X))
        self.estimator_ = clone(self.estimator)
        self.estimator_.fit(self.encoding_.encode(pd.DataFrame(X)), target)
        return self

    def call(self, method: str, X: Any, **options: Any) -> Any:
        return getattr(self.estimator_, method)(
            self.encoding_.encode(pd.DataFrame(X)),
            context_size=self.context_size,
            seed=self.seed,
            **options,
        )

    @available_if(lambda self: self.estimator.mode == "cls")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        return self.call("predict_proba", X)

    def predict(self, X: Any) -> Any:
        if self.estimator.mode == "cls":
            return self.classes_[self.predict_proba(X).argmax(1)]
        return self.call("predict", X)


class TabDPT(Family):
    library = "tabdpt"

    def __init__(self) -> None:
        weights = ("Layer6/TabDPT", "tabdpt1_3.safetensors")
        self.releases = {"tabdpt": Release("Apache-2.0", weights, weights)}

    def owns(self, estimator: Any) -> bool:
        return isinstance(estimator, TabDPTModel) or super().owns(estimator)

    def reads(self, header: Header) -> bool:
        return "cfg" in header

    def build(self, weights: Path, task: str, estimators: int | None, device: str) -> Any:
        from tabdpt import TabDPTClassifier, TabDPTRegressor

        kind = TabDPTRegressor if task == "regression" else TabDPTClassifier
        where = None if device == "auto" else device
        return TabDPTModel(
            kind(model_weight_path=str(weights), device=where, compile=False, verbose=False)
        )

    def adapt(self, estimator: Any) -> Any:
        return estimator if isinstance(estimator, TabDPTModel) else TabDPTModel(estimator)

    def predicts_likeliest_class(self, fitted: Any) -> bool:
        return predicts_as(TabDPTModel, fitted) and fitted.estimator.mode == "cls"

    def facts(self, estimator: Any) -> Facts:
        return Facts("TabDPT architecture", Path(self.adapt(estimator).estimator.path))

    def hook(self, fitted: Any, tap: Tap, stack: ExitStack) -> None:
        core = getattr(fitted, "estimator_", fitted)
        choose_rows, passes = core._get_context_indices, count()
        chosen: list[Tensor] = []
        # Above its class limit, TabDPT runs each batch once for each digit of the label.
        digits = math.ceil(math.log(getattr(core, "num_classes", 2), core.max_num_classes))

        def choose_and_note(*args: Any, **kwargs: Any) -> Any:
            rows = choose_rows(*args, **kwargs)
            chosen[:] = list(torch.as_tensor(np.atleast_2d(rows)))
            return rows

        def begin() -> None:
            batch = "queries" if chosen and core.context_reduction == "retrieval" else "members"
            tap.begin_pass(list(chosen) or None, batch, repeat=next(passes) % digits > 0)

        stack.enter_context(replaced(core, "_get_context_indices", choose_and_note))
        # A compiled model would skip the hooks.
        stack.enter_context(replaced(core.model, "_compiled_call_impl", None))
        before_call(stack, core.model, begin)
        speed_up(stack, core.model)
        for index, layer in enumerate(core.model.transformer_encoder):
            tap.watch(stack, layer, f"layer {index + 1}", _layout, core.model.n_thinking_rows)
        stack.enter_context(TorchAttentionSeam(tap))

    def regress(self, fitted: Any, X: Any, y: Array | None) -> tuple[Array, Array | None]:
        predict = (
            partial(fitted.call, "predict") if isinstance(fitted, TabDPTModel) else fitted.predict
        )
        # Its plain output averages the members' means, and its full output their logits.
        mean = predict(X)
        if y is None:
            return mean, None
        full = predict(X, output_type="full")
        borders = np.asarray(full["borders"].cpu())
        log_mass = np.asarray(full["logits"].log_softmax(-1).cpu())
        bucket = np.searchsorted(borders[1:-1], y)
        width, beyond = borders[1] - borders[0], np.abs(y - np.clip(y, borders[0], borders[-1]))
        return mean, log_mass[np.arange(len(y)), bucket] - np.log(width + beyond)

    def output_layer(self, fitted: Any) -> Tensor | None:
        core = fitted.estimator_
        weight: Tensor = core.model.head[-1].weight
        return (
            weight[core.max_num_classes :] if core.mode == "reg" else weight[: core.max_num_classes]
        )

    def logits(self, fitted: Any, X: Any) -> Array:
        return np.asarray(fitted.call("predict", X, output_type="full")["logits"].cpu())


def _layout(x_SBE: Tensor, y: Tensor, eval_pos: int) -> tuple[int, int]:
    return eval_pos, len(x_SBE)
