"""The cascade on tensors, and its operator ``torch.ops.cfperf.cascade``."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cfperf_kernels.forms import cascade as form
from cfperf_kernels.ops.cascade.base import (
    CascadeBase,
    create_non_finite_error,
    get_batch_counts,
    require_output_memory,
)
from cfperf_kernels.runtime.arrays import get_dtype_name, to_numpy
from cfperf_kernels.runtime.backends import resolve_thread_count
from cfperf_kernels.runtime.memory import TOTAL_MEMORY
from cfperf_kernels.runtime.torch_devices import supports_triton
from cfperf_kernels.runtime.torch_dispatch import DifferentiableKernel, requires_reference_backward
from cfperf_kernels.runtime.torch_modes import is_eager, is_transformed, requires_dispatcher

_COMPLEX_DTYPES = {torch.float32: torch.complex64, torch.float64: torch.complex128}
_MAX_TRITON_SIDE = 64  # the largest grid side that one thread block holds without spilling


def run_cascade(cascade: CascadeBase, phases: Any, field: Any, threads: int | None) -> Tensor:
    """Return the output field. At least one of `phases` and `field` is a tensor."""
    if not (
        isinstance(phases, Tensor)
        and isinstance(field, Tensor)
        and _COMPLEX_DTYPES.get(phases.dtype) is field.dtype
        and phases.shape[1:] == field.shape[-2:] == cascade.shape
        and phases.numel()
        and phases.device == field.device
    ):
        phases, field = cascade.align_inputs(phases, field)
    threads = 0 if threads is None else resolve_thread_count(threads)
    is_direct = type(phases) is type(field) is Tensor and field.is_cpu
    if is_direct and not (phases.requires_grad or field.requires_grad) and is_eager():
        return _run_forward(phases, field, cascade, threads, save=False)[0]
    save = phases.requires_grad and torch.is_grad_enabled()
    return _KERNEL.dispatch(
        field.is_cpu or _is_supported_by_triton(field), phases, field, cascade, threads, save
    )


def run_reference(cascade: CascadeBase, phases: Tensor, field: Tensor) -> Tensor:
    """In torch's own operations, for any device, higher derivatives and ``torch.func``."""
    key = field.dtype, field.device
    if (hop := cascade.tables.get(key)) is None:
        with torch.inference_mode(False):  # or a later call could not be differentiated
            hop = form.hop(cascade.taps, field)
        if not (is_transformed() or requires_dispatcher(phases, field)):
            cascade.tables[key] = hop
    shared = (1,) * (field.ndim - phases.ndim + 1)
    phases = phases.reshape(phases.shape[:-3] + shared + phases.shape[-3:])
    return form.cascade(hop, phases, field) * cascade.amplitude ** phases.shape[-3]


def _is_supported_by_triton(field: Tensor) -> bool:
    small = max(field.shape[-2:]) <= _MAX_TRITON_SIDE
    return field.dtype is torch.complex64 and small and supports_triton(field.device)


def _make_contiguous(tensor: Tensor) -> Tensor:
    """Return a row-major tensor with no lazy conjugation or negation."""
    if tensor.is_conj() or tensor.is_neg():
        tensor = tensor.resolve_conj().resolve_neg()
    return tensor.contiguous()


def _run_forward(
    phases: Tensor, field: Tensor, cascade: CascadeBase, threads: int, save: bool
) -> tuple[Tensor, tuple[Tensor | None]]:
    """The output, and on request what `_run_backward` needs for the gradient in the phases."""
    if not field.is_cpu:
        from cfperf_kernels.ops.cascade import triton_kernels as triton_cascade

        out, saved = triton_cascade.forward(
            cascade, _make_contiguous(phases), _make_contiguous(field), save
        )
        return out, (saved,)
    plan, (groups, fields, layers) = (
        cascade.get_plan(phases.itemsize == 4),
        get_batch_counts(phases, field),
    )
    length = groups * fields * layers * plan.saved_length if save else 0
    require_output_memory(phases, field, length)
    phases, field = _make_contiguous(phases), _make_contiguous(field)
    out, saved = torch.empty_like(field), phases.new_empty(length) if save else None
    if not plan.forward(
        *(groups, fields, layers, threads or torch.get_num_threads(), TOTAL_MEMORY),
        *(phases.data_ptr(), field.data_ptr(), out.data_ptr(), _get_address(saved), 0),
    ):
        raise create_non_finite_error(phases, field)
    return out, (saved,)


def _run_backward(
    cascade: CascadeBase,
    phases: Tensor,
    saved: Any,
    gradient: Tensor,
    threads: int,
    needs_field_gradient: bool,
) -> tuple[Tensor | None, Tensor | None]:
    """The gradient in the phases if anything was saved, and that in the field on request."""
    phases, gradient = _make_contiguous(phases), _make_contiguous(gradient)
    if not gradient.is_cpu:
        from cfperf_kernels.ops.cascade import triton_kernels as triton_cascade

        return triton_cascade.backward(cascade, phases, saved, gradient)
    phase_gradient = None if saved is None else torch.empty_like(phases)
    field_gradient = torch.empty_like(gradient) if needs_field_gradient else None
    cascade.get_plan(phases.itemsize == 4).backward(
        *get_batch_counts(phases, gradient),
        *(threads or torch.get_num_threads(), TOTAL_MEMORY),
        *(phases.data_ptr(), gradient.data_ptr()),
        *(_get_address(field_gradient), _get_address(saved), _get_address(phase_gradient)),
    )
    return phase_gradient, field_gradient


def _get_address(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()


def _compute_gradients(inputs: Any, saved: Any, gradient: Tensor, needs_input_grad: Any) -> Any:
    phases, _, cascade, threads, _ = inputs
    gradients = _run_backward(cascade, phases, saved[0], gradient, threads, needs_input_grad[1])
    return *gradients, None, None, None


def _call_operator(
    phases: Tensor, field: Tensor, cascade: CascadeBase, threads: int, _: bool
) -> Tensor:
    taps = torch.as_tensor(cascade.taps)
    return _cascade_operator(taps, phases, field, cascade.amplitude, cascade.method, threads)[0]


_KERNEL = DifferentiableKernel(
    tensor_count=2,
    reference=lambda phases, field, cascade, *_: run_reference(cascade, phases, field),
    operator=_call_operator,
    forward=_run_forward,
    backward=_compute_gradients,
)


@functools.lru_cache(maxsize=16)
def _get_cached_cascade(
    taps: bytes, shape: tuple[int, ...], amplitude: float, method: str
) -> CascadeBase:
    return CascadeBase(
        np.frombuffer(taps, complex).reshape(shape), amplitude=amplitude, method=method
    )


def _validate_and_get_cascade(
    taps: Tensor, phases: Tensor, field: Tensor, *settings: Any
) -> CascadeBase:
    """Validate an operator's inputs, which the kernels read unchecked, and return their cascade."""
    if not (
        _COMPLEX_DTYPES.get(phases.dtype) is field.dtype
        and phases.device == field.device
        and (field.is_cpu or _is_supported_by_triton(field))
        and phases.ndim >= 3
        and phases.shape[-3]
        and phases.shape[-2:] == field.shape[-2:] == taps.shape
        and phases.shape[:-3] == field.shape[:-2][: phases.ndim - 3]
    ):
        raise ValueError(
            "the cascade's operators take phases and a field from Cascade.align_inputs"
        )
    return _get_cached_cascade(
        to_numpy(taps).astype(complex).tobytes(), tuple(taps.shape), *settings
    )


def _get_saved_size(phases: Tensor, field: Tensor, method: str) -> int:
    groups, fields, layers = get_batch_counts(phases, field)
    shape = tuple(int(length) for length in field.shape[-2:])
    length = 2 * shape[0] * shape[1]
    if field.device.type == "cpu":
        placeholder = _get_cached_cascade(np.zeros(shape, complex).tobytes(), shape, 1.0, method)
        length = placeholder.get_plan(get_dtype_name(phases) == "float32").saved_length
    return groups * fields * layers * length


@torch.library.custom_op("cfperf::cascade", mutates_args=())
def _cascade_operator(
    taps: Tensor, phases: Tensor, field: Tensor, amplitude: float, method: str, threads: int
) -> tuple[Tensor, Tensor]:
    cascade = _validate_and_get_cascade(taps, phases, field, amplitude, method)
    out, (saved,) = _run_forward(phases, field, cascade, threads, save=True)
    assert saved is not None
    return out, saved


@torch.library.custom_op("cfperf::cascade_backward", mutates_args=())
def _backward_operator(
    taps: Tensor,
    phases: Tensor,
    saved: Tensor,
    gradient: Tensor,
    amplitude: float,
    method: str,
    threads: int,
) -> tuple[Tensor, Tensor]:
    cascade = _validate_and_get_cascade(taps, phases, gradient, amplitude, method)
    expected = phases.dtype, phases.device, _get_saved_size(phases, gradient, method)
    if (saved.dtype, saved.device, saved.numel()) != expected:
        raise ValueError("saved must be the second result of cfperf::cascade")
    results: Any = _run_backward(cascade, phases, saved.contiguous(), gradient, threads, True)
    return results


@_cascade_operator.register_fake
def _(taps: Tensor, phases: Tensor, field: Tensor, amplitude: float, method: str, _: int) -> Any:
    return field.new_empty(field.shape), phases.new_empty(_get_saved_size(phases, field, method))


@_backward_operator.register_fake
def _(taps: Tensor, phases: Tensor, saved: Tensor, gradient: Tensor, *settings: Any) -> Any:
    return phases.new_empty(phases.shape), gradient.new_empty(gradient.shape)


def _save_operator_context(ctx: Any, inputs: Any, output: Any) -> None:
    if inputs[0].requires_grad:
        raise ValueError("the cascade is not differentiable in its taps: detach them first")
    ctx.save_for_backward(*inputs[:3], output[1])
    ctx.mark_non_differentiable(output[1])
    ctx.settings = inputs[3:]


def _compute_operator_gradients(ctx: Any, gradient: Tensor, _: Any) -> Any:
    taps, phases, field, saved = ctx.saved_tensors
    if requires_reference_backward(gradient):
        inputs = phases, field, _validate_and_get_cascade(taps, phases, field, *ctx.settings[:2])
        needs_input_grad = *ctx.needs_input_grad[1:3], False
        gradients = _KERNEL.compute_reference_gradients(inputs, gradient, needs_input_grad)[:2]
    else:
        gradients = _backward_operator(taps, phases, saved, gradient, *ctx.settings)
    return None, *gradients, None, None, None


_cascade_operator.register_autograd(
    _compute_operator_gradients, setup_context=_save_operator_context
)
