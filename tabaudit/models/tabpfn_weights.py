"""Where a TabPFN estimator's weights come from: a file, several files, or memory."""

import shutil
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

from sklearn.base import clone, is_regressor
from tabpfn import TabPFNClassifier, TabPFNRegressor
from tabpfn.base import ModelSpecs
from tabpfn.model_loading import get_cache_dir, resolve_model_path, resolve_model_version

from tabaudit.arrays import Task
from tabaudit.errors import AuditError
from tabaudit.models import hub
from tabaudit.models.hashing import file_sha256, same_weights

TabPFNEstimator: TypeAlias = TabPFNClassifier | TabPFNRegressor


def loadable(weights: Path) -> Path:
    """A path from which TabPFN can load these weights.

    It follows a link and then tells the format by the suffix, which the files behind the links in
    the hub's cache lack. Those are copied, once, into TabPFN's own cache.
    """
    if weights.suffix != ".safetensors" or weights.resolve().suffix == ".safetensors":
        return weights
    # The name stays, since TabPFN reads the version from it.
    copy = Path(get_cache_dir(), "copies", file_sha256(weights), weights.name)
    if copy.is_file():
        return copy
    try:
        copy.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=copy.parent) as drafts:
            shutil.copyfile(weights, Path(drafts, copy.name)).replace(copy)
    except OSError as error:
        raise AuditError(
            f"TabPFN needs a copy of {weights.name}, and {get_cache_dir()} can't take it "
            f"({error.strerror}). Set TABPFN_MODEL_CACHE_DIR to a folder that can."
        ) from None
    return copy


def checkpoint_files(estimator: TabPFNEstimator) -> list[Path]:
    """The files that a fit loads, found as TabPFN finds them. Empty for weights in memory."""
    given = estimator.model_path
    parts = given if isinstance(given, list) else [given]
    if any(isinstance(part, ModelSpecs) for part in parts):
        return []
    if given == "auto":
        given = None
    which = "regressor" if is_regressor(estimator) else "classifier"
    paths, *_ = resolve_model_path(given, which, resolve_model_version(given).value)
    return [path.absolute() for path in paths]


def loaded(estimator: TabPFNEstimator) -> TabPFNEstimator:
    """The estimator if it holds its networks and settings, and else a copy that does."""
    if not isinstance(estimator, TabPFNClassifier | TabPFNRegressor):
        raise AuditError(
            f"No adapter reads a {type(estimator).__name__}. "
            "Pass the TabPFNClassifier or TabPFNRegressor that it serves."
        )
    if hasattr(estimator, "models_"):
        return estimator
    # Left to itself, TabPFN would wait for a login in a browser.
    task: Task = "regression" if is_regressor(estimator) else "classification"
    for path in checkpoint_files(estimator):
        if not path.is_file() and hub.download_through_tabpfn(path, task) is None:
            raise AuditError(
                f"The weights {path.name} are not in {path.parent} and could not be fetched. "
                "Copy the file there, or set the estimator's model_path."
            )
    copy = clone(estimator)
    copy._initialize_model_variables()
    return copy


def files_that_run(estimator: TabPFNEstimator) -> list[Path]:
    """The checkpoint files, if they hold exactly the weights that the estimator runs."""
    files = checkpoint_files(estimator)
    if not files or not hasattr(estimator, "models_"):
        return files
    if not all(path.is_file() for path in files):
        return []
    return files if same_weights(estimator.models_, loaded(clone(estimator)).models_) else []


def with_weights_in_memory(fitted: TabPFNEstimator) -> TabPFNEstimator:
    """An unfitted copy that carries the fitted estimator's networks as a parameter."""
    buckets = getattr(fitted, "znorm_space_bardist_", None)
    specs = [
        ModelSpecs(network, config, fitted.inference_config_, buckets)
        for network, config in zip(fitted.models_, fitted.configs_, strict=True)
    ]
    return clone(fitted).set_params(model_path=deepcopy(specs))
