"""The state and the input checks that the cascade's NumPy, torch and Triton code share."""

import math
from typing import Any

import numpy as np

from cfperf_kernels import _cpu
from cfperf_kernels.runtime.arrays import (
    Array,
    as_array,
    cast_array,
    find_reference_array,
    get_dtype_name,
    get_namespace,
    is_tensor,
    to_numpy,
)
from cfperf_kernels.runtime.memory import MEMORY_CHECK_THRESHOLD_BYTES, require_memory
from cfperf_kernels.runtime.operation import broadcast_batches

METHODS = ("fastest", "dense", "mirror", "fft")
Plan = _cpu.Cascade


class CascadeBase:
    """The parameters of a `Cascade`, with the tables that each back end derives from them."""

    def __init__(self, taps: Array, *, amplitude: float = 1.0, method: str = "fastest") -> None:
        self.taps = np.array(to_numpy(as_array("taps", taps, "complex")), complex, order="C")
        self.shape = self.taps.shape
        check_grid(self.shape)
        if not (np.isfinite(self.taps).all() and math.isfinite(amplitude)):
            raise ValueError("taps and amplitude must be finite")
        if method not in METHODS:
            raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
        self.amplitude, self.method = float(amplitude), method
        self.tables: dict[Any, Any] = {}  # of each back end, made on first use

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "tables": {}}

    def get_plan(self, single: bool) -> Any:
        """The native kernel for a precision."""
        if single not in self.tables:
            method = METHODS.index(self.method)
            self.tables[single] = Plan(self.taps, self.amplitude, single, method)
        return self.tables[single]

    def align_inputs(self, phases: Array, field: Array) -> tuple[Array, Array]:
        """Both in one library and precision, and with batch axes as the kernels take them.

        The field has every batch axis. The phases have the leading ones, up to the last along
        which they vary; so each set of them serves a run of consecutive fields.
        """
        like = find_reference_array(phases, field)
        phases = as_array("phases", phases, "real", like)
        field = as_array("field", field, "complex", like)
        if 2 * phases.itemsize != field.itemsize:
            phases, field = cast_array(phases, "float64"), cast_array(field, "complex128")
        if phases.ndim < 3 or phases.shape[-2:] != self.shape or phases.shape[-3] == 0:
            raise self._create_shape_error("phases", phases, "layer, ")
        if field.shape[-2:] != self.shape:
            raise self._create_shape_error("field", field, "")
        if phases.ndim == 3:
            return phases, field
        phase_batch, stack = tuple(phases.shape[:-3]), tuple(phases.shape[-3:])
        batch = broadcast_batches({"phases": phase_batch, "field": tuple(field.shape[:-2])})
        groups = batch
        while phase_batch and phase_batch[-1] == 1:
            phase_batch, groups = phase_batch[:-1], groups[:-1]
        xp = get_namespace(like)
        phases = xp.broadcast_to(
            phases.reshape(phase_batch + stack), (groups if phase_batch else ()) + stack
        )
        return phases, xp.broadcast_to(field, batch + self.shape)

    def _create_shape_error(self, name: str, array: Array, outer: str) -> ValueError:
        axes = f"[..., {outer}row={self.shape[0]}, column={self.shape[1]}]"
        return ValueError(f"{name} has shape {tuple(array.shape)}, but must have the axes {axes}")


def get_batch_counts(phases: Array, field: Array) -> tuple[int, int, int]:
    """The groups, the fields in each, and the layers, of broadcast inputs."""
    shape = phases.shape
    return math.prod(shape[:-3]), math.prod(field.shape[len(shape) - 3 : -2]), shape[-3]


def require_output_memory(phases: Array, field: Array, saved_length: int) -> None:
    """Raise MemoryError unless the output fits, with what the gradient needs and any copies."""
    size = field.nbytes + saved_length * phases.itemsize
    if size + phases.nbytes > MEMORY_CHECK_THRESHOLD_BYTES:
        for array in (phases, field):
            is_contiguous = array.is_contiguous() if is_tensor(array) else array.flags.c_contiguous
            size += 0 if is_contiguous else array.nbytes
        what = f"fields of shape {tuple(field.shape)} in {phases.shape[-3]} layers"
        require_memory(size, what, "propagate fewer at a time")


def check_grid(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or min(shape) < 1:
        raise ValueError(f"a grid has one or more rows and columns, not the shape {shape}")
    if max(shape) > Plan.MAX_SIDE_LENGTH or math.prod(shape) > Plan.MAX_ELEMENT_COUNT:
        raise ValueError(
            f"a grid of {shape[0]} by {shape[1]} is too large: the limits are "
            f"{Plan.MAX_SIDE_LENGTH} elements a side and {Plan.MAX_ELEMENT_COUNT} in all"
        )


def create_non_finite_error(phases: Array, field: Array) -> ValueError:
    """The error that says why an output is not finite."""
    for name, array in (("phases", phases), ("field", field)):
        if not np.isfinite(to_numpy(array)).all():
            return ValueError(f"{name} must be finite, but holds NaN or infinity")
    return ValueError(f"the field overflows {get_dtype_name(field)} on its way through the layers")
