"""From a name, a checkpoint file or a factory to a plain scikit-learn estimator.

Adapters load on demand, so that an audit waits only for the library that it needs.
"""

import re
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import TypedDict

from tabaudit.arrays import Task
from tabaudit.errors import AuditError, suggestion, without_quoting_data
from tabaudit.estimators import Estimator
from tabaudit.models import hub
from tabaudit.models.checkpoints import read_header
from tabaudit.models.family import Family, Release

MINI: dict[Task, Path] = {
    "classification": Path(__file__).parent / "weights" / "mini-v3-classifier.safetensors",
    "regression": Path(__file__).parent / "weights" / "mini-v3-regressor.safetensors",
}
_ADAPTER_FOR_LIBRARY = {
    "tabpfn": "tabaudit.models.tabpfn:TabPFN",
    "tabicl": "tabaudit.models.tabicl:TabICL",
    "tabdpt": "tabaudit.models.tabdpt:TabDPT",
}
_registered: list[Family] = []


def register_family(family: Family) -> None:
    """Teach tabaudit to read the attention of another library's estimators.

    A family that is registered later is asked first, so it can take over a subclass of a built-in
    family's estimator. Call this in the module that defines the estimator: workers in other
    processes then register the family too, when they import that module.

    Args:
        family: An instance of a `Family` subclass. It needs `library`, `facts` and `hook`. With
            `releases` or `reads`, and `build`, `load_model` takes its names or checkpoints too.

    Example:
        >>> from tabaudit.models.family import Facts
        >>> from tabaudit.models.tap import TorchAttentionSeam
        >>> class Lookup(Family):
        ...     library = "lookup"
        ...     def facts(self, estimator):
        ...         return Facts("Lookup 1", weights=None)
        ...     def hook(self, fitted, tap, stack):
        ...         tap.watch(stack, fitted.layer_, "layer 1", lambda queries: (0, len(queries)))
        ...         stack.enter_context(TorchAttentionSeam(tap))
        >>> register_family(Lookup())
    """
    if not isinstance(family, Family) or not hasattr(family, "library"):
        raise AuditError("Register an instance of a Family subclass that sets `library`.")
    _registered.insert(0, family)


@cache
def _adapter(library: str) -> Family:
    family: Family = resolve_name(_ADAPTER_FOR_LIBRARY[library])()
    return family


def families() -> list[Family]:
    """Every family. This loads torch."""
    return [*_registered, *map(_adapter, _ADAPTER_FOR_LIBRARY)]


def family_of(estimator: object) -> Family | None:
    # A library that was never imported can't have made this estimator.
    in_use = [_adapter(library) for library in _ADAPTER_FOR_LIBRARY if library in sys.modules]
    return next((family for family in [*_registered, *in_use] if family.owns(estimator)), None)


def releases() -> dict[str, tuple[Family, Release]]:
    """All official weights, by name. This loads torch."""
    found: dict[str, tuple[Family, Release]] = {}
    for family in families():
        for name, release in family.releases.items():
            found.setdefault(name, (family, release))
    return found


def name_of(weights: Path) -> str:
    """The name that `load_model` knows these weights by, or else the file's."""
    if weights in MINI.values():
        return "mini"
    for name, (_, release) in releases().items():
        if weights.name in (release.classification[1], release.regression[1]):
            return name
    return weights.name


def load_model(
    name: str | Path,
    task: Task = "classification",
    *,
    estimators: int | None = None,
    device: str = "auto",
) -> Estimator:
    """Make an unfitted estimator from a model's name, a checkpoint or a factory.

    Args:
        name: A name that `tabaudit models` lists, the path of a checkpoint file, or
            `package.module:factory` for a function that returns an estimator. Official weights
            are downloaded if they are not cached.
        task: `"classification"` or `"regression"`.
        estimators: The number of ensemble members. By default the model's library chooses.
        device: `"auto"`, `"cpu"`, `"mps"`, `"cuda"`, or one GPU such as `"cuda:1"`.

    Returns:
        An estimator in scikit-learn's style, ready for `fit` or for `tabaudit.audit`.

    Raises:
        AuditError: If the model can't be found or loaded, or the device is not there.

    Example:
        >>> model = load_model("mini", estimators=1)
        >>> ages = [[20], [25], [30], [35], [60], [65], [70], [75]]
        >>> model.fit(ages, ["well"] * 4 + ["ill"] * 4).predict([[22], [72]]).tolist()
        ['well', 'ill']
    """
    name = str(name)
    if task not in MINI:
        raise AuditError(f"The task is 'classification' or 'regression', not {task!r}.")
    if name == "mini":
        return _from_checkpoint(MINI[task], task, estimators, device)
    if is_factory(name):
        if estimators or device != "auto":
            raise AuditError("A factory's estimator is audited as it is: set these options there.")
        return _from_factory(*name.split(":"))
    if name in releases():
        return _from_release(name, task, estimators, device)
    if Path(name).is_file():
        return _from_checkpoint(Path(name).absolute(), task, estimators, device)
    raise AuditError(
        f"{name!r} is neither a model name nor a file.{suggestion(name, ['mini', *releases()])} "
        "`tabaudit models` lists the names."
    )


def is_factory(name: str) -> bool:
    return re.fullmatch(r"[\w.]+:\w+", name) is not None and not Path(name).is_file()


def runs_on_cpu(device: str) -> bool:
    return device.startswith("cpu") or (device == "auto" and not _accelerators())


def default_model_name(task: Task) -> str:
    """`tabpfn` if its weights are at hand or the hub answers soon, and else `mini`."""
    _, release = releases()["tabpfn"]
    try:
        hub.fetch("tabpfn", release, task, hub.PATIENCE_SECONDS)
    except AuditError:
        return "mini"
    return "tabpfn"


class Listing(TypedDict):
    """A line of `tabaudit models`."""

    name: str
    license: str
    installed: bool
    cached: list[Task]


def catalogue() -> list[Listing]:
    listed = [Listing(name="mini", license="Apache-2.0", installed=True, cached=list(MINI))]
    for name, (family, release) in releases().items():
        installed = find_spec(family.library) is not None
        cached = [task for task in MINI if hub.cached(release, task)]
        listed.append(
            Listing(name=name, license=release.license, installed=installed, cached=cached)
        )
    return listed


def _accelerators() -> list[str]:
    import torch

    present = []
    if torch.cuda.is_available():
        present += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        present += ["mps", "mps:0"]
    return present


def _require_device(device: str) -> None:
    if device not in ["auto", "cpu", "cpu:0", *_accelerators()]:
        raise AuditError(f"This machine has no device {device!r}. Use --device auto or cpu.")


def _require_library(family: Family) -> None:
    if find_spec(family.library) is None:
        raise AuditError(
            f"{family.library} is not installed. In the tabaudit folder, run "
            f"`pip install '.[{family.library}]'`."
        )


def _from_release(name: str, task: Task, estimators: int | None, device: str) -> Estimator:
    family, release = releases()[name]
    _require_device(device)
    _require_library(family)
    return family.build(hub.fetch(name, release, task), task, estimators, device)


def _from_checkpoint(path: Path, task: Task, estimators: int | None, device: str) -> Estimator:
    _require_device(device)
    mend = "It may be corrupt or incomplete: fetch or copy it again."
    with without_quoting_data(f"The checkpoint {path.name} can't be loaded", mend):
        header = read_header(path)
        family = next((family for family in families() if family.reads(header)), None)
        if family is None:
            raise AuditError(f"{path.name} is not a TabPFN, TabICL or TabDPT checkpoint.")
        _require_library(family)
        estimator = family.build(path, task, estimators, device)
        family.facts(estimator)
    return estimator


def _from_factory(module: str, factory: str) -> Estimator:
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    mend = "It must be importable, take no arguments and return an estimator."
    with without_quoting_data(f"The factory {module}:{factory} failed", mend):
        estimator: Estimator = getattr(import_module(module), factory)()
    if not hasattr(estimator, "get_params"):
        raise AuditError(f"{module}:{factory} returned no estimator. {mend}")
    return estimator
