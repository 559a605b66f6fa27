"""Makes an operation of a numba function for one drop. csrc/python/loop.hpp runs it on a batch."""

from collections.abc import Callable
from typing import Any

import numba
from numba import types

from cfperf_kernels import _cpu
from cfperf_kernels.runtime.arrays import Array, is_tensor
from cfperf_kernels.runtime.memory import require_memory
from cfperf_kernels.runtime.operation import Arguments, Operation

# Reordering sums lets them vectorise. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
_SIGNATURE = types.void(types.CPointer(types.int32), types.CPointer(types.CPointer(types.float64)))

inlined: Callable[[Callable[..., Any]], Any] = numba.njit(forceinline=True, **_OPTIONS)


class Evaluator(Operation):
    """`function` takes (lengths, arrays), and must not raise.

    `lengths` has those of the axes, then for each input 1 if it was given. `arrays` has pointers to
    the inputs and the output as row-major doubles, then to as many more as the argument "workspace"
    says. A field is (name, core axes, kind, "input", "shape_input", "optional" or "output").
    """

    def __init__(self, function: Any, axes: list[str], fields: list[tuple[str, ...]]) -> None:
        self.compiled = numba.cfunc(_SIGNATURE, cache=True, **_OPTIONS)(function)
        address = self.compiled.address
        super().__init__(
            function.__name__,
            factory=lambda policy: _cpu.create_loop_operation(axes, fields, address, policy),
            is_torch_operator=False,
        )

    def evaluate(self, arguments: Arguments, threads: int | None, like: Array) -> Array:
        """The output, in the library and precision of a tensor `like`; None if it needs torch."""
        require_memory(8 * arguments["workspace"], "rating one drop")
        if not is_tensor(like):
            return self.run(arguments, threads)[0]
        import cfperf_kernels.runtime.torch_ops as torch_ops

        if not (outputs := torch_ops.run_directly(self, arguments, threads)):
            return None
        return outputs[0] if like.dtype.to_real().itemsize == 8 else outputs[0].float()
