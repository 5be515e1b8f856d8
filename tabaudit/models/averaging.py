"""Replaces each attention key by the mean of a group of similar keys."""

import torch
from torch import Tensor

from tabaudit.arrays import Array
from tabaudit.models.edits import Call

POOL = -1
"""The stratum that takes in all those with too few rows for a group."""


def averaged_keys(call: Call, strata: Array, k: int) -> Tensor:
    """Groups hold at least k keys, all from one of the context rows' `strata`."""
    keys = call.k_GJND
    # The bookkeeping stays on the CPU, because Apple's GPUs lack some of its operations.
    stratum = torch.as_tensor(strata)
    if call.rows is not None:
        stratum = stratum[call.rows.cpu()]
    stratum = _pool_small_strata(stratum, k)
    means = torch.empty_like(keys)
    for value in stratum.unique():
        members = (stratum == value).nonzero()[:, 0].to(keys.device)
        means[:, :, members] = _run_means(keys[:, :, members], k)
    return means


def _pool_small_strata(stratum: Tensor, k: int) -> Tensor:
    """If the pool is still too small for a group, it joins the largest stratum."""
    sizes = stratum.bincount()
    is_small = sizes[stratum] < k
    joined = POOL if is_small.sum() >= k else int(sizes.argmax())
    return stratum.masked_fill(is_small, joined)


def _run_means(keys_GJND: Tensor, k: int) -> Tensor:
    """Sort along the principal direction, and average runs of at least k."""
    count = keys_GJND.shape[2]
    centred = keys_GJND - keys_GJND.mean(2, keepdim=True)
    _, directions = torch.linalg.eigh((centred.mT @ centred).cpu().double())
    principal = directions[..., -1:].to(centred.dtype).to(centred.device)
    rank = (centred @ principal).argsort(2).argsort(2)
    runs = max(1, count // k)
    run = (rank * runs // count).expand_as(keys_GJND)
    sums = torch.zeros_like(keys_GJND).scatter_add_(2, run, keys_GJND)
    sizes = torch.zeros_like(keys_GJND).scatter_add_(2, run, torch.ones_like(keys_GJND))
    return sums.gather(2, run) / sizes.gather(2, run)
