"""Solves with Hermitian positive definite matrices, of which only the upper triangle is read."""

from cfperf_kernels.forms.common import adjoint
from cfperf_kernels.runtime.arrays import Array, get_namespace


def hermitian_solve(a: Array, b: Array) -> Array:
    """Solve ``a @ x = b``. On tensors the gradient in `a` is Hermitian, as the kernel's is."""
    return solve_factored(get_namespace(a).linalg.cholesky(adjoint(a)), b)


def solve_factored(lower: Array, b: Array) -> Array:
    """Solve ``lower @ lower^H @ x = b``."""
    xp = get_namespace(lower)
    # Solve takes `b` for vectors if it has one axis fewer than the matrices.
    b = xp.reshape(b, (1,) * (lower.ndim - b.ndim) + tuple(b.shape))
    return xp.linalg.solve(adjoint(lower), xp.linalg.solve(lower, b))
