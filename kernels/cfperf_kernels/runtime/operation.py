"""Calls a native function on NumPy arrays or tensors. torch is imported only for tensors."""

from collections.abc import Sequence

import numpy as np

from cfperf_kernels.runtime.arrays import (
    Array,
    as_array,
    find_reference_array,
    is_tensor,
    promote_dtypes,
)
from cfperf_kernels.runtime.backends import resolve_thread_count
from cfperf_kernels.runtime.native import Arguments, Autograd, NativeFunction, broadcast_batches

__all__ = ["Arguments", "Autograd", "Operation", "broadcast_batches"]


class Operation(NativeFunction):
    """A native function that accepts any array-like arguments.

    The native callable reads NumPy arrays and CPU tensors of the right dtypes in place. For
    anything else it returns None, and the arguments are converted here.
    """

    def run(self, arguments: Arguments, threads: int | None) -> Sequence[Array]:
        """Return the outputs, in the order of the job's fields."""
        first = arguments[self.first_input]
        if type(first) is np.ndarray:
            outputs = self.native(arguments, threads, None)
        elif is_tensor(first):
            import cfperf_kernels.runtime.torch_ops as torch_ops

            outputs = torch_ops.run_directly(self, arguments, threads)
        else:
            outputs = None
        return outputs or self._convert_and_run(arguments, threads)

    def _convert_and_run(self, arguments: Arguments, threads: int | None) -> Sequence[Array]:
        like = find_reference_array(*[arguments.get(field.name) for field in self.inputs])
        inputs = {
            name: as_array(name, arguments[name], "number" if dtype == "first" else dtype, like)
            for name, _, dtype, _ in self.inputs
            if arguments.get(name) is not None
        }
        for name, _, dtype, _ in self.inputs:
            if dtype == "first" and name in inputs and self.first_input in inputs:
                inputs[self.first_input], inputs[name] = promote_dtypes(
                    inputs[self.first_input], inputs[name]
                )
        arguments = arguments | inputs
        threads = None if threads is None else resolve_thread_count(threads)
        if is_tensor(like):
            import cfperf_kernels.runtime.torch_ops as torch_ops

            outputs = torch_ops.run_directly(self, arguments, threads)
            return outputs or torch_ops.dispatch(self, arguments, threads)
        return self.native(arguments, threads, None)
