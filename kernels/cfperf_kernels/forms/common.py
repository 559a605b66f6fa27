"""Array helpers for the reference implementations."""

import numpy as np

from cfperf_kernels.runtime.arrays import Array, get_namespace, is_tensor


def squared(x: Array) -> Array:
    """Return ``|x|**2``, whose gradient is defined at zero."""
    return x.real**2 + x.imag**2


def adjoint(x: Array) -> Array:
    """Return the conjugate transpose over the last two axes."""
    return x.conj().mT


def identity(size: int, like: Array) -> Array:
    """Return a real identity matrix of order `size`, with the precision and device of `like`."""
    return get_namespace(like).eye(size, dtype=like.real.dtype, device=like.device)


def at_least(x: Array, floor: float) -> Array:
    """Return the elementwise maximum of `x` and `floor`."""
    return x.clip(min=floor)


def root(x: Array) -> Array:
    """Return the square root, whose gradient at zero is 0 instead of infinity."""
    xp = get_namespace(x)
    return xp.where(x == 0, 0, xp.sqrt(xp.where(x == 0, 1, x)))


def shares(x: Array) -> Array:
    """Return `x` normalized to sum to 1 along the last axis."""
    return x / x.sum(-1)[..., None]


def contiguous(x: Array) -> Array:
    """Return `x` in row-major order, which later elementwise results inherit."""
    return x.contiguous() if is_tensor(x) else np.ascontiguousarray(x)
