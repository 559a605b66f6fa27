"""Layers of phase shifts with one convolution between each pair of them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cfperf_kernels import _cpu
from cfperf_kernels.ops.cascade.base import (
    METHODS,
    CascadeBase,
    check_grid,
    create_non_finite_error,
    get_batch_counts,
    require_output_memory,
)
from cfperf_kernels.runtime.arrays import (
    Array,
    is_tensor,
)
from cfperf_kernels.runtime.backends import resolve_thread_count
from cfperf_kernels.runtime.memory import TOTAL_MEMORY

__all__ = ["METHODS", "Cascade", "Pullback", "check_grid"]

#: Maps the gradient in the output to those in the phases and in the field.
Pullback = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Cascade(CascadeBase):
    """``out = S_L W … S_2 W S_1 field``, with ``S_l = diag(amplitude exp(−j phases[l]))``.

    Make one for a geometry and call it many times: it keeps its tables.

    Args:
        taps: ``[row, column]``, complex. ``taps[i, j]`` is the entry of W between elements that
            are i rows and j columns apart, either way.
        amplitude: of every phase shift.
        method: how the CPU applies W: "dense", "mirror", "fft", or the "fastest" for the size.

    Example:
        >>> Cascade([[1.0, 0.5]])(np.zeros((2, 1, 2)), [[2.0, 0.0]]).real.tolist()
        [[2.0, 1.0]]
    """

    def __call__(self, phases: Array, field: Array, *, threads: int | None = None) -> Array:
        """The field after the last layer. Differentiable on tensors, in both arguments.

        Args:
            phases: ``[..., layer, row, column]``, radians.
            field: ``[..., row, column]``. Batch axes broadcast.
            threads: CPU threads; by default torch's number for tensors, and otherwise all.
        """
        if not (is_tensor(phases) or is_tensor(field)):
            return self._run_forward(*self.align_inputs(phases, field), threads, save=False)[0]
        import cfperf_kernels.ops.cascade.autograd as autograd

        return autograd.run_cascade(self, phases, field, threads)

    def compute_vjp(
        self, phases: np.ndarray, field: np.ndarray, *, threads: int | None = None
    ) -> tuple[np.ndarray, Pullback]:
        """The output and its pullback, for NumPy arrays and one set of phases.

        As in torch, the gradient of a real loss in a complex z is ``∂/∂Re z + j ∂/∂Im z``.
        """
        phases, field = self.align_inputs(phases, field)
        if phases.ndim != 3:
            raise ValueError(f"phases must be [layer, row, column], not of shape {phases.shape}")
        phases = phases.copy()
        out, saved = self._run_forward(phases, field, threads, save=True)

        def pullback(gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            gradient = np.ascontiguousarray(np.broadcast_to(gradient, field.shape), field.dtype)
            phase_gradient, field_gradient = np.empty_like(phases), np.empty_like(gradient)
            self._run_plan(
                "backward", threads, phases, gradient, field_gradient, saved, phase_gradient
            )
            return phase_gradient, field_gradient

        return out, pullback

    def norm(self, steps: int = 40) -> float:
        """The largest singular value of W, from below, by Lanczos bidiagonalisation."""
        flat = np.zeros((2, *self.shape))
        rng = np.random.default_rng(0)
        vector = rng.standard_normal(self.shape) + 1j * rng.standard_normal(self.shape)
        vector /= np.linalg.norm(vector)
        previous, lengths = np.zeros_like(vector), [0.0]
        for _ in range(steps):
            # W is symmetric, so conjugating between its products alternates W and its adjoint.
            following = self(flat, vector, threads=1).conj() - lengths[-1] * previous
            lengths.append(float(np.linalg.norm(following)))
            if lengths[-1] <= 1e-9 * max(lengths):
                break
            previous, vector = vector, following / lengths[-1]
        return float(np.linalg.eigvalsh(np.diag(lengths, -1))[-1]) / self.amplitude**2

    def _run_forward(
        self, phases: np.ndarray, field: np.ndarray, threads: int | None, save: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        length = 0
        if save:
            length = (
                math.prod(get_batch_counts(phases, field))
                * self.get_plan(phases.itemsize == 4).saved_length
            )
        require_output_memory(phases, field, length)
        phases, field = np.ascontiguousarray(phases), np.ascontiguousarray(field)
        out, saved = np.empty_like(field), np.empty(length, phases.dtype) if save else None
        if not self._run_plan("forward", threads, phases, field, out, saved, None):
            raise create_non_finite_error(phases, field)
        return out, saved

    def _run_plan(self, direction: str, threads: int | None, *arrays: Any) -> bool:
        call = getattr(self.get_plan(arrays[0].itemsize == 4), direction)
        count = _cpu.ALL_THREADS if threads is None else resolve_thread_count(threads)
        return call(*get_batch_counts(*arrays[:2]), count, TOTAL_MEMORY, *arrays)
