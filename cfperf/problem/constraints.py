"""Array operations that the evaluators apply to power constraints."""

import math

from cfperf_kernels.runtime.arrays import Array, as_array, cast_array, get_dtype_name, get_namespace


def convert_like(array: Array, like: Array) -> Array:
    """Convert the real `array` to the array library, device and dtype of the real `like`."""
    return cast_array(as_array("a constant", array, "real", like), get_dtype_name(like))


def compute_load(used: Array, budget: Array) -> Array:
    """Return ``used / budget``. A zero budget gives 0 if `used` is 0, and infinity otherwise."""
    xp = get_namespace(used)
    return xp.where((budget > 0) | (used == 0), used / xp.where(budget > 0, budget, 1), math.inf)
