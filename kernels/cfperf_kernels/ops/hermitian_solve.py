"""Batched solves with Hermitian positive definite matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cfperf_kernels.forms import hermitian_solve as reference
from cfperf_kernels.runtime.arrays import Array, is_tensor, to_numpy
from cfperf_kernels.runtime.operation import Arguments, Autograd, Operation

_INDEFINITE, _NOT_FINITE = 1, 2  # the status values of a failed solve


def _raise_on_failure(arguments: Arguments, outputs: Sequence[Array]) -> None:
    if not outputs[-1].any():
        return
    status = to_numpy(outputs[-1])
    failed = np.argwhere(status)
    index = tuple(failed[0].tolist())
    where = f" at batch index {index[0] if len(index) == 1 else index}" if index else ""
    others = f" ({len(failed)} of {status.size} problems failed)" if len(failed) > 1 else ""
    error_type: type[Exception] = np.linalg.LinAlgError
    if is_tensor(arguments["a"]):
        from cfperf_kernels.runtime.torch_errors import TensorLinAlgError as error_type
    if status[index] == _INDEFINITE:
        raise error_type(f"the matrix{where} is not positive definite, or not finite{others}")
    raise error_type(f"the solution{where} is not finite{others}")


def _solve_with_torch(a: Array, b: Array) -> list[Array]:
    import torch

    from cfperf_kernels.runtime.torch_errors import TensorLinAlgError

    try:
        return [reference.hermitian_solve(a, b)]
    except torch.linalg.LinAlgError as error:  # type: ignore[attr-defined]
        raise TensorLinAlgError(str(error)) from None


def _solve_unchecked_with_torch(a: Array, b: Array) -> list[Array]:
    import torch

    lower, info = torch.linalg.cholesky_ex(a.mH)
    identity = torch.eye(a.shape[-1], dtype=a.dtype, device=a.device)
    lower = torch.where(info[..., None, None] > 0, identity, lower)
    # Unlike torch.linalg.solve, triangular solves do not wait for a GPU to check for errors.
    x = torch.linalg.solve_triangular(lower, b, upper=False)
    x = torch.linalg.solve_triangular(lower.mH, x, upper=True)
    is_finite = x.isfinite().flatten(-2).all(-1)
    return [x, torch.where(info > 0, _INDEFINITE, _NOT_FINITE * ~is_finite).int()]


def _save_context(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(inputs[0], output[0] if isinstance(output, tuple) else output)
    ctx.b_shape, ctx.threads = inputs[1].shape, inputs[-1] or None


def _compute_gradients(ctx: Any, gradient: Array, *status_gradient: Any) -> Any:
    """The gradient in `a` is Hermitian, as for `torch.linalg.cholesky`."""
    a, x = ctx.saved_tensors
    # Unchecked, so that overflowed gradients flow on, as they do through torch's own operations.
    b_gradient, _ = hermitian_solve_ex(a, gradient, threads=ctx.threads)
    a_gradient = None
    if ctx.needs_input_grad[0]:
        outer = b_gradient @ x.mH
        a_gradient = (-0.5 * (outer + outer.mH)).sum_to_size(a.shape)
    return a_gradient, b_gradient.sum_to_size(ctx.b_shape), None


OPERATION = Operation(
    "hermitian_solve",
    _raise_on_failure,
    autograd=Autograd(_solve_with_torch, _save_context, _compute_gradients),
)
UNCHECKED_OPERATION = Operation(
    "hermitian_solve_ex",
    native_name="hermitian_solve",
    autograd=Autograd(_solve_unchecked_with_torch, _save_context, _compute_gradients),
)


def hermitian_solve(a: Array, b: Array, *, threads: int | None = None) -> Array:
    """Solve ``a @ x = b`` by Cholesky factorisation. Differentiable on tensors.

    Args:
        a: ``[..., n, n]``, Hermitian positive definite. Only its upper triangle is read.
        b: ``[..., n, k]``. Batch axes broadcast.
        threads: CPU threads; by default, all that the process may use.

    Returns:
        ``[..., n, k]``, real or complex, in the common type of `a` and `b`.

    Raises:
        numpy.linalg.LinAlgError: with the index of the first matrix that is not positive definite.
            For tensors it is also a ``torch.linalg.LinAlgError``.

    Example:
        >>> hermitian_solve([[4.0, 0.0], [0.0, 16.0]], [[2.0], [4.0]]).tolist()
        [[0.5], [0.25]]
    """
    return OPERATION.run({"a": a, "b": b}, threads)[0]


def hermitian_solve_ex(a: Array, b: Array, *, threads: int | None = None) -> tuple[Array, Array]:
    """Solve ``a @ x = b`` like `hermitian_solve`, but return each system's status and never raise.

    On a GPU it does not wait for the device, so it can run inside a CUDA graph.

    Args:
        a: ``[..., n, n]``, Hermitian. Only its upper triangle is read.
        b: ``[..., n, k]``. Batch axes broadcast.
        threads: CPU threads; by default, all that the process may use.

    Returns:
        The solution ``[..., n, k]``, and an int32 status ``[...]``: 0 where it is valid, 1 where
        `a` is not positive definite, and 2 where the solution is not finite.

    Example:
        >>> hermitian_solve_ex([[[4.0]], [[-1.0]]], [[2.0]])[1].tolist()
        [0, 1]
    """
    solution, status = UNCHECKED_OPERATION.run({"a": a, "b": b}, threads)
    return solution, status
