"""Attention on tensors, and its operator ``torch.ops.cfperf.attention``."""

from typing import Any

import torch
from torch import Tensor

from cfperf_kernels.ops.attention.torch_reference import needs_gradient, run_reference
from cfperf_kernels.ops.attention.validation import validate_inputs
from cfperf_kernels.runtime.torch_devices import supports_triton
from cfperf_kernels.runtime.torch_dispatch import DifferentiableKernel

_TRITON_DTYPES = torch.float32, torch.bfloat16, torch.float16
_MAX_TRITON_HEAD_SIZE = 128


def run_attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Any, bias: Any, present: Any, scale: float
) -> Tensor:
    """Return the output of attention, in the autocast dtype if autocast is enabled."""
    device = q.device.type
    if q.dtype is not torch.float64 and device != "meta" and torch.is_autocast_enabled(device):
        dtype = torch.get_autocast_dtype(device)
        q, k, v = q.to(dtype), k.to(dtype), v.to(dtype)
    validate_inputs(q, k, v, mask, bias, present)
    is_supported = _is_supported(q) and not needs_gradient(mask)
    return _KERNEL.dispatch(is_supported, q, k, v, mask, bias, present, scale)


def _is_supported(q: Tensor) -> bool:
    is_small = q.shape[3] <= _MAX_TRITON_HEAD_SIZE
    return q.dtype in _TRITON_DTYPES and is_small and supports_triton(q.device)


def _import_launcher() -> Any:
    """Triton is slow to import, and CPU calls do not need it."""
    from cfperf_kernels.ops.attention import launch

    return launch


def _run_forward(*inputs: Any) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    output, norms = _import_launcher().forward(inputs[:6], inputs[6])
    return output, (output, norms)


def _run_backward(inputs: Any, saved: Any, gradient: Tensor, needs_input_grad: Any) -> Any:
    to_bias = inputs[4] is not None and needs_input_grad[4]
    gradients = _import_launcher().backward(inputs[:6], *saved, gradient, inputs[6], to_bias)
    return _match_inputs(gradients, inputs[4])


def _run_backward_operator(inputs: Any, saved: Any, gradient: Tensor, needs_input_grad: Any) -> Any:
    to_bias = inputs[4] is not None and needs_input_grad[4]
    gradients = _backward_operator(*inputs[:6], *saved, gradient, inputs[6], to_bias)
    return _match_inputs(gradients, inputs[4])


def _match_inputs(gradients: list[Tensor], bias: Any) -> tuple[Tensor | None, ...]:
    """Expand the gradients in q, k, v and any bias to one entry for each input."""
    bias_gradient = gradients[3].sum_to_size(bias.shape) if len(gradients) > 3 else None
    return *gradients[:3], None, bias_gradient, None, None


@torch.library.custom_op("cfperf::attention", mutates_args=())
def _attention_operator(
    q: Tensor, k: Tensor, v: Tensor,
    mask: Tensor | None, bias: Tensor | None, present: Tensor | None, scale: float,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    return _import_launcher().forward(
        _validate_operator_inputs(q, k, v, mask, bias, present), scale
    )


@torch.library.custom_op("cfperf::attention_backward", mutates_args=())
def _backward_operator(
    q: Tensor, k: Tensor, v: Tensor,
    mask: Tensor | None, bias: Tensor | None, present: Tensor | None,
    out: Tensor, norms: Tensor, gradient: Tensor, scale: float, to_bias: bool,
) -> list[Tensor]:  # fmt: skip
    inputs = _validate_operator_inputs(q, k, v, mask, bias, present)
    validate_inputs(q, out, gradient, None, None, None)
    if (norms.shape, norms.dtype) != (_import_launcher().get_norms_shape(q), torch.float32):
        raise ValueError("norms must be the second result of cfperf::attention")
    return _import_launcher().backward(inputs, out, norms.contiguous(), gradient, scale, to_bias)


def _validate_operator_inputs(*inputs: Any) -> Any:
    validate_inputs(*inputs)
    if not _is_supported(inputs[0]):
        raise ValueError("this operator is the GPU kernel alone: call cfperf_kernels.attention")
    return inputs


def _save_operator_context(ctx: Any, inputs: Any, output: Any) -> None:
    if inputs[3] is not None and ctx.needs_input_grad[3]:
        raise ValueError("this operator has no gradient in the mask: call cfperf_kernels.attention")
    ctx.mark_non_differentiable(output[1])
    _KERNEL.save_context(ctx, inputs, output)


_KERNEL = DifferentiableKernel(
    tensor_count=6,
    reference=run_reference,
    operator=lambda *inputs: _attention_operator(*inputs)[0],
    forward=_run_forward,
    backward=_run_backward,
    backward_operator=_run_backward_operator,
)
_attention_operator.register_fake(lambda q, *_: _import_launcher().create_outputs(q))
_backward_operator.register_fake(
    lambda q, k, v, mask, bias, *rest: _import_launcher().create_gradients(
        q, bias if rest[-1] else None
    )
)
_attention_operator.register_autograd(
    _KERNEL.compute_gradients, setup_context=_save_operator_context
)
