"""TabICL, an optional extra."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone
from torch import Tensor

from tabaudit.arrays import Array, Task
from tabaudit.estimators import TableLike
from tabaudit.models.checkpoints import entries
from tabaudit.models.family import Facts, Family, Header, Release, predicts_as, require_task
from tabaudit.models.hashing import networks_sha256, same_weights
from tabaudit.models.hooks import before_call, speed_up
from tabaudit.models.inputs import columns_of_type, infinite_columns, with_plain_numbers
from tabaudit.models.patching import replaced
from tabaudit.models.tap import Tap, TorchAttentionSeam
from tabaudit.threads import shared

if TYPE_CHECKING:
    from tabicl import TabICLClassifier, TabICLRegressor
    from tabicl._model.learning import ClassNode

TabICLEstimator: TypeAlias = "TabICLClassifier | TabICLRegressor"

VERSION = "TabICL architecture"
MOST_KEPT_ROWS = 8000
"""Of all ensemble members' contexts together. A full-size model keeps about 400 MB for as many."""
QUANTILE_LEVELS = np.linspace(0.02, 0.98, 49)
KERNEL_WIDTH = 0.3
"""In standard deviations of the quantiles: wide enough to bridge the gaps between them."""
LEAST_KERNEL_WIDTH = 1e-9
LEAST_DENSITY = 1e-30
"""These two keep the logarithm finite for a certain prediction, and for a far target."""


class TabICL(Family):
    library = "tabicl"

    def __init__(self) -> None:
        release = Release(
            "BSD-3-Clause",
            classification=("jingang/TabICL", "tabicl-classifier-v2-20260212.ckpt"),
            regression=("jingang/TabICL", "tabicl-regressor-v2-20260212.ckpt"),
        )
        self.releases = {"tabicl": release}

    def reads(self, header: Header) -> bool:
        return any(name.startswith("icl_predictor.") for name in entries(header, "state_dict"))

    def build(
        self, weights: Path, task: Task, estimators: int | None, device: str
    ) -> TabICLEstimator:
        from tabicl import TabICLClassifier, TabICLRegressor

        kind = TabICLRegressor if task == "regression" else TabICLClassifier
        estimator = kind(
            model_path=str(weights),
            allow_auto_download=False,
            device=None if device == "auto" else device,
        )
        return estimator.set_params(n_estimators=estimators) if estimators else estimator

    def prepare_input(self, estimator: TabICLEstimator, X: pd.DataFrame) -> pd.DataFrame:
        # It accepts a column of dates, and ignores it. It fails on a column of durations.
        durations = columns_of_type(X, pd.api.types.is_timedelta64_dtype)
        return with_plain_numbers(X, durations + infinite_columns(X))

    def predicts_likeliest_class(self, fitted: TabICLEstimator) -> bool:
        from tabicl import TabICLClassifier

        return predicts_as(TabICLClassifier, fitted)

    def facts(self, estimator: TabICLEstimator) -> Facts:
        if not hasattr(estimator, "model_"):
            stored = _stored(estimator)
            require_task(stored, stored.model_.max_classes)
            return Facts(VERSION, Path(stored.model_path_))
        # An estimator that was saved with its weights has no path.
        path = getattr(estimator, "model_path_", None)
        has_file = path is not None and path.is_file()
        if has_file and same_weights([estimator.model_], [_stored(estimator).model_]):
            return Facts(VERSION, path)
        return Facts(VERSION, None, sha256_without_file=networks_sha256([estimator.model_]))

    def hook(self, fitted: TabICLEstimator, tap: Tap, stack: ExitStack) -> None:
        predictor = fitted.model_.icl_predictor
        blocks = predictor.tf_icl.blocks
        waiting: list[Tensor] = []

        def begin_stage() -> None:
            if not waiting:
                waiting.extend(_stages(predictor.root, torch.arange(len(predictor.root.y))))
            tap.begin_pass([waiting.pop(0)])

        before_call(stack, blocks[0], begin_stage if _has_stages(fitted) else tap.begin_pass)
        speed_up(stack, fitted.model_)
        for number, block in enumerate(blocks, start=1):
            tap.watch(stack, block.attn, f"layer {number}", _layout)
        stack.enter_context(without_flash_attention())
        stack.enter_context(TorchAttentionSeam(tap))

    def keep_context(self, fitted: TabICLEstimator, stack: ExitStack) -> None:
        """Through the library's own cache, which can't serve classes that come in stages."""
        is_too_large = fitted.n_samples_in_ * fitted.n_estimators > MOST_KEPT_ROWS
        if fitted.model_kv_cache_ is not None or is_too_large or _has_stages(fitted):
            return
        stack.enter_context(replaced(fitted, "cache_mode_", "kv"))
        stack.enter_context(replaced(fitted, "model_kv_cache_", None))
        stack.callback(fitted.model_.clear_cache)
        with ExitStack() as while_encoding:
            speed_up(while_encoding, fitted.model_)
            fitted._build_kv_cache()

    def regress(
        self, fitted: TabICLRegressor, X: TableLike, y: Array | None
    ) -> tuple[Array, Array | None]:
        levels = QUANTILE_LEVELS.tolist()
        output = fitted.predict(X, output_type=["mean", "quantiles"], alphas=levels)
        if y is None:
            return output["mean"], None
        # The quantiles, smoothed into a density by a Laplace kernel.
        quantiles = output["quantiles"]
        width = KERNEL_WIDTH * quantiles.std(1, keepdims=True) + LEAST_KERNEL_WIDTH
        density = (np.exp(-np.abs(quantiles - y[:, None]) / width) / (2 * width)).mean(1)
        return output["mean"], np.log(density + LEAST_DENSITY)

    def output_layer(self, fitted: TabICLEstimator) -> Tensor | None:
        weight: Tensor = fitted.model_.icl_predictor.decoder[-1].weight
        return weight

    def logits(self, fitted: TabICLRegressor, X: TableLike) -> Array:
        return np.asarray(fitted.predict(X, output_type="raw_quantiles"))

    def in_full_precision(self, estimator: TabICLEstimator) -> TabICLEstimator:
        return clone(estimator).set_params(use_amp=False, use_fa3=False, inference_config=None)

    def exact(self, estimator: TabICLEstimator) -> TabICLEstimator:
        return self.in_full_precision(estimator).set_params(n_estimators=1)

    def for_trial(self, estimator: TabICLEstimator, rows: int, members: int) -> TabICLEstimator:
        return clone(estimator).set_params(n_estimators=members, random_state=0, verbose=False)


def _stored(estimator: TabICLEstimator) -> TabICLEstimator:
    """An unfitted copy that holds the checkpoint's network."""
    copy = clone(estimator)
    copy._load_model()
    return copy


@shared
def without_flash_attention() -> AbstractContextManager[object]:
    """FlashAttention 3 would go around torch's attention function."""
    from tabicl._model import attention

    return replaced(attention, "HAS_FLASH_ATTN3", False)


def _layout(
    query: Tensor, key: Tensor | None = None, *_: object, cached_kv: object = None, **__: object
) -> tuple[int, int]:
    if key is None or cached_kv is not None:
        return 0, query.shape[-2]
    return key.shape[-2], query.shape[-2]


def _has_stages(fitted: TabICLEstimator) -> bool:
    return bool(0 < fitted.model_.icl_predictor.max_classes < getattr(fitted, "n_classes_", 0))


def _stages(node: ClassNode, rows: Tensor) -> Iterator[Tensor]:
    """With many classes TabICL walks a tree of class groups, each with its own rows."""
    yield rows
    for group, child in enumerate(node.child_nodes):
        yield from _stages(child, rows[node.group_indices.cpu() == group])
