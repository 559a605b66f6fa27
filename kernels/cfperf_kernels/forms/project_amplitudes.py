"""Projection of rows onto ``{x >= 0, |x| <= 1}``."""

from cfperf_kernels.forms.common import at_least
from cfperf_kernels.runtime.arrays import Array, get_namespace


def project_amplitudes(x: Array, axis: int = -1) -> Array:
    """Return the nearest non-negative point to `x` whose norm along `axis` is at most 1."""
    xp, clipped = get_namespace(x), at_least(x, 0)
    return clipped / xp.sqrt(at_least(xp.sum(clipped * clipped, axis=axis, keepdims=True), 1))
