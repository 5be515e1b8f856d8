"""TabICL, an optional extra."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone
from torch import Tensor

from tabaudit.arrays import Array
from tabaudit.models.checkpoints import entries
from tabaudit.models.family import (
    Facts,
    Family,
    Header,
    Release,
    predicts_as,
    require_task,
)
from tabaudit.models.hooks import before_call, speed_up
from tabaudit.models.inputs import columns_of_type, infinite_columns, with_plain_numbers
from tabaudit.models.patching import replaced
from tabaudit.models.tap import Tap, TorchAttentionSeam
from tabaudit.threads import shared

LEVELS = np.linspace(0.02, 0.98, 49)


class TabICL(Family):
    library = "tabicl"

    def __init__(self) -> None:
        files = [f"tabicl-{kind}-v2-20260212.ckpt" for kind in ("classifier", "regressor")]
        classifier, regressor = (("jingang/TabICL", file) for file in files)
        self.releases = {"tabicl": Release("BSD-3-Clause", classifier, regressor)}

    def reads(self, header: Header) -> bool:
        return any(name.startswith("icl_predictor.") for name in entries(header, "state_dict"))

    def build(self, weights: Path, task: str, estimators: int | None, device: str) -> Any:
        from tabicl import TabICLClassifier, TabICLRegressor

        estimator = (TabICLRegressor if task == "regression" else TabICLClassifier)(
            model_path=str(weights),
            allow_auto_download=False,
            device=None if device == "auto" else device,
        )
        return estimator.set_params(n_estimators=estimators) if estimators else estimator

    def prepare_input(self, estimator: Any, X: pd.DataFrame) -> pd.DataFrame:
        # It accepts a column of dates, and ignores it. It fails on a column of durations.
        durations = columns_of_type(X, pd.api.types.is_timedelta64_dtype)
        return with_plain_numbers(X, durations + infinite_columns(X))

    def predicts_likeliest_class(self, fitted: Any) -> bool:
        from tabicl import TabICLClassifier

        return predicts_as(TabICLClassifier, fitted)

    def facts(self, estimator: Any) -> Facts:
        if not hasattr(estimator, "model_path_"):
            estimator = clone(estimator)
            estimator._load_model()
        require_task(estimator, estimator.model_.max_classes)
        return Facts("TabICL architecture", Path(estimator.model_path_))

    def hook(self, fitted: Any, tap: Tap, stack: ExitStack) -> None:
        predictor = fitted.model_.icl_predictor
        blocks = predictor.tf_icl.blocks
        in_stages = 0 < predictor.max_classes < getattr(fitted, "n_classes_", 0)
        waiting: list[Tensor] = []

        def begin() -> None:
            if in_stages and not waiting:
                waiting.extend(_stages(predictor.root, torch.arange(len(predictor.root.y))))
            tap.begin_pass([waiting.pop(0)] if in_stages else None)

        before_call(stack, blocks[0], begin)
        speed_up(stack, fitted.model_)
        for index, block in enumerate(blocks):
            tap.watch(stack, block.attn, f"layer {index + 1}", _layout)
        stack.enter_context(_without_flash_attention())
        stack.enter_context(TorchAttentionSeam(tap))

    def regress(self, fitted: Any, X: Any, y: Array | None) -> tuple[Array, Array | None]:
        output = fitted.predict(X, output_type=["mean", "quantiles"], alphas=LEVELS.tolist())
        if y is None:
            return output["mean"], None
        # The quantiles, smoothed into a density.
        quantiles = output["quantiles"]
        width = 0.3 * quantiles.std(1, keepdims=True) + 1e-9
        density = (np.exp(-np.abs(quantiles - y[:, None]) / width) / (2 * width)).mean(1)
        return output["mean"], np.log(density + 1e-30)

    def output_layer(self, fitted: Any) -> Tensor | None:
        weight: Tensor = fitted.model_.icl_predictor.decoder[-1].weight
        return weight

    def logits(self, fitted: Any, X: Any) -> Array:
        return np.asarray(fitted.predict(X, output_type="raw_quantiles"))

    def exact(self, estimator: Any) -> Any:
        return clone(estimator).set_params(n_estimators=1, use_amp=False)


@shared
def _without_flash_attention() -> AbstractContextManager[None]:
    """FlashAttention 3 would go around the seam."""
    from tabicl._model import attention

    return replaced(attention, "HAS_FLASH_ATTN3", False)


def _layout(query: Tensor, key: Tensor | None = None, *_: Any, **kwargs: Any) -> tuple[int, int]:
    cached = key is None or kwargs.get("cached_kv") is not None
    return 0 if cached else key.shape[-2], query.shape[-2]  # type: ignore[union-attr]


def _stages(node: Any, rows: Tensor) -> Iterator[Tensor]:
    """With many classes TabICL walks a tree of class groups, each with its own rows."""
    yield rows
    for group, child in enumerate(node.child_nodes):
        yield from _stages(child, rows[node.group_indices.cpu() == group])
