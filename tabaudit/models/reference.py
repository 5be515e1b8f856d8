"""The AMIA paper's way to capture attention, slow and obvious. It shares no code with the tap.

The model runs untouched. After each layer, its attention is computed a second time from the
queries and keys that the layer gave to torch. This is what `doctor` and the tests hold capture
against, and the baseline for its speed.
"""

import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import torch
from scipy.special import entr
from sklearn.base import is_regressor
from tabpfn.architectures.shared import attention_backends
from tabpfn.architectures.shared.scaled_dot_product_attention import scaled_dot_product_attention
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from tabaudit.arrays import Array
from tabaudit.errors import AuditError
from tabaudit.estimators import Estimator, TableLike
from tabaudit.models.patching import replaced
from tabaudit.models.registry import family_of
from tabaudit.models.tabdpt import TabDPTModel
from tabaudit.models.tabicl import TabICLEstimator, without_flash_attention
from tabaudit.models.tabpfn_weights import TabPFNEstimator

ROW_ATTENTION = re.compile(
    r"(per_column_attention_between_cells|icl_attention|many_class_decoder"
    r"|tf_icl\.blocks\.\d+\.attn|transformer_encoder\.\d+)$"
)
PAPERS_BATCH = 200
"""The paper's code asks this many queries at once, and so encodes the context anew each time."""
PRODUCT_SIDE = 128
"""Large enough for the kernels that real layers use."""


@dataclass(frozen=True)
class Reference:
    outputs: Array
    """Probabilities, or a regressor's predictions."""
    maps: list[Array]
    """For each layer, weights of shape (heads, queries, context rows), averaged over members."""
    amia: Array
    entropy: Array
    is_half_precision: bool
    device: torch.device


@dataclass(frozen=True)
class _Setup:
    """What the reference must know of a fitted estimator."""

    networks: Sequence[nn.Module]
    place: Callable[[Array], Array]
    """From weights over one call's keys to weights over all context rows."""
    query_by_query: bool = False
    """The batch axis holds the queries, each with a context of its own."""


def knows(estimator: Estimator) -> bool:
    family = family_of(estimator)
    return family is not None and family.library in _SETUPS


def slow_capture(
    fitted: Estimator, X: TableLike, context_rows: int, with_maps: bool = True
) -> Reference:
    """Subsamples of a TabPFN ensemble must differ in size, and TabDPT must make one pass."""
    family = family_of(fitted)
    assert family is not None
    sums: dict[str, Array] = {}
    peaks, entropies = [], []

    def keep(layer: str, weights_BHMN: Array) -> None:
        queries = weights_BHMN.shape[2]
        peaks.append(weights_BHMN.max(-1).reshape(-1, queries))
        entropies.append(entr(weights_BHMN).sum(-1).reshape(-1, queries))
        if with_maps:
            sums[layer] = sums.get(layer, 0) + weights_BHMN.sum(0)

    with ExitStack() as stack:
        setup = _SETUPS[family.library](fitted, context_rows, stack)
        watcher = _Watcher(setup, np.shape(X)[0], keep)
        for network in setup.networks:
            watcher.attach(network, stack)
        with watcher:
            outputs = outputs_of(fitted, X)
    return Reference(
        outputs,
        [total / total.sum(-1, keepdims=True) for total in sums.values()],
        np.concatenate(peaks).mean(0),
        np.concatenate(entropies).mean(0),
        watcher.is_half_precision,
        watcher.device,
    )


def paper_signals(
    fitted: Estimator, X: Array | pd.DataFrame, context_rows: int
) -> tuple[Array, Array]:
    """AMIA and the mean entropy, in the paper's batches."""
    batches = [
        slow_capture(fitted, X[first : first + PAPERS_BATCH], context_rows, with_maps=False)
        for first in range(0, len(X), PAPERS_BATCH)
    ]
    return np.hstack([b.amia for b in batches]), np.hstack([b.entropy for b in batches])


def outputs_of(fitted: Estimator, X: TableLike) -> Array:
    method = "predict" if is_regressor(fitted) else "predict_proba"
    return np.asarray(getattr(fitted, method)(X), dtype=float)


def product_error(device: torch.device) -> float:
    """The relative error of a float32 product here, which a GPU may be set to make in TF32."""
    matrix = np.random.default_rng(0).normal(size=(PRODUCT_SIDE, PRODUCT_SIDE)).astype(np.float32)
    on_device = torch.tensor(matrix, device=device)
    exact = matrix.astype(float) @ matrix
    found = (on_device @ on_device).cpu().numpy()
    return float(np.linalg.norm(found - exact) / np.linalg.norm(exact))


class _Watcher(TorchFunctionMode):
    """A layer's last attention call holds its query rows, at the end."""

    def __init__(self, setup: _Setup, queries: int, use: Callable[[str, Array], None]) -> None:
        super().__init__()
        self.setup, self.queries, self.use = setup, queries, use
        self.is_half_precision = False
        self.device = torch.device("cpu")
        self._last_call: tuple[Tensor, Tensor, float] | None = None
        self._summed_columns: dict[str, Array] = defaultdict(lambda: np.zeros((), np.float32))

    def __torch_function__(
        self,
        func: Callable[..., Tensor],
        types: object,
        args: Sequence[Tensor] = (),
        kwargs: dict[str, float] | None = None,
    ) -> Tensor:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if func is nn.functional.scaled_dot_product_attention:
            q, k = args[:2]
            self._last_call = q, k, float(kwargs.get("scale") or q.shape[-1] ** -0.5)
            self.is_half_precision |= result.dtype in (torch.float16, torch.bfloat16)
            self.device = result.device
        return result

    def attach(self, network: nn.Module, stack: ExitStack) -> None:
        for name, module in network.named_modules():
            if ROW_ATTENTION.search(name):
                stack.enter_context(module.register_forward_hook(partial(self._after_layer, name)))
        stack.enter_context(network.register_forward_hook(self._after_member))

    def _after_layer(self, layer: str, *_: object) -> None:
        if self._last_call is None:
            raise AuditError(f"The reference saw no attention in {layer}.")
        (q, k, scale), self._last_call = self._last_call, None
        if self.setup.query_by_query:
            weights = _softmax_attention(q[:, :, -1:], k, scale).swapaxes(0, 2)
        else:
            weights = _softmax_attention(q[:, :, -self.queries :], k, scale)
        if "per_column" in layer:
            # The batch axis holds one member's columns, which may come in several calls.
            self._summed_columns[layer] = self._summed_columns[layer] + weights.sum(0)
        else:
            self._report(layer, weights)

    def _after_member(self, *_: object) -> None:
        for layer, weights in self._summed_columns.items():
            self._report(layer, weights[None])
        self._summed_columns.clear()

    def _report(self, layer: str, weights_BHMK: Array) -> None:
        weights = self.setup.place(weights_BHMK)
        self.use(layer, weights / weights.sum(-1, keepdims=True))


def _softmax_attention(q_BHMD: Tensor, k_BJKD: Tensor, scale: float) -> Array:
    k_BHKD = k_BJKD.repeat_interleave(q_BHMD.shape[1] // k_BJKD.shape[1], dim=1)
    with torch.autocast(q_BHMD.device.type, enabled=False):
        logits = q_BHMD.float() @ k_BHKD.float().mT * scale
        return logits.softmax(-1).cpu().numpy()


def _last_keys(context_rows: int, weights: Array) -> Array:
    """Any keys before the context's are the model's own thinking rows."""
    return weights[..., -context_rows:]


def _onto_rows(weights_BHMK: Array, rows_MK: Array, context_rows: int) -> Array:
    """Adds each key's weight to its row. A row can stand behind several keys."""
    is_row_MKN = rows_MK[..., None] == np.arange(context_rows)
    weights = _last_keys(rows_MK.shape[1], weights_BHMK)
    return np.asarray(np.einsum("bhmk,mkn->bhmn", weights, is_row_MKN))


def _tabpfn(fitted: TabPFNEstimator, context_rows: int, stack: ExitStack) -> _Setup:
    engine = fitted.executor_
    device = engine.get_devices()[0]
    stack.enter_context(replaced(engine, "get_devices", lambda: [device]))
    stack.enter_context(_through_torch())
    networks = [cache.get(device) for cache in engine.model_caches]
    subsamples = fitted.ensemble_preprocessor_.subsample_row_indices
    if subsamples is None:
        return _Setup(networks, partial(_last_keys, context_rows))
    thinking_rows = getattr(fitted.configs_[0], "num_thinking_rows", 0)
    by_keys = {thinking_rows + len(rows): np.asarray(rows) for rows in subsamples}
    assert len(by_keys) == len(subsamples)

    def place(weights: Array) -> Array:
        queries, keys = weights.shape[2:]
        return _onto_rows(weights, np.tile(by_keys[keys], (queries, 1)), context_rows)

    return _Setup(networks, place)


def _tabicl(fitted: TabICLEstimator, context_rows: int, stack: ExitStack) -> _Setup:
    stack.enter_context(without_flash_attention())
    return _Setup([fitted.model_], partial(_last_keys, context_rows))


def _tabdpt(fitted: TabDPTModel, context_rows: int, stack: ExitStack) -> _Setup:
    core = fitted.estimator_
    if fitted.context_size is None or fitted.context_size >= context_rows:
        return _Setup([core.model], partial(_last_keys, context_rows))

    def place(weights: Array) -> Array:
        rows = core._get_context_indices(core.X_test, fitted.context_size, fitted.seed)
        rows_MK = np.broadcast_to(rows, (weights.shape[2], rows.shape[-1]))
        return _onto_rows(weights, rows_MK, context_rows)

    return _Setup([core.model], place, query_by_query=core.context_reduction == "retrieval")


_SETUPS: dict[str, Callable[..., _Setup]] = {
    "tabpfn": _tabpfn,
    "tabicl": _tabicl,
    "tabdpt": _tabdpt,
}


class _TorchBackend:
    """TabPFN's other kernels, such as FlashAttention and MLX, would go around the watcher."""

    def __init__(self) -> None:
        self.name = f"tabaudit-reference-{id(self)}"
        self._thread = threading.get_ident()

    def is_preferred(self, spec: attention_backends.AttentionSpec) -> bool:
        return threading.get_ident() == self._thread

    def run(self, q: Tensor, k: Tensor, v: Tensor, **_: object) -> Tensor:
        result: Tensor = scaled_dot_product_attention(q, k, v, backend=None)
        return result


@contextmanager
def _through_torch() -> Iterator[None]:
    backend = _TorchBackend()
    attention_backends.register_attention_backend(backend)
    try:
        yield
    finally:
        attention_backends.unregister_attention_backend(backend.name)
