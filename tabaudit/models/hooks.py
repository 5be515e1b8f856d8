"""What adapters attach to a network. Each change is undone when the given stack closes."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from torch import nn

from tabaudit.models import cpu
from tabaudit.models.patching import replaced


def speed_up(stack: ExitStack, network: nn.Module) -> None:
    stack.enter_context(cpu.reusing_pages())
    for layer in network.modules():
        if type(layer) is nn.Linear:
            stack.enter_context(replaced(layer, "forward", cpu.fast_forward(layer)))


def split_calls(stack: ExitStack, module: nn.Module, axis: int = 0) -> None:
    """For a module that treats each entry along `axis` alone."""
    stack.enter_context(replaced(module, "forward", partial(cpu.in_chunks, module.forward, axis)))


def before_call(stack: ExitStack, module: nn.Module, action: Callable[[], None]) -> None:
    stack.enter_context(module.register_forward_pre_hook(lambda *_: action()))
