"""The projection that keeps an AP's amplitudes within its budget."""

from typing import Any

from cfperf_kernels.forms import project_amplitudes as reference
from cfperf_kernels.runtime.arrays import Array
from cfperf_kernels.runtime.operation import Autograd, Operation


def _project_with_torch(x: Array) -> list[Array]:
    return [reference.project_amplitudes(x)]


def _save_context(ctx: Any, inputs: Any, output: Array) -> None:
    ctx.save_for_backward(inputs[0], output)


def _compute_gradients(ctx: Any, gradient: Array) -> Any:
    x, projected = ctx.saved_tensors
    norm = (x * projected).sum(-1, keepdim=True)  # of the clipped row, if that exceeds 1
    radial = projected * (gradient * projected).sum(-1, keepdim=True)
    clipped_gradient = ((gradient - radial) / norm.clamp(min=1)).where(norm > 1, gradient)
    return clipped_gradient.where(x > 0, 0), None


OPERATION = Operation(
    "project_amplitudes", autograd=Autograd(_project_with_torch, _save_context, _compute_gradients)
)


def project_amplitudes(x: Array, *, threads: int | None = None) -> Array:
    """Project each row of `x` onto ``{x >= 0, |x| <= 1}``. Differentiable on tensors.

    Args:
        x: ``[..., n]``, real.
        threads: CPU threads; by default, all that the process may use.

    Returns:
        ``[..., n]``. A row that holds a NaN or plus infinity contains NaN.

    Example:
        >>> project_amplitudes([[0.0, -1.0, 4.0], [0.5, 0.25, -2.0]]).tolist()
        [[0.0, 0.0, 1.0], [0.5, 0.25, 0.0]]
    """
    return OPERATION.run({"x": x}, threads)[0]
