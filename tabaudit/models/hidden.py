"""In-context models that sit where capture can't reach them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tabaudit.estimators import Estimator
from tabaudit.models import nesting
from tabaudit.models.contents import held_estimators
from tabaudit.models.registry import families, family_of


@dataclass(frozen=True)
class HiddenModel:
    place: str
    weights_sha256: str | None


def hidden_models(fitted: Estimator) -> list[HiddenModel]:
    """Those that the fitted object holds beside the model at its end."""
    in_sight: list[object] = []
    for layer in nesting.layers(fitted):
        in_sight += nesting.layers(layer.estimator) if nesting.is_defense(layer) else [layer]
    for model in [model for model in in_sight if family_of(model)]:
        # An adapter may wrap the library's own estimator.
        in_sight += [part for _, part in held_estimators(model)]
    hidden = []
    for place, part in held_estimators(fitted):
        family = family_of(part)
        if family and not any(part is seen for seen in in_sight):
            hidden.append(HiddenModel(place, family.facts(part).weights_sha256))
    return hidden


@contextmanager
def networks_that_run() -> Iterator[set[str]]:
    """The model libraries whose networks run meanwhile, such as one built inside `predict`."""
    from torch.nn.modules.module import register_module_forward_pre_hook

    packages: set[str] = set()
    found: set[str] = set()

    def note(module: object, arguments: object) -> None:
        packages.add(type(module).__module__.partition(".")[0])

    with register_module_forward_pre_hook(note):
        yield found
    if packages:
        found |= packages & {family.library for family in families()}
