"""TabPFN v2, v2.5, v2.6, v3 and v3.5."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stderr
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any

import lightgbm.sklearn
import numpy as np
import pandas as pd
import torch
from sklearn.base import clone, is_regressor
from tabpfn import TabPFNClassifier, TabPFNRegressor
from tabpfn.architectures.shared import attention_backends
from tabpfn.architectures.shared.scaled_dot_product_attention import scaled_dot_product_attention
from tabpfn.model_loading import ModelSource
from tabpfn.settings import settings
from tabpfn.utils import infer_devices
from torch import Tensor, nn

from tabaudit.arrays import Array
from tabaudit.data.encoding import is_date
from tabaudit.errors import AuditError
from tabaudit.models.checkpoints import entries
from tabaudit.models.family import (
    Capacity,
    Facts,
    Family,
    Header,
    Release,
    predicts_as,
    require_task,
)
from tabaudit.models.hooks import before_call, speed_up, split_calls
from tabaudit.models.inputs import columns_of_type, infinite_columns, with_plain_numbers
from tabaudit.models.patching import replaced
from tabaudit.models.tap import Tap
from tabaudit.threads import shared

PER_COLUMN = {"TabPFNV2": "v2", "TabPFNV2p5": "v2.5", "TabPFNV2p6": "v2.6"}
PER_ROW = {"TabPFNV3": "v3", "TabPFNV3p5": "v3.5"}
TUNING_ROWS_PER_STEP = 500


def _release(classifier: Any, regressor: Any, gated: bool = True, variant: str = "") -> Release:
    def file(source: Any) -> tuple[str, str]:
        variants = [name for name in source.filenames if name.endswith(f"_{variant}.ckpt")]
        return source.repo_id, variants[0] if variants else source.default_filename

    terms = "non-commercial; needs a token" if gated else "Apache-2.0 with attribution"
    return Release(terms, file(classifier()), file(regressor()), gated)


@shared
@contextmanager
def _fitting() -> Iterator[None]:
    # TabPFN may rank columns with LightGBM on every core, which crawls when a core is busy.
    with (
        replaced(settings.tabpfn, "allow_cpu_large_dataset", True),
        replaced(lightgbm.sklearn, "_LGBMCpuCount", lambda **_: 1),
    ):
        yield


class TabPFN(Family):
    library = "tabpfn"

    def __init__(self) -> None:
        source = ModelSource
        v2_5 = (source.get_classifier_v2_5, source.get_regressor_v2_5)
        self.releases = {
            "tabpfn": _release(source.get_classifier_v2, source.get_regressor_v2, gated=False),
            "tabpfn-v2.5": _release(*v2_5),
            "real-tabpfn": _release(*v2_5, variant="real"),
            "tabpfn-v2.6": _release(source.get_classifier_v2_6, source.get_regressor_v2_6),
            "tabpfn-v3": _release(source.get_classifier_v3, source.get_regressor_v3),
            "tabpfn-v3.5": _release(source.get_v3_5, source.get_v3_5),
        }

    def reads(self, header: Header) -> bool:
        return "max_num_classes" in entries(header, "config")

    def build(self, weights: Path, task: str, estimators: int | None, device: str) -> Any:
        kind = TabPFNRegressor if task == "regression" else TabPFNClassifier
        return kind(
            model_path=str(weights),
            n_estimators=estimators or "auto",
            device=device,
            inference_config={"MAX_CPU_SAMPLES": 10**9},
        )

    def fitting(self) -> AbstractContextManager[None]:
        return _fitting()

    def prepare_input(self, estimator: Any, X: pd.DataFrame) -> pd.DataFrame:
        dates, infinite = columns_of_type(X, is_date), infinite_columns(X)
        if not dates and not infinite:
            return X
        config, refused = _loaded(estimator).inference_config_, []
        if not config.TRANSFORM_DATES:
            refused += dates
        if not config.PASSTHROUGH_INF:
            refused += infinite
        return with_plain_numbers(X, refused)

    def predicts_likeliest_class(self, fitted: Any) -> bool:
        return predicts_as(TabPFNClassifier, fitted)

    def facts(self, estimator: Any) -> Facts:
        estimator = _loaded(estimator)
        config, path = estimator.inference_config_, estimator.model_path
        version = _version(estimator.models_[0])
        if version != "v3.5":
            require_task(estimator, estimator.configs_[0].max_num_classes)
        capacity = Capacity(classes=config.MAX_NUMBER_OF_CLASSES)
        if not estimator.ignore_pretraining_limits:
            capacity = Capacity(
                config.MAX_NUMBER_OF_SAMPLES, config.MAX_NUMBER_OF_FEATURES, capacity.classes
            )
        on_disk = isinstance(path, str | Path) and Path(path).is_file()
        seen = min(step.max_features_per_estimator for step in config.PREPROCESS_TRANSFORMS)
        if config.FEATURE_SUBSAMPLING_METHOD == "gini_feature_importance":
            seen = float("inf")
        weights = Path(path) if on_disk else None
        return Facts(f"TabPFN {version} architecture", weights, capacity, seen)

    def hook(self, fitted: Any, tap: Tap, stack: ExitStack) -> None:
        if len(fitted.devices_) > 1:
            raise AuditError("Capture follows one device. Set the estimator's device to one.")
        contexts = _follow_subsamples(fitted, stack)
        for cache in fitted.executor_.model_caches:
            model = cache.get_any()
            per_column = _version(model) in PER_COLUMN.values()
            begin = partial(_begin_pass, tap, contexts, "columns" if per_column else "members")
            before_call(stack, model, begin)
            speed_up(stack, model)
            (_hook_columns if per_column else _hook_rows)(model, tap, stack)
        backend = _Backend(tap)
        attention_backends.register_attention_backend(backend)
        stack.callback(attention_backends.unregister_attention_backend, backend.name)

    def regress(self, fitted: Any, X: Any, y: Array | None) -> tuple[Array, Array | None]:
        if y is None:
            return fitted.predict(X), None
        full = fitted.predict(X, output_type="full")
        logits = full["logits"].float()
        loss = full["criterion"](logits, torch.tensor(y, dtype=logits.dtype, device=logits.device))
        return full["mean"], -loss.clamp(max=100).cpu().numpy()

    def output_layer(self, fitted: Any) -> Tensor | None:
        heads = getattr(fitted.model_, "heads", fitted.model_)
        if hasattr(heads, "many_class_decoder") and not is_regressor(fitted):
            return None
        weight: Tensor = heads.output_projection[-1].weight
        return weight if is_regressor(fitted) else weight[: fitted.n_classes_]

    def logits(self, fitted: Any, X: Any) -> Array:
        return np.asarray(fitted.predict(X, output_type="full")["logits"].float().cpu())

    def exact(self, estimator: Any) -> Any:
        return clone(estimator).set_params(n_estimators=1, inference_precision=torch.float32)

    def finetune(
        self, estimator: Any, X: Any, y: Array, epochs: int, rate: float, seed: int
    ) -> Any:
        from tabpfn.finetuning import FinetunedTabPFNClassifier, FinetunedTabPFNRegressor

        kind = FinetunedTabPFNRegressor if is_regressor(estimator) else FinetunedTabPFNClassifier
        word = "regressor" if is_regressor(estimator) else "classifier"
        tuner = kind(
            device=str(infer_devices(estimator.device)[0]),
            epochs=epochs,
            learning_rate=rate,
            # The same ensemble members as at inference, as the library's defaults give.
            random_state=estimator.random_state or 0,
            n_estimators_finetune=2 if estimator.n_estimators == "auto" else estimator.n_estimators,
            validation_split_ratio=None,
            early_stopping=False,
            n_finetune_ctx_plus_query_samples=TUNING_ROWS_PER_STEP,
            n_estimators_final_inference=1,
            use_activation_checkpointing=False,
            **{f"extra_{word}_kwargs": {"model_path": estimator.model_path}},
        )
        # Its progress bars would mix with the report.
        with redirect_stderr(StringIO()), torch.random.fork_rng():
            torch.manual_seed(seed)
            tuner.fit(X, y)
        weights = getattr(tuner, f"finetuned_inference_{word}_").model_path
        return clone(estimator).set_params(model_path=weights)


def _loaded(estimator: Any) -> Any:
    """The estimator if it holds its networks and settings, and else a copy that does."""
    if not isinstance(estimator, TabPFNClassifier | TabPFNRegressor):
        raise AuditError(
            f"No adapter reads a {type(estimator).__name__}. "
            "Pass the TabPFNClassifier or TabPFNRegressor that it serves."
        )
    if not hasattr(estimator, "models_"):
        estimator = clone(estimator)
        estimator._initialize_model_variables()
    return estimator


def _version(model: nn.Module) -> str:
    name = type(model).__name__
    if name not in PER_COLUMN | PER_ROW:
        raise AuditError(f"The architecture {name} is unknown, so its attention can't be read.")
    return (PER_COLUMN | PER_ROW)[name]


def _begin_pass(tap: Tap, contexts: list[Tensor], batch: str) -> None:
    tap.begin_pass(list(contexts) or None, batch)


def _follow_subsamples(fitted: Any, stack: ExitStack) -> list[Tensor]:
    """A list that holds the rows of the ensemble members now running; empty if they see all."""
    subsamples, engine = fitted.ensemble_preprocessor_.subsample_row_indices, fitted.executor_
    contexts: list[Tensor] = []
    if subsamples is None:
        return contexts
    call_model = engine._call_model
    rows = {c.estimator_id: r for c, r in zip(fitted.ensemble_configs_, subsamples, strict=True)}

    def call_and_note(**arguments: Any) -> Any:
        members = arguments.get("members") or [
            engine.ensemble_members[i] for i in engine.cache_groups[arguments["cache_index"]]
        ]
        contexts[:] = [torch.as_tensor(rows[member.config.estimator_id]) for member in members]
        return call_model(**arguments)

    stack.enter_context(replaced(engine, "_call_model", call_and_note))
    return contexts


def _layout(x: Tensor, single_eval_pos: int, cached_kv: Any = None, **_: Any) -> tuple[int, int]:
    return single_eval_pos if cached_kv is None else 0, x.shape[1]


def _hook_rows(model: Any, tap: Tap, stack: ExitStack) -> None:
    for index, block in enumerate(model.icl_blocks):
        tap.watch(stack, block.icl_attention, f"layer {index + 1}", _layout)
    split_calls(stack, model.column_aggregator, axis=1)
    for layer in model.feature_distribution_embedder.layers:
        split_calls(stack, layer.cross_attn_block1)
        split_calls(stack, layer.cross_attn_block2)
    heads = getattr(model, "heads", model)
    if hasattr(heads, "many_class_decoder"):
        tap.watch(
            stack, heads.many_class_decoder, "decoder", lambda k, q, *_, **__: (0, q.shape[1])
        )
        # A v3.5 regressor has a decoder and never runs it.
        tap.unseen.discard("decoder")


def _hook_columns(model: Any, tap: Tap, stack: ExitStack) -> None:
    thinking = getattr(getattr(model, "add_thinking_rows", None), "num_thinking_rows", 0)
    for index, block in enumerate(model.blocks):
        attention = block.per_column_attention_between_cells
        tap.watch(stack, attention, f"layer {index + 1}", _layout, thinking)
        # Weights are averaged over columns, so all columns must arrive in one call. The library's
        # memory saving would split them; the block's other parts are split by rows in its place.
        stack.enter_context(block.register_forward_pre_hook(lambda _, args: (*args[:2], None)))
        for part in (block.mlp, block.per_sample_attention_between_features):
            split_calls(stack, part)


class _Backend:
    """The library's registry is global, so this answers only inside this thread's hooked layers."""

    def __init__(self, tap: Tap) -> None:
        self.tap, self.thread, self.name = tap, threading.get_ident(), f"tabaudit-{id(self)}"

    def is_preferred(self, spec: Any) -> bool:
        return self.tap.visit is not None and threading.get_ident() == self.thread

    def run(self, q_BSHD: Tensor, k: Tensor, v: Tensor, **_: Any) -> Tensor:
        def usual(*qkv: Tensor) -> Tensor:
            out: Tensor = scaled_dot_product_attention(*map(_swap, qkv), backend=None)
            return _swap(out)

        scale = q_BSHD.shape[-1] ** -0.5
        return _swap(self.tap.attend(_swap(q_BSHD), _swap(k), _swap(v), scale, usual))


def _swap(tensor: Tensor) -> Tensor:
    return tensor.transpose(1, 2)
