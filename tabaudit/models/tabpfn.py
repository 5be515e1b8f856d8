"""TabPFN v2, v2.5, v2.6, v3 and v3.5."""

import dataclasses
import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stderr
from io import StringIO
from pathlib import Path

import lightgbm.sklearn
import numpy as np
import pandas as pd
import torch
from sklearn.base import clone, is_regressor
from tabpfn import TabPFNClassifier, TabPFNRegressor
from tabpfn.inference_config import InferenceConfig
from tabpfn.model_loading import ModelSource
from tabpfn.settings import settings
from tabpfn.utils import infer_devices
from torch import Tensor, nn

from tabaudit.arrays import Array, Task
from tabaudit.data.encoding import is_date
from tabaudit.estimators import TableLike
from tabaudit.models import tabpfn_attention, tabpfn_reuse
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
from tabaudit.models.hashing import files_sha256, networks_sha256
from tabaudit.models.inputs import columns_of_type, infinite_columns, with_plain_numbers
from tabaudit.models.patching import replaced
from tabaudit.models.tabpfn_weights import (
    TabPFNEstimator,
    checkpoint_files,
    files_that_run,
    loadable,
    loaded,
    with_weights_in_memory,
)
from tabaudit.models.tap import Tap
from tabaudit.threads import shared

NO_LIMIT_ON_CPU_ROWS = 10**9
LARGEST_LOSS = 100
"""A target far outside the buckets has an infinite loss, which attacks can't compute with."""
TUNING_ROWS_PER_STEP = 500
"""A step keeps its activations for the gradient, and this many rows fit a laptop's memory."""
TUNING_MEMBERS = 2
"""The library's own default for tuning."""


def _release(
    classifier: ModelSource, regressor: ModelSource, gated: bool = True, variant: str | None = None
) -> Release:
    def file(source: ModelSource) -> tuple[str, str]:
        if variant is None:
            return source.repo_id, source.default_filename
        return source.repo_id, next(n for n in source.filenames if n.endswith(f"_{variant}.ckpt"))

    terms = "non-commercial; needs a token" if gated else "Apache-2.0 with attribution"
    return Release(terms, file(classifier), file(regressor), gated)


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
        v2_5 = (source.get_classifier_v2_5(), source.get_regressor_v2_5())
        self.releases = {
            "tabpfn": _release(source.get_classifier_v2(), source.get_regressor_v2(), gated=False),
            "tabpfn-v2.5": _release(*v2_5),
            "real-tabpfn": _release(*v2_5, variant="real"),
            "tabpfn-v2.6": _release(source.get_classifier_v2_6(), source.get_regressor_v2_6()),
            "tabpfn-v3": _release(source.get_classifier_v3(), source.get_regressor_v3()),
            "tabpfn-v3.5": _release(source.get_v3_5(), source.get_v3_5()),
        }

    def reads(self, header: Header) -> bool:
        return "max_num_classes" in entries(header, "config")

    def build(
        self, weights: Path, task: Task, estimators: int | None, device: str
    ) -> TabPFNEstimator:
        devices = infer_devices(device)
        if len(devices) > 1:
            # `auto` means every GPU, and each fit would copy the network to all of them.
            device = str(devices[0])
        kind = TabPFNRegressor if task == "regression" else TabPFNClassifier
        return kind(
            model_path=str(loadable(weights)),
            n_estimators=estimators or "auto",
            device=device,
            inference_config={"MAX_CPU_SAMPLES": NO_LIMIT_ON_CPU_ROWS},
        )

    def fitting(self) -> AbstractContextManager[object]:
        return _fitting()

    def prepare_input(self, estimator: TabPFNEstimator, X: pd.DataFrame) -> pd.DataFrame:
        dates, infinite = columns_of_type(X, is_date), infinite_columns(X)
        if not dates and not infinite:
            return X
        config = loaded(estimator).inference_config_
        refused = []
        if not config.TRANSFORM_DATES:
            refused += dates
        if not config.PASSTHROUGH_INF:
            refused += infinite
        return with_plain_numbers(X, refused)

    def predicts_likeliest_class(self, fitted: TabPFNEstimator) -> bool:
        return predicts_as(TabPFNClassifier, fitted)

    def facts(self, estimator: TabPFNEstimator) -> Facts:
        ready = loaded(estimator)
        versions = [tabpfn_attention.version_of(network) for network in ready.models_]
        # A v3.5 checkpoint serves both tasks.
        if versions[0] != "v3.5":
            require_task(ready, ready.configs_[0].max_num_classes)
        facts = Facts(
            f"TabPFN {versions[0]} architecture",
            weights=None,
            capacity=_capacity(ready),
            columns_per_member=_columns_per_member(ready.inference_config_),
        )
        files = files_that_run(estimator)
        if len(files) == 1:
            return dataclasses.replace(facts, weights=files[0])
        digest = files_sha256(files) if files else networks_sha256(ready.models_)
        return dataclasses.replace(facts, sha256_without_file=digest)

    def with_own_weights(self, estimator: TabPFNEstimator) -> TabPFNEstimator:
        if not hasattr(estimator, "models_") or not checkpoint_files(estimator):
            return estimator
        return estimator if files_that_run(estimator) else with_weights_in_memory(estimator)

    def hook(self, fitted: TabPFNEstimator, tap: Tap, stack: ExitStack) -> None:
        tabpfn_attention.connect(fitted, tap, stack)

    def keep_context(self, fitted: TabPFNEstimator, stack: ExitStack) -> None:
        tabpfn_reuse.keep_contexts(fitted, stack)

    def regress(
        self, fitted: TabPFNRegressor, X: TableLike, y: Array | None
    ) -> tuple[Array, Array | None]:
        if y is None:
            return fitted.predict(X), None
        full = fitted.predict(X, output_type="full")
        logits = full["logits"].float()
        loss = full["criterion"](logits, logits.new_tensor(y))
        return full["mean"], -loss.clamp(max=LARGEST_LOSS).cpu().numpy()

    def output_layer(self, fitted: TabPFNEstimator) -> Tensor | None:
        network = fitted.models_[0]
        heads = getattr(network, "heads", network)
        if hasattr(heads, "many_class_decoder") and not is_regressor(fitted):
            return None
        # One linear layer in v3.5, and a stack of them before.
        linear = [m for m in heads.output_projection.modules() if isinstance(m, nn.Linear)]
        weight = linear[-1].weight
        return weight if is_regressor(fitted) else weight[: fitted.n_classes_]

    def logits(self, fitted: TabPFNRegressor, X: TableLike) -> Array:
        return np.asarray(fitted.predict(X, output_type="full")["logits"].float().cpu())

    def in_full_precision(self, estimator: TabPFNEstimator) -> TabPFNEstimator:
        return clone(estimator).set_params(inference_precision=torch.float32)

    def exact(self, estimator: TabPFNEstimator) -> TabPFNEstimator:
        return _with_members(self.in_full_precision(estimator), 1)

    def for_trial(self, estimator: TabPFNEstimator, rows: int, members: int) -> TabPFNEstimator:
        ready = loaded(estimator)
        members = max(members, len(ready.models_))
        # These name the user's columns, or need many rows.
        trial = _with_members(estimator, members).set_params(
            categorical_features_indices=None, group_col=None, tuning_config=None, random_state=0
        )
        if ready.inference_config_.SUBSAMPLE_SAMPLES is None:
            return trial
        # The reference tells the members apart by the sizes of their subsamples.
        rng = np.random.default_rng(0)
        subsamples = [rng.choice(rows, rows - member).tolist() for member in range(members)]
        return _with_config(trial, SUBSAMPLE_SAMPLES=subsamples)

    def finetune(
        self,
        estimator: TabPFNEstimator,
        X: TableLike,
        y: Array,
        epochs: int,
        rate: float,
        seed: int,
    ) -> TabPFNEstimator:
        from tabpfn.finetuning import FinetunedTabPFNClassifier, FinetunedTabPFNRegressor

        kind = FinetunedTabPFNRegressor if is_regressor(estimator) else FinetunedTabPFNClassifier
        word = "regressor" if is_regressor(estimator) else "classifier"
        members = TUNING_MEMBERS if estimator.n_estimators == "auto" else estimator.n_estimators
        tuner = kind(
            device=str(infer_devices(estimator.device)[0]),
            epochs=epochs,
            learning_rate=rate,
            # The same ensemble members as at inference, as the library's defaults give.
            random_state=estimator.random_state or 0,
            n_estimators_finetune=members,
            validation_split_ratio=None,
            early_stopping=False,
            n_finetune_ctx_plus_query_samples=TUNING_ROWS_PER_STEP,
            n_estimators_final_inference=1,
            use_activation_checkpointing=False,
            # Tuning changes weights that are given in memory, so it gets a copy.
            **{f"extra_{word}_kwargs": {"model_path": clone(estimator).model_path}},
        )
        # Its progress bars would mix with the report.
        with redirect_stderr(StringIO()), torch.random.fork_rng():
            torch.manual_seed(seed)
            tuner.fit(X, y)
        weights = getattr(tuner, f"finetuned_inference_{word}_").model_path
        return clone(estimator).set_params(model_path=weights)


def _capacity(estimator: TabPFNEstimator) -> Capacity:
    config = estimator.inference_config_
    if estimator.ignore_pretraining_limits:
        return Capacity(classes=config.MAX_NUMBER_OF_CLASSES)
    return Capacity(
        config.MAX_NUMBER_OF_SAMPLES, config.MAX_NUMBER_OF_FEATURES, config.MAX_NUMBER_OF_CLASSES
    )


def _columns_per_member(config: InferenceConfig) -> float:
    if config.FEATURE_SUBSAMPLING_METHOD == "gini_feature_importance":
        # Every member gets the most telling columns.
        return math.inf
    widths: list[int] = [step.max_features_per_estimator for step in config.PREPROCESS_TRANSFORMS]
    return min(widths)


def _with_members(estimator: TabPFNEstimator, members: int) -> TabPFNEstimator:
    """TabPFN refuses a count that is given both as a parameter and in the inference settings."""
    return _with_config(estimator, N_ESTIMATORS="auto").set_params(n_estimators=members)


def _with_config(estimator: TabPFNEstimator, **changes: object) -> TabPFNEstimator:
    config = estimator.inference_config
    if isinstance(config, InferenceConfig):
        config = dataclasses.replace(config, **changes)
    else:
        config = (config or {}) | changes
    return clone(estimator).set_params(inference_config=config)
