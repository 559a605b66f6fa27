"""Attention in torch's own operations, for any device and dtype, and for ``torch.func``."""

import math
from typing import Any

import torch
from torch import Tensor

from cfperf_kernels.runtime.torch_modes import is_transformed, requires_dispatcher

# torch's CPU softmax is slow on rows shorter than a vector: attention among 10 users takes 2.6
# times as long that way as with the keys' axis first.
_VECTOR_BYTES = 64
_MIN_FUSED_USERS = 128  # torch's fused kernel takes 1.4 times as long at 40 users, 0.85 at 160


def needs_gradient(x: Tensor | None) -> bool:
    return x is not None and x.requires_grad and torch.is_grad_enabled()


def run_reference(
    q: Tensor, k: Tensor, v: Tensor, mask: Any, bias: Any, present: Any, scale: float
) -> Tensor:
    """Return the output of attention, for validated inputs."""
    mask = None if mask is None else mask.to(q.dtype)
    bias = None if bias is None else bias.to(q.dtype)[(None,) * (4 - bias.ndim)]
    masked_rows = None  # the queries for which every key is masked
    if present is not None:
        is_present = present[:, None, :, None]
        q, k, v = (torch.where(is_present, x, 0) for x in (q, k, v))
        pairs, masked_rows = is_present & is_present.mT, ~is_present
        mask = None if mask is None else torch.where(pairs, mask, 0)
        bias = None if bias is None else torch.where(pairs, bias, -math.inf)
    fused = mask is None and q.shape[2] >= _MIN_FUSED_USERS and not needs_gradient(bias)
    fused = fused and q.is_cpu and not is_transformed()
    if bias is None and present is not None:
        bias = torch.where(is_present.mT, q.new_zeros(()), -math.inf)
    elif bias is not None and not fused and _may_mask_entire_row(bias):
        masked_rows = bias.detach().amax(-1, keepdim=True) == -math.inf
    if fused:
        out = torch.nn.functional.scaled_dot_product_attention(q, k, v, bias, scale=scale)
    else:
        out = _compute_unfused(q, k, v, mask, bias, masked_rows, scale)
    return out if masked_rows is None else torch.where(masked_rows, 0, out)


def _may_mask_entire_row(bias: Tensor) -> bool:
    """Return whether a row may be all -inf. On the CPU, one finite column rules that out."""
    is_traced = is_transformed() or requires_dispatcher(bias, bias)
    return is_traced or not bias.is_cpu or bool(bias.detach()[..., 0].isneginf().any())


def _compute_unfused(
    q: Tensor, k: Tensor, v: Tensor, mask: Any, bias: Any, masked_rows: Any, scale: float
) -> Tensor:
    # The product would copy k transposed, which is slow for wide heads.
    scores = q @ (k.contiguous() if k.shape[3] > 16 else k).mT
    if mask is not None:
        factor = mask * scale
        scores = scores * factor if bias is None else torch.addcmul(bias, scores, factor)
    else:
        scores = scores * scale if bias is None else torch.add(bias, scores, alpha=scale)
    if masked_rows is not None:
        with torch.no_grad():  # one finite score keeps NaN out of a row that is zeroed later
            scores[..., :1].masked_fill_(masked_rows, 0)
    if q.is_cpu and q.shape[2] * q.element_size() < _VECTOR_BYTES:
        weights = scores.movedim(-1, 0).softmax(0).movedim(0, -1).contiguous()
    else:
        weights = scores.softmax(-1)
    return weights @ v
