"""Official weights: from a cache if they are there, else from the hub, never with a prompt.

TabPFN is imported on demand, because it loads torch.
"""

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
"""For the default model: a user who is offline should not wait long for `mini`."""
PATIENCE_FOR_NAMED_MODEL_SECONDS = 20.0
"""Nothing can stand in for a model that the user named, so a slow proxy gets its time."""


def cached(release: Release, task: Task) -> Path | None:
    from tabpfn.model_loading import get_cache_dir

    repository, file = release.source(task)
    for place in (get_cache_dir() / file, try_to_load_from_cache(repository, file)):
        if isinstance(place, str | Path) and Path(place).is_file():
            return Path(place)
    return None


def fetch(
    name: str, release: Release, task: Task, patience: float = PATIENCE_FOR_NAMED_MODEL_SECONDS
) -> Path:
    """`patience` bounds the wait for the hub's first answer, not the download."""
    from tabpfn.browser_auth import get_cached_token
    from tabpfn.model_loading import get_cache_dir

    repository, file = release.source(task)
    path = cached(release, task)
    if path is not None:
        return path
    why = "could not be fetched"
    if not release.gated:
        path = _download(repository, file, patience)
    elif get_cached_token() is None:
        why = "need TABPFN_TOKEN to be fetched"
    else:
        path = download_through_tabpfn(get_cache_dir() / file, task)
    if path is None:
        raise AuditError(
            f"The weights of {name!r} are not cached and {why}. Download {file} from "
            f"huggingface.co/{repository} on a connected machine and pass it as --model PATH."
        )
    return path


def _download(repository: str, file: str, patience: float) -> Path | None:
    if constants.HF_HUB_OFFLINE:
        return None
    with suppress(Exception), replaced(constants, "HF_HUB_DISABLE_TELEMETRY", True):
        if _answers(hf_hub_url(repository, file), patience):
            return Path(hf_hub_download(repository, file))
    return None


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


def download_through_tabpfn(path: Path, task: Task) -> Path | None:
    """TabPFN's own code checks that the license was accepted. None if the download fails."""
    from tabpfn.errors import TabPFNLicenseError
    from tabpfn.model_loading import download_model, resolve_model_version

    # TabPFN itself would go online whatever this setting says.
    if constants.HF_HUB_OFFLINE:
        return None
    which = "regressor" if task == "regression" else "classifier"
    version = resolve_model_version(path)
    with (
        patch.dict(os.environ, TABPFN_NO_BROWSER="1"),
        replaced(constants, "HF_HUB_DISABLE_TELEMETRY", True),
    ):
        try:
            outcome = download_model(path, version=version, which=which, model_name=path.name)
        except OSError:
            return None
    if outcome == "ok":
        return path
    if isinstance(outcome[0], TabPFNLicenseError):
        advice = " ".join(str(outcome[0]).split())
        raise AuditError(f"TabPFN refused to fetch {path.name}. {advice}")
    return None
