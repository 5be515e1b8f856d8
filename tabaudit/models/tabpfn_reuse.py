"""Lets a fitted TabPFN encode its context once for several batches of queries.

The library has a key-value cache, but only for estimators that were fitted with one. Here the
user's estimator stays as it is, and its networks keep a cache for as long as a stack is open.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import update_wrapper

from tabpfn.architectures.kv_cache import KVCache
from torch import Tensor

from tabaudit.models.hashing import tensors_hash
from tabaudit.models.patching import replaced
from tabaudit.models.tabpfn_attention import PER_COLUMN, limit_batches, networks_of, version_of
from tabaudit.models.tabpfn_weights import TabPFNEstimator

MOST_KEPT_CELLS = 200_000
"""Of all ensemble members' contexts together. Full-size v2 keeps about 300 MB for as many."""
SAME_FOR_ANY_CONTEXT = ("performance_options", "only_return_standard_out")


def keep_contexts(fitted: TabPFNEstimator, stack: ExitStack) -> None:
    if getattr(fitted, "is_constant_target_", False):
        return
    # Which members share a batch, and so a cache, would otherwise change with the queries.
    limit_batches(fitted, 1, stack)
    for network in networks_of(fitted):
        forward = _KeepingForward(network.forward, version_of(network) in PER_COLUMN.values())
        stack.enter_context(replaced(network, "forward", forward))


class _KeepingForward:
    """Shapes: R rows, of which the first N are the context; B ensemble members; C columns."""

    def __init__(self, forward: Callable[..., Tensor], looks_for_constants: bool) -> None:
        # The library reads the signature to choose its arguments.
        update_wrapper(self, forward, updated=())
        self._forward, self._looks_for_constants = forward, looks_for_constants
        self._kept: dict[str, KVCache] = {}
        self._cells = 0

    def __call__(self, x_RBC: Tensor, y_NB: Tensor, **options: object) -> Tensor:
        if "kv_cache" in options or not options.get("only_return_standard_out", True):
            return self._forward(x_RBC, y_NB, **options)
        context_NBC, queries = x_RBC.tensor_split([len(y_NB)])
        key = _name_of(context_NBC, y_NB, options)
        if key in self._kept:
            cache = self._kept[key]
            return self._forward(queries, y_NB, kv_cache=cache, x_is_test_only=True, **options)
        if not self._can_keep(context_NBC):
            return self._forward(x_RBC, y_NB, **options)
        output: Tensor
        output, self._kept[key] = self._forward(x_RBC, y_NB, return_kv_cache=True, **options)
        self._cells += context_NBC.numel()
        return output

    def _can_keep(self, context_NBC: Tensor) -> bool:
        if self._cells + context_NBC.numel() > MOST_KEPT_CELLS:
            return False
        # Up to v2.6, whether a column counts as constant depends on the queries too.
        return not self._looks_for_constants or _every_column_varies(context_NBC)


def _name_of(context_NBC: Tensor, y_NB: Tensor, options: dict[str, object]) -> str:
    own = {name: value for name, value in options.items() if name not in SAME_FOR_ANY_CONTEXT}
    return tensors_hash([context_NBC, y_NB], own)


def _every_column_varies(context_NBC: Tensor) -> bool:
    unknown = ~context_NBC.isfinite()
    lowest = context_NBC.masked_fill(unknown, float("inf")).amin(0)
    highest = context_NBC.masked_fill(unknown, float("-inf")).amax(0)
    return bool((lowest < highest).all())
