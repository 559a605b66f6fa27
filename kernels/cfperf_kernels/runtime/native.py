"""The description of a native function, which its C++ job provides, and the operator registry."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from cfperf_kernels import _cpu
from cfperf_kernels.runtime.arrays import Array
from cfperf_kernels.runtime.memory import (
    MEMORY_CHECK_THRESHOLD_BYTES,
    TOTAL_MEMORY,
    get_available_memory,
    require_memory,
)

Shape = tuple[int, ...]
#: An operation's inputs, options and axis lengths, by name.
Arguments = dict[str, Any]
#: Receives the arguments and all outputs, with any status last, and may raise or modify the
#: outputs. It follows every call on a GPU, and on a CPU the calls whose status is not zero.
StatusCallback = Callable[[Arguments, Sequence[Array]], None]


class Field(NamedTuple):
    """An input or output array of a native function."""

    name: str
    axes: tuple[str, ...]  #: the core axes, which follow the batch axes
    dtype: str  #: a dtype's name or category; "first" is the dtype of the first input
    defines_shape: bool  #: whether its core axes set their lengths, and so do not broadcast


class Autograd(NamedTuple):
    """What makes an operation differentiable. See ``torch.library.register_autograd``."""

    reference: Callable[..., Sequence[Array]]  #: maps inputs to outputs, in torch's own operations
    setup_context: Callable[..., None]
    backward: Callable[..., Any]


def broadcast_batches(shapes: Mapping[str, Shape]) -> Shape:
    """Return the common batch shape of named arrays."""
    batch: Shape = ()
    for name, shape in shapes.items():
        if not batch or shape in ((), batch):
            batch = batch or shape
            continue
        rank = max(len(batch), len(shape))
        pairs = zip(*((1,) * (rank - len(axes)) + axes for axes in (batch, shape)), strict=True)
        merged = []
        for old, new in pairs:
            if old != new and old != 1 and new != 1:
                raise ValueError(f"{name} has batch shape {shape}, which does not match {batch}")
            merged.append(new if old == 1 else old)
        batch = tuple(merged)
    return batch


def _get_available_workspace_bytes(output_bytes: float, batch: Shape) -> int:
    """Return the bytes that remain after the outputs. Raise MemoryError if these do not fit."""
    description = f"the results for batch shape {batch}"
    require_memory(int(output_bytes), description, "work through the batch in parts")
    return max(get_available_memory() - int(output_bytes), 0)


class NativeFunction:
    """A function of the C++ module, with its inputs, outputs and options.

    Args:
        name: the operator's name in ``torch.ops.cfperf``.
        status_callback: makes a GPU call wait for the device. A function without one never waits,
            and returns any status as its last output.
        native_name: the name of the C++ job, if it is not `name`.
        factory: creates the native callable, if the C++ module has no job for it.
        autograd: the derivatives. Without them, an input that requires a gradient is an error.
        is_torch_operator: whether to register it in ``torch.ops.cfperf``.
    """

    def __init__(
        self,
        name: str,
        status_callback: StatusCallback | None = None,
        *,
        native_name: str | None = None,
        factory: Callable[[Any], Any] | None = None,
        autograd: Autograd | None = None,
        is_torch_operator: bool = True,
    ) -> None:
        self.name, self.native_name = name, native_name or name
        self.status_callback, self.autograd = status_callback, autograd
        policy = _cpu.CallPolicy(
            MEMORY_CHECK_THRESHOLD_BYTES,
            TOTAL_MEMORY,
            _get_available_workspace_bytes,
            status_callback,
        )
        signature, self.native = (factory or getattr(_cpu, self.native_name))(policy)
        inputs, outputs, self.defaults, has_status = signature
        if has_status and status_callback is None:
            outputs.append(("status", (), "int32", True))
        self.inputs, self.outputs = [Field(*x) for x in inputs], [Field(*x) for x in outputs]
        self.first_input = self.inputs[0].name
        defined = {axis for field in self.inputs if field.defines_shape for axis in field.axes}
        axes = dict.fromkeys(axis for field in self.inputs + self.outputs for axis in field.axes)
        #: The axes whose lengths no input defines, so that the arguments must give them.
        self.free_axes = [axis for axis in axes if axis not in defined]
        if is_torch_operator:
            _OPERATORS.append(self)
            for subscriber in _SUBSCRIBERS:
                subscriber(self)


_OPERATORS: list[NativeFunction] = []
_SUBSCRIBERS: list[Callable[[NativeFunction], None]] = []


def subscribe_to_operators(subscriber: Callable[[NativeFunction], None]) -> None:
    """Call `subscriber` for each torch operator that exists, and for each one created later."""
    _SUBSCRIBERS.append(subscriber)
    for function in _OPERATORS:
        subscriber(function)
