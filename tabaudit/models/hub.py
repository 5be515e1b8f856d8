"""Official weights: from a cache if they are there, else from the hub, never with a prompt."""

import os
from contextlib import suppress
from pathlib import Path
from threading import Thread
from unittest.mock import patch

from huggingface_hub import (
    constants,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)

from tabaudit.arrays import Task
from tabaudit.errors import AuditError
from tabaudit.models.family import Release
from tabaudit.models.patching import replaced

PATIENCE_SECONDS = 3.0


def _in_tabpfns_cache(file: str) -> Path:
    from tabpfn.model_loading import get_cache_dir

    return Path(get_cache_dir(), file)


def cached(release: Release, task: Task) -> Path | None:
    repository, file = release.source(task)
    places = (_in_tabpfns_cache(file), try_to_load_from_cache(repository, file))
    return next((Path(p) for p in places if isinstance(p, str | Path) and Path(p).is_file()), None)


def fetch(name: str, release: Release, task: Task, patience: float = 20) -> Path:
    """`patience` bounds the wait for the hub's first answer, not the download."""
    repository, file = release.source(task)
    if path := cached(release, task):
        return path
    token_missing = release.gated and not os.environ.get("TABPFN_TOKEN")
    if not token_missing and not constants.HF_HUB_OFFLINE:
        with suppress(Exception), replaced(constants, "HF_HUB_DISABLE_TELEMETRY", True):
            if release.gated:
                return _download_gated(_in_tabpfns_cache(file), task)
            if _answers(hf_hub_url(repository, file), patience):
                return Path(hf_hub_download(repository, file))
    why = "need TABPFN_TOKEN to be fetched" if token_missing else "could not be fetched"
    raise AuditError(
        f"The weights of {name!r} are not cached and {why}. Download {file} from "
        f"huggingface.co/{repository} on a connected machine and pass it as --model PATH."
    )


def _answers(url: str, seconds: float) -> bool:
    """Asked on a thread, because no HTTP timeout covers a name lookup that hangs."""
    answers = []

    def ask() -> None:
        with suppress(Exception):
            answers.append(get_hf_file_metadata(url, timeout=seconds))

    asking = Thread(target=ask, daemon=True)
    asking.start()
    asking.join(seconds)
    return bool(answers)


def _download_gated(path: Path, task: Task) -> Path:
    """Through TabPFN's own code, which checks that the license was accepted."""
    from tabpfn.model_loading import download_model, resolve_model_version

    which = "regressor" if task == "regression" else "classifier"
    with patch.dict(os.environ, TABPFN_NO_BROWSER="1"):
        version = resolve_model_version(path)
        outcome = download_model(path, version=version, which=which, model_name=path.name)
    if outcome != "ok":
        raise outcome[0]
    return path
