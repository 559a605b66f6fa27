"""The one pass over an array that checks of its values need."""

import math

import numpy as np

from cfperf_kernels import _cpu
from cfperf_kernels.runtime.arrays import Array, get_dtype_name, get_namespace, is_tensor


def compute_finite_range(array: Array) -> tuple[float, float]:
    """The least and greatest real or imaginary part, or two NaNs unless all are finite.

    An empty array gives (inf, -inf).
    """
    if type(array) is np.ndarray:
        result = _cpu.compute_finite_range(array, None)
    elif is_tensor(array):
        import cfperf_kernels.runtime.torch_ops as torch_ops

        array = array.detach() if array.requires_grad else array
        result = (
            _cpu.compute_finite_range(array, torch_ops.CHECKED_TENSOR_ACCESS)
            if torch_ops.is_eager()
            else None
        )
    else:
        result = None
    if result:
        return result
    if 0 in array.shape:
        return math.inf, -math.inf
    parts = (array.real, array.imag) if "complex" in get_dtype_name(array) else (array,)
    ends = get_namespace(array).stack([end for part in parts for end in (part.min(), part.max())])
    values = ends.tolist()  # one wait for a GPU
    return (min(values), max(values)) if all(map(math.isfinite, values)) else (math.nan, math.nan)
