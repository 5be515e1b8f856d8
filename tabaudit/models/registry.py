"""From a name, a checkpoint file or a factory to a plain scikit-learn estimator."""

import json
import re
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

from tabaudit.arrays import Json
from tabaudit.errors import AuditError, suggestion, without_quoting_data
from tabaudit.models import hub
from tabaudit.models.family import Family
from tabaudit.models.tabdpt import TabDPT
from tabaudit.models.tabicl import TabICL
from tabaudit.models.tabpfn import TabPFN

FAMILIES: tuple[Family, ...] = (TabPFN(), TabICL(), TabDPT())
RELEASES = {name: (f, release) for f in FAMILIES for name, release in f.releases.items()}
MINI = {
    "classification": Path(__file__).parent / "weights" / "mini-v3-classifier.safetensors",
    "regression": Path(__file__).parent / "weights" / "mini-v3-regressor.safetensors",
}


def family_of(estimator: Any) -> Family | None:
    return next((family for family in FAMILIES if family.owns(estimator)), None)


def load_model(
    name: str | Path,
    task: str = "classification",
    *,
    estimators: int | None = None,
    device: str = "auto",
) -> Any:
    """An unfitted estimator for a model name, a checkpoint file or `package.module:factory`."""
    name = str(name)
    _require_device(device)
    if name == "mini":
        return _from_checkpoint(MINI[task], task, estimators, device)
    if name in RELEASES:
        family, release = RELEASES[name]
        _require_library(family)
        return family.build(hub.fetch(name, release, task), task, estimators, device)
    if Path(name).is_file():
        return _from_checkpoint(Path(name).absolute(), task, estimators, device)
    if re.fullmatch(r"[\w.]+:\w+", name):
        if estimators or device != "auto":
            raise AuditError("A factory's estimator is audited as it is: set these options there.")
        return _from_factory(*name.split(":"))
    raise AuditError(
        f"{name!r} is neither a model name nor a file.{suggestion(name, ['mini', *RELEASES])} "
        "`tabaudit models` lists the names."
    )


def default_model_name(task: str) -> str:
    try:
        hub.fetch("tabpfn", RELEASES["tabpfn"][1], task, hub.PATIENCE_SECONDS)
    except AuditError:
        return "mini"
    return "tabpfn"


def catalogue() -> list[Json]:
    mini = {"name": "mini", "license": "Apache-2.0", "installed": True, "cached": list(MINI)}
    return [mini] + [
        {
            "name": name,
            "license": release.license,
            "installed": find_spec(family.library) is not None,
            "cached": [task for task in MINI if hub.cached(release, task)],
        }
        for name, (family, release) in RELEASES.items()
    ]


def _require_device(device: str) -> None:
    present = {
        "auto": True,
        "cpu": True,
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
    }
    if not present.get(device.partition(":")[0]):
        raise AuditError(f"This machine has no device {device!r}. Use --device auto or cpu.")


def _require_library(family: Family) -> None:
    if find_spec(family.library) is None:
        raise AuditError(
            f"{family.library} is not installed. In the tabaudit folder, run "
            f"`pip install '.[{family.library}]'`."
        )


def _from_checkpoint(path: Path, task: str, estimators: int | None, device: str) -> Any:
    mend = "It may be corrupt or incomplete: fetch or copy it again."
    with without_quoting_data(f"The checkpoint {path.name} can't be loaded", mend):
        header = _header(path)
        family = next((family for family in FAMILIES if family.reads(header)), None)
        if family is None:
            raise AuditError(f"{path.name} is not a TabPFN, TabICL or TabDPT checkpoint.")
        _require_library(family)
        estimator = family.build(path, task, estimators, device)
        family.facts(estimator)
    return estimator


def _header(path: Path) -> Json:
    if path.suffix != ".safetensors":
        # Vets the file too: the libraries may load it with fewer restrictions.
        return dict(torch.load(path, map_location="meta", weights_only=True))
    with safe_open(path, framework="pt") as file:
        return {key: json.loads(value) for key, value in (file.metadata() or {}).items()}


def _from_factory(module: str, factory: str) -> Any:
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    mend = "It must be importable, take no arguments and return an estimator."
    with without_quoting_data(f"The factory {module}:{factory} failed", mend):
        estimator = getattr(import_module(module), factory)()
    if not hasattr(estimator, "get_params"):
        raise AuditError(f"{module}:{factory} returned no estimator. {mend}")
    return estimator
