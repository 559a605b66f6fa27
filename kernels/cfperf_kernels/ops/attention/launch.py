"""Chooses and launches the Triton attention kernels.

Sequences are short and batches large, so launches and copies cost more than the arithmetic does.
Tensors are therefore read where they lie, and results are laid out for the layer that follows.
"""

import functools
from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from cfperf_kernels.ops.attention import triton_kernels as kernels

_MAX_SINGLE_TILE_USERS = 64  # the maximum whose scores fit in a program's registers
_constant = functools.cache(tl.constexpr)


def get_block_sizes(users: int, size: int) -> tuple[int, ...]:
    """Return TILE for the single-tile kernels; TILE, STEP and WIDTH for the tiled ones."""
    if users <= _MAX_SINGLE_TILE_USERS:
        return (16 if users <= 16 else 32 if users <= 32 else 64,)
    # The largest that do not spill. Sizes that allow no wide loads need more registers.
    return (64, 32, 16) if size <= 16 else (64, 16, 32 if size <= 32 or size % 16 else 64)


def _create_head_tensor(q: Tensor) -> Tensor:
    """Stored as ``[batch, user, head, size]``, so that joining the heads needs no copy."""
    _, heads, users, size = shape = q.shape
    return q.new_empty_strided(shape, (users * heads * size, size, heads * size, 1))


def get_norms_shape(q: Tensor) -> tuple[int, ...]:
    return *q.shape[:3], 2 if q.shape[2] > _MAX_SINGLE_TILE_USERS else 0


def create_outputs(q: Tensor) -> tuple[Tensor, Tensor]:
    """The output, and the norms of the softmax, which only the tiled kernels keep."""
    return _create_head_tensor(q), q.new_empty(get_norms_shape(q), dtype=torch.float32)


def create_gradients(q: Tensor, bias: Tensor | None) -> list[Tensor]:
    """In q, k, v and any bias given. That in a broadcast bias is still to be summed."""
    bias_gradient = [] if bias is None else [bias.new_empty((*q.shape[:3], q.shape[2]))]
    return [_create_head_tensor(q), _create_head_tensor(q), _create_head_tensor(q), *bias_gradient]


def forward(inputs: Any, scale: float) -> tuple[Tensor, Tensor]:
    """`inputs` are q, k, v, mask, bias and present."""
    out, norms = create_outputs(inputs[0])
    _launch_kernel(
        inputs,
        [_describe_features(out), norms] if norms.shape[3] else [_describe_features(out)],
        scale,
        False,
    )
    return out, norms


def backward(
    inputs: Any, out: Tensor, norms: Tensor, gradient: Tensor, scale: float, to_bias: bool
) -> list[Tensor]:
    gradients = create_gradients(inputs[0], inputs[4] if to_bias else None)
    bias_gradient = _describe_pairs(gradients[3], gradients[3].shape) if gradients[3:] else None
    saved = [_describe_features(out), norms] if norms.shape[3] else []
    _launch_kernel(
        inputs,
        [*map(_describe_features, (gradient, *gradients[:3])), bias_gradient, *saved],
        scale,
        True,
    )
    return gradients


def _launch_kernel(inputs: Any, others: list[Any], scale: float, backward: bool) -> None:
    q, k, v, mask, bias, present = inputs
    batch, heads, users, size = q.shape
    programs, blocks = batch * heads, get_block_sizes(users, size)
    if not programs:
        return
    if users <= _MAX_SINGLE_TILE_USERS:
        kernel = kernels.single_tile_backward if backward else kernels.single_tile_forward
    else:
        kernel = kernels.tiled_backward if backward else kernels.tiled_forward
        programs *= -(-users // blocks[0]) * -(-size // blocks[2]) * (1 + backward)
    shape = batch, heads, users, users
    with torch.cuda.device_of(q):  # type: ignore[no-untyped-call]
        kernel[(programs,)](
            *(
                _describe_features(q),
                _describe_features(k),
                _describe_features(v),
                _describe_pairs(mask, shape),
                _describe_pairs(bias, shape),
            ),
            None if present is None else (present, *present.stride()),
            *(*others, heads, users, scale, size, _select_precision(q), *blocks),
            num_warps=blocks[0] // 16,  # a warp's product has 16 rows
            enable_fp_fusion=True,  # from Triton 3.10 on, not the default
            maxnreg=255,  # or ptxas may spill a little to fit more programs on a processor
        )


def _select_precision(q: Tensor) -> str:
    """Three TF32 products keep single precision. One is used only where torch would use one."""
    exact = q.dtype is torch.float32 and torch.backends.cuda.matmul.fp32_precision != "tf32"
    return "tf32x3" if exact else "tf32"


def _describe_features(x: Tensor) -> tuple[Any, ...]:
    """A model fixes the distance between users, so it is compiled in, as is the alignment."""
    batch, head, user, feature = x.stride()
    if (feature != 1 and x.shape[3] > 1) or x.is_neg():
        return _describe_features(x.clone(memory_format=torch.contiguous_format))
    bits = x.data_ptr() | (batch | head | user) * x.element_size() | 16
    return x, batch, head, _constant(user), 1, _constant(bits & -bits)


def _describe_pairs(x: Tensor | None, shape: tuple[int, ...]) -> tuple[Any, ...] | None:
    if x is None:
        return None
    x = x.resolve_neg()
    return x, *x.expand(shape).stride(), _constant(x.element_size())
