"""Connects a fitted TabPFN estimator to a tap."""

import math
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import torch
from tabpfn.architectures.interface import Architecture
from tabpfn.architectures.shared import attention_backends
from tabpfn.architectures.shared.scaled_dot_product_attention import scaled_dot_product_attention
from tabpfn.preprocessing.ensemble import TabPFNEnsembleMember
from torch import Tensor, nn

from tabaudit.arrays import Array
from tabaudit.errors import AuditError
from tabaudit.models.hooks import before_call, speed_up, split_calls
from tabaudit.models.patching import replaced
from tabaudit.models.tabpfn_weights import TabPFNEstimator
from tabaudit.models.tap import Batch, Tap

# The version for each architecture, by whether rows attend column by column or as a whole.
PER_COLUMN = {"TabPFNV2": "v2", "TabPFNV2p5": "v2.5", "TabPFNV2p6": "v2.6"}
PER_ROW = {"TabPFNV3": "v3", "TabPFNV3p5": "v3.5"}
DECODER = "decoder"
# On a CPU, a larger batch of ensemble members is no faster, and takes more memory.
CPU_ROWS_PER_BATCH = 6000

MemberOutputs = list[tuple[list[int], Tensor]]
"""Each output with the positions of its ensemble members among those that were called."""


def version_of(network: nn.Module) -> str:
    name = type(network).__name__
    if name not in PER_COLUMN | PER_ROW:
        raise AuditError(f"The architecture {name} is unknown, so its attention can't be read.")
    return (PER_COLUMN | PER_ROW)[name]


def connect(fitted: TabPFNEstimator, tap: Tap, stack: ExitStack) -> None:
    if getattr(fitted, "is_constant_target_", False):
        raise AuditError(
            "The context's target has a single value, so TabPFN does not run and has no attention. "
            "Give more rows with other values."
        )
    engine = fitted.executor_
    # On several devices, members would run side by side in other threads. Each device holds the
    # whole network, so the first gives the same result alone.
    device = engine.get_devices()[0]
    stack.enter_context(replaced(engine, "get_devices", lambda: [device]))
    contexts = _follow_subsamples(fitted, stack)
    backend = _Backend(tap)
    limit_batches(fitted, CPU_ROWS_PER_BATCH, stack)

    def begin_pass(batch: Batch) -> None:
        tap.begin_pass(list(contexts) or None, batch)

    for network in networks_of(fitted):
        speed_up(stack, network)
        if version_of(network) in PER_COLUMN.values():
            before_call(stack, network, partial(begin_pass, "columns"))
            _hook_columns(network, tap, stack)
        else:
            before_call(stack, network, partial(begin_pass, "members"))
            _hook_rows(network, tap, stack)
            _hook_decoder(network, backend, stack)
    attention_backends.register_attention_backend(backend)
    stack.callback(attention_backends.unregister_attention_backend, backend.name)


def networks_of(fitted: TabPFNEstimator) -> list[Architecture]:
    """Those that run on the first device."""
    engine = fitted.executor_
    return [copies.get(engine.get_devices()[0]) for copies in engine.model_caches]


def limit_batches(fitted: TabPFNEstimator, rows: int, stack: ExitStack) -> None:
    """On a CPU, ensemble members share a pass only while they have no more rows in all."""
    engine = fitted.executor_
    # An estimator that was fitted with a cache has its batches already.
    if engine.get_devices()[0].type != "cpu" or hasattr(engine, "cache_groups"):
        return
    for network in networks_of(fitted):
        budget = network.estimator_batch_budget
        smaller = replace(budget, rows=min(rows, budget.rows))
        stack.enter_context(replaced(network, "_estimator_batch_budget", smaller))


def _follow_subsamples(fitted: TabPFNEstimator, stack: ExitStack) -> list[Tensor]:
    """A list that holds the rows of the ensemble members now running; empty if they see all."""
    subsamples, engine = fitted.ensemble_preprocessor_.subsample_row_indices, fitted.executor_
    contexts: list[Tensor] = []
    if subsamples is None:
        return contexts
    call_model: Callable[..., MemberOutputs] = engine._call_model
    rows = {
        config.estimator_id: torch.as_tensor(subsample)
        for config, subsample in zip(fitted.ensemble_configs_, subsamples, strict=True)
    }

    def call_cached(*, cache_index: int, **options: object) -> MemberOutputs:
        members = [engine.ensemble_members[i] for i in engine.cache_groups[cache_index]]
        contexts[:] = [rows[member.config.estimator_id] for member in members]
        return call_model(cache_index=cache_index, **options)

    def call_one_by_one(
        *, members: list[TabPFNEnsembleMember], X_tests: list[Array], **options: object
    ) -> MemberOutputs:
        """Given several members, the library regroups them by width, out of our sight."""
        outputs: MemberOutputs = []
        for position, (member, queries) in enumerate(zip(members, X_tests, strict=True)):
            contexts[:] = [rows[member.config.estimator_id]]
            [(_, output)] = call_model(members=[member], X_tests=[queries], **options)
            outputs.append(([position], output))
        return outputs

    call = call_cached if hasattr(engine, "cache_groups") else call_one_by_one
    stack.enter_context(replaced(engine, "_call_model", call))
    return contexts


def _layout(
    x: Tensor, single_eval_pos: int, cached_kv: object = None, **_: object
) -> tuple[int, int]:
    first_query = single_eval_pos if cached_kv is None else 0
    return first_query, x.shape[1]


def _hook_columns(network: Architecture, tap: Tap, stack: ExitStack) -> None:
    thinking_rows = 0
    if hasattr(network, "add_thinking_rows"):
        thinking_rows = network.add_thinking_rows.num_thinking_rows
    for number, block in enumerate(network.blocks, start=1):
        attention = block.per_column_attention_between_cells
        tap.watch(stack, attention, f"layer {number}", _layout, thinking_rows)
        # Weights are averaged over columns, so all columns must arrive in one call. The library's
        # memory saving would split them; the block's other parts are split by rows in its place.
        stack.enter_context(block.register_forward_pre_hook(lambda _, args: (*args[:2], None)))
        for part in (block.mlp, block.per_sample_attention_between_features):
            split_calls(stack, part)


def _hook_rows(network: Architecture, tap: Tap, stack: ExitStack) -> None:
    for number, block in enumerate(network.icl_blocks, start=1):
        tap.watch(stack, block.icl_attention, f"layer {number}", _layout)
    split_calls(stack, network.column_aggregator, axis=1)
    for layer in network.feature_distribution_embedder.layers:
        split_calls(stack, layer.cross_attn_block1)
        split_calls(stack, layer.cross_attn_block2)


def _hook_decoder(network: Architecture, backend: "_Backend", stack: ExitStack) -> None:
    heads = getattr(network, "heads", network)
    if not hasattr(heads, "many_class_decoder"):
        return

    def enter(keys: Tensor, queries: Tensor, labels: Tensor, **_: object) -> tuple[int, int]:
        backend.votes = _Votes(labels)
        return 0, queries.shape[1]

    backend.tap.watch(stack, heads.many_class_decoder, DECODER, enter)
    # A v3.5 regressor has a decoder and never runs it.
    backend.tap.unseen.discard(DECODER)


class _Votes:
    """The decoder's attention over labels.

    The library makes one call for as many classes as a head is wide. Here the first call serves
    all classes, so that every class gets the same edited weights, even if the edit is random.
    """

    def __init__(self, labels_BN: Tensor) -> None:
        self.labels_BN = labels_BN
        self.waiting: list[Tensor] | None = None

    def next_chunk(self, v_BNHD: Tensor, attend: Callable[[Tensor], Tensor]) -> Tensor:
        heads, width = v_BNHD.shape[2:]
        if self.waiting is None:
            present = int(self.labels_BN.nan_to_num().max()) + 1
            classes = torch.arange(math.ceil(present / width) * width, device=v_BNHD.device)
            one_hot = (self.labels_BN[:, :, None, None] == classes).to(v_BNHD.dtype)
            self.waiting = list(attend(one_hot.expand(-1, -1, heads, -1)).split(width, dim=-1))
            # Any further chunk is for classes that this context lacks.
            self.no_votes = torch.zeros_like(self.waiting[0])
        return self.waiting.pop(0) if self.waiting else self.no_votes


class _Backend:
    """The library's registry is global, so this answers only inside this thread's hooked layers."""

    def __init__(self, tap: Tap) -> None:
        self.tap = tap
        self.name = f"tabaudit-{id(self)}"
        self.votes: _Votes | None = None
        self._thread = threading.get_ident()
        self._standing_aside = False

    def is_preferred(self, spec: attention_backends.AttentionSpec) -> bool:
        in_hooked_layer = self.tap.visit is not None and threading.get_ident() == self._thread
        return in_hooked_layer and not self._standing_aside

    def run(self, q_BSHD: Tensor, k_BNJD: Tensor, v_BNJD: Tensor, **_: object) -> Tensor:
        def attend(values: Tensor) -> Tensor:
            q, k, v = _swap(q_BSHD), _swap(k_BNJD), _swap(values)
            return _swap(self.tap.attend(q, k, v, q.shape[-1] ** -0.5, self._usual))

        visit = self.tap.visit
        if visit is not None and visit.layer == DECODER and self.votes is not None:
            return self.votes.next_chunk(v_BNJD, attend)
        return attend(v_BNJD)

    def _usual(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """The kernel that the library would pick. On a Mac, torch's own needs far more memory."""
        with replaced(self, "_standing_aside", True):
            return _swap(scaled_dot_product_attention(_swap(q), _swap(k), _swap(v)))


def _swap(tensor: Tensor) -> Tensor:
    """Between the library's order of axes (batch, rows, heads) and torch's."""
    return tensor.transpose(1, 2)
