"""The end-to-end matrix of a series of stacks and fixed matrices, and its phase gradient."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from cfperf.problem.validation import require_finite
from cfperf.sim.stack import Stack
from cfperf_kernels.runtime.arrays import Array, as_array, to_numpy
from cfperf_kernels.runtime.memory import require_memory

_MAX_SAVED_FIELD_ENTRIES = 1 << 26
_VECTORS_IN_LBFGS = 40


def as_matrix(name: str, value: Array) -> np.ndarray:
    matrix = to_numpy(as_array(name, value, "complex")).astype(complex)
    if matrix.ndim != 2 or matrix.size == 0:
        raise ValueError(f"{name} must be a matrix [output, input], not of shape {matrix.shape}")
    return require_finite(name, matrix)


class Path:
    """A series of stages in signal order. Grids are flattened in row-major order."""

    def __init__(self, stages: Sequence[Stack | Array], transmit: Array, receive: Array) -> None:
        self.stages = [
            stage if isinstance(stage, Stack) else as_matrix(f"path[{i}]", stage)
            for i, stage in enumerate(stages)
        ]
        self.stacks = [stage for stage in self.stages if isinstance(stage, Stack)]
        if not self.stacks:
            raise ValueError("path must hold at least one Stack")
        shapes = [_get_stage_shape(stage) for stage in self.stages]
        for i in range(1, len(shapes)):
            if shapes[i][1] != shapes[i - 1][0]:
                raise ValueError(
                    f"path[{i}] has {shapes[i][1]} inputs, but path[{i - 1}] has "
                    f"{shapes[i - 1][0]} outputs"
                )
        if transmit is not None:
            self.stages.insert(0, _compute_antenna_matrix("transmit", self.stages[0], transmit).T)
        if receive is not None:
            self.stages.append(_compute_antenna_matrix("receive", self.stages[-1], receive))
        self.shape = _get_stage_shape(self.stages[-1])[0], _get_stage_shape(self.stages[0])[1]
        self._phase_offsets = np.cumsum([math.prod(stack.phase_shape) for stack in self.stacks])
        self.size = int(self._phase_offsets[-1])
        if self.size * self.shape[1] > _MAX_SAVED_FIELD_ENTRIES:
            raise ValueError(
                f"{self.shape[1]} inputs times {self.size} phases is too large to fit: the limit "
                f"is {_MAX_SAVED_FIELD_ENTRIES}; give fewer inputs with transmit="
            )
        input_count, max_stage_size = (
            self.shape[1],
            max(max(_get_stage_shape(stage)) for stage in self.stages),
        )
        # For each input, two signals and the saved fields; for each phase, L-BFGS's history.
        size = (
            16 * input_count * (2 * max_stage_size + self.size) + 8 * _VECTORS_IN_LBFGS * self.size
        )
        require_memory(size, f"fitting {self.size} phases for {input_count} inputs")

    def split_phases(self, phases: np.ndarray) -> list[np.ndarray]:
        """Split the vector of all phases into one ``[layer, row, column]`` array per stack."""
        stack_phases = np.split(phases, self._phase_offsets[:-1])
        return [
            p.reshape(stack.phase_shape) for p, stack in zip(stack_phases, self.stacks, strict=True)
        ]

    def compute_matrix_and_pullback(
        self, phases: np.ndarray, threads: int | None
    ) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """Return the end-to-end matrix and its vector-Jacobian product with respect to `phases`."""
        signals = np.eye(self.shape[1], dtype=complex)  # one row for each input
        stack_phases, pullbacks = iter(self.split_phases(phases)), []
        for stage in self.stages:
            if isinstance(stage, Stack):
                fields = signals.reshape(-1, *stage.shape)
                fields, pullback = stage.cascade.compute_vjp(
                    next(stack_phases), fields, threads=threads
                )
                signals = fields.reshape(len(fields), -1)
                pullbacks.append(pullback)
            else:
                signals = signals @ stage.T

        def compute_phase_gradient(gradient: np.ndarray) -> np.ndarray:
            gradient, phase_gradients, remaining = gradient.T, [], reversed(pullbacks)
            for stage in reversed(self.stages):
                if isinstance(stage, Stack):
                    phase_gradient, gradient = next(remaining)(gradient.reshape(-1, *stage.shape))
                    gradient = gradient.reshape(len(gradient), -1)
                    phase_gradients.append(phase_gradient.ravel())
                else:
                    gradient = (gradient.conj() @ stage).conj()
            return np.concatenate(phase_gradients[::-1])

        return signals.T, compute_phase_gradient


def _get_stage_shape(stage: Stack | np.ndarray) -> tuple[int, ...]:
    return (math.prod(stage.shape),) * 2 if isinstance(stage, Stack) else stage.shape


def _compute_antenna_matrix(name: str, stage: Stack | np.ndarray, antennas: Array) -> np.ndarray:
    if not isinstance(stage, Stack):
        raise ValueError(f"{name} antennas need a Stack at their end of the path, not a matrix")
    link = stage.link(antennas)
    if link.ndim != 3 or len(link) == 0:
        raise ValueError(f"{name} must be positions [antenna, 3], not {(*link.shape[:-2], 3)}")
    return link.reshape(len(link), -1)
