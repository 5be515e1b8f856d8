"""The AMIA paper's way to capture, slow and obvious. It shares no code with tabaudit's.

Queries go 200 to a call, so the context is encoded anew each time. Attention is computed a second
time, and reduced in NumPy. It is the baseline for speed, and the reference in the tests.
"""

import re
from collections import defaultdict

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

ROW_ATTENTION = re.compile(
    r"(per_column_attention_between_cells|icl_attention|many_class_decoder"
    r"|tf_icl\.blocks\.\d+\.attn|transformer_encoder\.\d+)$"
)


def network(fitted):
    return fitted.estimator_.model if hasattr(fitted, "estimator_") else fitted.model_


class _LastCall(TorchFunctionMode):
    """A layer's last attention call holds its query rows, at the end."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func is torch.nn.functional.scaled_dot_product_attention:
            self.call = (*args[:2], (kwargs or {}).get("scale"))
        return func(*args, **(kwargs or {}))


def for_each_layer(fitted, X, context_rows, use):
    """Calls use(layer, weights of shape (members, heads, queries, context rows))."""
    last = _LastCall()

    def recompute(name):
        q, k, scale = last.call
        k = k.repeat_interleave(q.shape[1] // k.shape[1], dim=1)
        logits = q[:, :, -len(X) :].float() @ k.float().mT * float(scale or q.shape[-1] ** -0.5)
        weights = logits.softmax(-1).cpu().numpy()
        if "per_column" in name:
            weights = weights.mean(0, keepdims=True)
        weights = weights[..., -context_rows:]
        use(name, weights / weights.sum(-1, keepdims=True))

    hooks = [
        module.register_forward_hook(lambda *_, name=name: recompute(name))
        for name, module in network(fitted).named_modules()
        if ROW_ATTENTION.search(name)
    ]
    try:
        with last:
            fitted.predict_proba(X)
    finally:
        for hook in hooks:
            hook.remove()


def paper_signals(fitted, X, context_rows, batch=200):
    """AMIA and the mean entropy."""
    results = []
    for start in range(0, len(X), batch):
        found = defaultdict(list)

        def reduce(layer, weights, found=found):
            found["peak"].append(weights.max(-1).reshape(-1, weights.shape[2]))
            entropy = -(weights * np.log(weights + 1e-30)).sum(-1)
            found["entropy"].append(entropy.reshape(-1, weights.shape[2]))

        for_each_layer(fitted, X[start : start + batch], context_rows, reduce)
        results.append([np.concatenate(values).mean(0) for values in found.values()])
    return np.concatenate(results, axis=1)
