"""The native functions on tensors. Importing this module registers ``torch.ops.cfperf.*``.

`cfperf_kernels.runtime.torch_dispatch` describes which implementation serves a call.
"""

from collections.abc import Sequence
from typing import Any

import torch

from cfperf_kernels import _cpu
from cfperf_kernels.runtime.backends import load_cuda_module, resolve_thread_count
from cfperf_kernels.runtime.native import (
    Arguments,
    NativeFunction,
    broadcast_batches,
    subscribe_to_operators,
)
from cfperf_kernels.runtime.torch_devices import has_native_kernels
from cfperf_kernels.runtime.torch_dispatch import requires_reference
from cfperf_kernels.runtime.torch_modes import BASE_TENSOR_TYPES, is_differentiated, is_eager

__all__ = ["CHECKED_TENSOR_ACCESS", "dispatch", "draw_on_gpu", "is_eager", "run_directly"]

_LIBRARY = torch.library.Library("cfperf", "DEF")  # type: ignore[no-untyped-call]
# What the native functions need to know of torch; see csrc/python/view.hpp.
_DTYPES = tuple(getattr(torch, name) for name in _cpu.TYPE_NAMES)
CHECKED_TENSOR_ACCESS = BASE_TENSOR_TYPES, _DTYPES, torch.from_numpy
_UNCHECKED_TENSOR_ACCESS = None, _DTYPES, torch.from_numpy


def run_directly(operation: NativeFunction, arguments: Arguments, threads: int | None) -> Any:
    """Return the outputs, or None if the call needs conversions or the dispatcher."""
    if not is_eager():
        return None
    thread_count = torch.get_num_threads() if threads is None else threads
    return operation.native(arguments, thread_count, CHECKED_TENSOR_ACCESS)


def dispatch(operation: NativeFunction, arguments: Arguments, threads: int | None) -> Sequence[Any]:
    """Call the operator or the reference implementation. Each input must be a tensor or None."""
    inputs = [arguments.get(field.name) for field in operation.inputs]
    if operation.autograd is not None:
        if requires_reference(has_native_kernels(arguments[operation.first_input].device)):
            return operation.autograd.reference(*inputs)
    else:
        for field, tensor in zip(operation.inputs, inputs, strict=True):
            if tensor is not None and is_differentiated(tensor):
                raise ValueError(f"this solver is not differentiable: detach {field.name} first")
    lengths = [arguments[axis] for axis in operation.free_axes]
    options = [arguments.get(name, default) for name, default in operation.defaults.items()]
    outputs = getattr(torch.ops.cfperf, operation.name)(*inputs, *lengths, *options, threads or 0)
    return outputs if len(operation.outputs) > 1 else [outputs]


def run_on_gpu(
    operation: NativeFunction, arguments: Arguments, device: torch.device
) -> Sequence[Any]:
    """Launch on torch's current stream. Every input that is given must be on `device`."""
    if not hasattr(load_cuda_module(), operation.native_name):
        raise ValueError(f"{operation.name} runs only on the CPU; move its inputs there")
    scratch = []  # torch reuses this memory only for later work on the same stream

    def create_tensor(shape: tuple[int, ...], name: str) -> torch.Tensor:
        return torch.empty(shape, dtype=getattr(torch, name), device=device)

    def allocate_workspace(size: int) -> int:
        scratch.append(create_tensor((size,), "uint8"))
        return scratch[-1].data_ptr()

    launch = getattr(load_cuda_module(), operation.native_name)
    with torch.cuda.device(device):
        stream = torch.cuda.current_stream().cuda_stream
        outputs = launch(
            arguments,
            _UNCHECKED_TENSOR_ACCESS,
            create_tensor,
            device.index,
            stream,
            allocate_workspace,
        )
    if operation.status_callback:
        operation.status_callback(arguments, outputs)
    return outputs[: len(operation.outputs)]


def draw_on_gpu(
    operation: NativeFunction, drops: range, arguments: Arguments, device: torch.device
) -> torch.Tensor:
    """Run a drawing operation. It is no torch operator, whose integers could not hold its seed."""
    index = torch.arange(drops.start, drops.stop, device=device).double()
    return run_on_gpu(operation, arguments | {"index": index}, index.device)[0]


def _create_fake_outputs(operation: NativeFunction, arguments: Arguments) -> list[torch.Tensor]:
    """Return empty tensors of the outputs' shapes, which may be symbolic."""
    lengths, batches = {axis: arguments[axis] for axis in operation.free_axes}, {}
    for name, axes, _, defines_shape in operation.inputs:
        if (tensor := arguments[name]) is not None:
            batch_rank = max(tensor.ndim - len(axes), 0)
            batches[name] = tuple(tensor.shape[:batch_rank])
            lengths.update(
                zip(axes, tensor.shape[batch_rank:], strict=True) if defines_shape else ()
            )
    first, batch = arguments[operation.first_input], broadcast_batches(batches)
    return [
        first.new_empty(
            batch + tuple(lengths[axis] for axis in axes),
            dtype=first.dtype if dtype == "first" else getattr(torch, dtype),
        )
        for _, axes, dtype, _ in operation.outputs
    ]


def _register_operator(operation: NativeFunction) -> None:
    inputs = [field.name for field in operation.inputs]
    names = [*inputs, *operation.free_axes, *operation.defaults, "threads"]

    def pack_outputs(outputs: Sequence[torch.Tensor]) -> Any:
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

    def run(*values: Any) -> Any:
        arguments, device = dict(zip(names, values, strict=True)), values[0].device
        for name in inputs:
            if (tensor := arguments[name]) is not None:
                if tensor.device != device:
                    raise ValueError(f"the inputs of {operation.name} must be on one device")
                arguments[name] = tensor.resolve_conj().resolve_neg()
        if device.type == "cuda":
            return pack_outputs(run_on_gpu(operation, arguments, device))
        threads = resolve_thread_count(values[-1] or torch.get_num_threads())
        if outputs := operation.native(arguments, threads, _UNCHECKED_TENSOR_ACCESS):
            return pack_outputs(outputs)
        raise TypeError(f"an input of {operation.name} has the wrong type")

    def run_fake(*values: Any) -> Any:
        return pack_outputs(_create_fake_outputs(operation, dict(zip(names, values, strict=True))))

    parameters = [
        *(f"Tensor{'?' if i else ''} {field.name}" for i, field in enumerate(operation.inputs)),
        *(f"SymInt {axis}" for axis in operation.free_axes),
        *(f"{type(default).__name__} {name}" for name, default in operation.defaults.items()),
        "int threads",
    ]
    results = ", ".join("Tensor" for _ in operation.outputs)
    qualified_name = f"cfperf::{operation.name}"
    # A status callback waits for the GPU, so torch.compile must keep the call out of CUDA graphs.
    tags = (torch.Tag.cudagraph_unsafe,) if operation.status_callback else ()
    schema = f"({', '.join(parameters)}) -> ({results})"
    torch.library.define(qualified_name, schema, lib=_LIBRARY, tags=tags)
    torch.library.impl(qualified_name, ("cpu", "cuda"), run, lib=_LIBRARY)
    torch.library.register_fake(qualified_name, run_fake, lib=_LIBRARY)
    if autograd := operation.autograd:
        torch.library.register_autograd(
            qualified_name, autograd.backward, setup_context=autograd.setup_context, lib=_LIBRARY
        )


subscribe_to_operators(_register_operator)
