"""The geometry of a stacked metasurface, and propagation through it."""

import math
from dataclasses import KW_ONLY, dataclass
from dataclasses import field as attribute

import numpy as np

from cfperf.problem.validation import require_finite, validate_integer, validate_shape
from cfperf.sim.propagation import (
    Formula,
    compute_centered_coordinates,
    rayleigh_sommerfeld,
    validate_length,
)
from cfperf_kernels.ops.cascade.interface import Cascade, check_grid
from cfperf_kernels.runtime.arrays import (
    Array,
    as_array,
    cast_array,
    get_dtype_name,
    get_namespace,
    is_tensor,
    to_numpy,
)
from cfperf_kernels.runtime.memory import require_memory

_MAX_GAP_NORM = 1.05  # a passive gap has a norm of at most 1, up to the discretization error
_MAX_LAYER_COUNT = 1 << 16
_BYTES_PER_COEFFICIENT = 80  # with the formula's temporary arrays


@dataclass(frozen=True)
class Stack:
    """The geometry of a stacked intelligent metasurface (SIM).

    A SIM has L parallel layers of phase-shifting meta-atoms on one centred grid. A field enters at
    the first layer and leaves the last as

        output = Φ_L Ψ … Φ_2 Ψ Φ_1 field,    Φ_l = diag(√efficiency exp(−j θ_l))

    where Ψ holds the propagation coefficients across one gap, and θ_l the phases of layer l. A
    stack is immutable and stores no phases: pass them to `propagate`, or optimize them with `fit`.

    Args:
        shape: ``(rows, columns)``. Columns run along x, rows along y, and z is the stack's axis.
        layers: the number of layers, L.
        wavelength: in metres.
        gap: the distance between adjacent layers, in metres.
        pitch: the distance between adjacent meta-atoms, in metres; by default half a wavelength.
        efficiency: the fraction of power that a meta-atom transmits, in (0, 1].
        levels: quantize phases to this number of equal steps in [0, 2π). Gradients use the
            straight-through estimator. By default, phases are continuous.
        formula: the coefficient between two points; see `rayleigh_sommerfeld`.
        allow_gain: whether to accept a gap across which `formula` amplifies by more than 5%.

    Raises:
        ValueError: if an argument is out of range, or the gap amplifies without `allow_gain`.

    Example:
        >>> stack = Stack(shape=(10, 10), layers=4, wavelength=0.01, gap=0.02)
        >>> stack.propagate(np.zeros((4, 10, 10)), np.ones((16, 10, 10))).shape
        (16, 10, 10)
    """

    shape: tuple[int, int]
    layers: int
    _: KW_ONLY
    wavelength: float
    gap: float
    pitch: float = None  # type: ignore[assignment]
    efficiency: float = 1.0
    levels: int | None = None
    formula: Formula = rayleigh_sommerfeld
    allow_gain: bool = False
    #: The kernel that holds Ψ. It does not quantize phases to `levels`.
    cascade: Cascade = attribute(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if np.ndim(self.shape) != 1 or len(self.shape) != 2:
            raise ValueError(f"shape must be (rows, columns), not {self.shape!r}")
        wavelength = validate_length("wavelength", self.wavelength)
        vars(self).update(
            shape=tuple(validate_integer("each side of shape", side) for side in self.shape),
            layers=validate_integer("layers", self.layers),
            wavelength=wavelength,
            gap=validate_length("gap", self.gap),
            pitch=validate_length("pitch", wavelength / 2 if self.pitch is None else self.pitch),
            levels=None if self.levels is None else validate_integer("levels", self.levels, 2),
        )
        check_grid(self.shape)
        if self.layers > _MAX_LAYER_COUNT:
            raise ValueError(f"layers must be at most {_MAX_LAYER_COUNT}, not {self.layers}")
        if not 0 < self.efficiency <= 1:
            raise ValueError(
                f"efficiency must be a fraction of power in (0, 1], not {self.efficiency}"
            )
        taps = self._compute_coefficients(self.positions[0, 0], np.asarray(self.gap))
        vars(self)["cascade"] = Cascade(taps, amplitude=math.sqrt(self.efficiency))
        if self.layers > 1 and not self.allow_gain and (norm := self.gap_norm()) > _MAX_GAP_NORM:
            raise ValueError(
                f"a gap of {self.gap:g} m ({self.gap / wavelength:.3g} wavelengths) would amplify "
                f"a field {norm:.3g} times; widen the gap, or pass allow_gain=True"
            )

    @property
    def phase_shape(self) -> tuple[int, int, int]:
        """The shape of the phases, ``(layers, rows, columns)``."""
        return (self.layers, *self.shape)

    @property
    def area(self) -> float:
        """The area of one meta-atom in square metres. Its side is at most half a wavelength."""
        return min(self.pitch, self.wavelength / 2) ** 2

    @property
    def positions(self) -> np.ndarray:
        """``[row, column, 2]``: each element's x and y, in metres from the centre."""
        y, x = (compute_centered_coordinates(length, self.pitch) for length in self.shape)
        return np.stack(np.meshgrid(x, y), axis=-1)

    def gap_norm(self) -> float:
        """Return the spectral norm ‖Ψ‖, the maximum amplitude gain across one gap.

        Example:
            >>> stack = Stack((2, 3), 2, wavelength=0.01, gap=0.02)
            >>> stack.gap_norm() < 1
            True
        """
        return Cascade(self.cascade.taps).norm()

    def _compute_coefficients(self, point: np.ndarray, depth: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            distance = np.sqrt(((self.positions - point) ** 2).sum(-1) + depth**2)
            values = np.asarray(self.formula(distance, depth, self.wavelength, self.area), complex)
        if values.shape != distance.shape:
            raise ValueError(f"formula gave shape {values.shape} for distances of {distance.shape}")
        return require_finite("formula's result", values)

    def propagate(self, phases: Array, field: Array, *, threads: int | None = None) -> Array:
        """Compute the field that leaves the last layer. Differentiable in both tensor arguments.

        Args:
            phases: ``[..., layer, row, column]``, radians. Leading axes give per-sample phases.
            field: ``[..., row, column]``, arriving at the first layer. Batch axes broadcast.
            threads: CPU threads; by default torch's number for tensors, and otherwise all.

        Returns:
            ``[..., row, column]``; complex64 if both arguments are in single precision.

        Raises:
            ValueError: if the shape of `phases` or `field` does not match the stack.

        Example:
            >>> stack = Stack((2, 3), 2, wavelength=0.01, gap=0.02)
            >>> stack.propagate(np.zeros(stack.phase_shape), np.ones((5, 2, 3))).shape
            (5, 2, 3)
        """
        if getattr(phases, "shape", ())[-3:] != self.phase_shape:
            phases = self.checked(phases)
        if self.levels:
            phases = self._quantize_phases(as_array("phases", phases, "real"), self.levels)
        return self.cascade(phases, field, threads=threads)

    def checked(self, phases: Array) -> Array:
        """Validate phases against this stack.

        Args:
            phases: ``[..., layer, row, column]`` in radians.

        Returns:
            `phases` as a real array or tensor.

        Raises:
            ValueError: if the last three axes are not `phase_shape`.

        Example:
            >>> stack = Stack((2, 3), 2, wavelength=0.01, gap=0.02)
            >>> stack.checked(np.zeros((2, 2, 3), int)).dtype.name
            'float64'
        """
        axes = dict(zip(("layer", "row", "column"), self.phase_shape, strict=True))
        return validate_shape("phases", as_array("phases", phases, "real"), axes, exactly=True)

    @staticmethod
    def _quantize_phases(phases: Array, levels: int) -> Array:
        step = math.tau / levels
        if not is_tensor(phases):
            return (phases / step).round() * step
        return (phases.detach() / step).round() * step + (phases - phases.detach())

    def wrap(self, phases: Array) -> np.ndarray:
        """Return the phases that the meta-atoms apply.

        Args:
            phases: ``[..., layer, row, column]`` in radians.

        Returns:
            A NumPy array of that shape in [0, 2π), quantized if the stack has `levels`.

        Raises:
            ValueError: if `phases` has the wrong shape or is not finite.

        Example:
            >>> stack = Stack((1, 2), 1, wavelength=0.01, gap=0.02, levels=4)
            >>> (stack.wrap([[[-1.5, 3.0]]]) / np.pi).tolist()
            [[[1.5, 1.0]]]
        """
        values = require_finite("phases", to_numpy(self.checked(phases)))
        if self.levels:
            step = math.tau / self.levels
            return (values / step).round() % self.levels * step
        wrapped = (values.astype(float) % math.tau).astype(values.dtype)
        return np.where(wrapped < math.tau, wrapped, 0)  # rounding can give exactly 2π

    def link(self, antennas: Array) -> np.ndarray:
        """Compute the propagation coefficients between antennas and the nearest layer.

        By reciprocity, they are also the fields that the antennas radiate onto that layer.

        Args:
            antennas: ``[..., antenna, 3]``: x, y and the positive distance from that layer, in
                metres, for example from `line_array`.

        Returns:
            A complex NumPy array ``[..., antenna, row, column]``.

        Raises:
            ValueError: if `antennas` holds invalid positions or requires a gradient.
            MemoryError: if the result does not fit in memory.

        Example:
            >>> stack = Stack((2, 3), 2, wavelength=0.01, gap=0.02)
            >>> stack.link([[0.0, 0.0, 0.05]]).shape
            (1, 2, 3)
        """
        if getattr(antennas, "requires_grad", False):
            raise ValueError("links are not differentiable in the positions: detach antennas first")
        points = require_finite("antennas", to_numpy(as_array("antennas", antennas, "real")))
        if points.ndim < 2 or points.shape[-1] != 3:
            raise ValueError(f"antennas must be positions [..., antenna, 3], not {points.shape}")
        if (points[..., 2] <= 0).any():
            raise ValueError("antennas[..., 2] is the distance from the layer; it must be positive")
        antenna_count = points.size // 3
        byte_count = antenna_count * math.prod(self.shape) * _BYTES_PER_COEFFICIENT
        require_memory(byte_count, f"the links of {antenna_count} antennas", "take fewer at a time")
        points = points.astype(float)[..., None, None, :]
        return self._compute_coefficients(points[..., :2], points[..., 2])

    def from_antennas(self, signal: Array, antennas: Array) -> Array:
        """Compute the field that transmit antennas radiate onto the first layer.

        Args:
            signal: ``[..., antenna]``, complex amplitudes.
            antennas: positions ``[..., antenna, 3]`` in metres, as for `link`.

        Returns:
            ``[..., row, column]``, the input of `propagate`.

        Raises:
            ValueError: if `antennas` is invalid, or its length differs from that of `signal`.

        Example:
            >>> stack = Stack((2, 3), 2, wavelength=0.01, gap=0.02)
            >>> stack.from_antennas([1.0], [[0.0, 0.0, 0.05]]).shape
            (2, 3)
        """
        signal = as_array("signal", signal, "complex")
        link = self._compute_link_like(antennas, signal)
        validate_shape("signal", signal, {"antenna": link.shape[-3]}, exactly=True)
        return get_namespace(signal).einsum("...a,...arc->...rc", signal, link)

    def to_antennas(self, field: Array, antennas: Array) -> Array:
        """Compute the signal that antennas receive from the last layer.

        Args:
            field: ``[..., row, column]``, the output of `propagate`.
            antennas: positions ``[..., antenna, 3]`` in metres, as for `link`.

        Returns:
            ``[..., antenna]``, complex amplitudes.

        Raises:
            ValueError: if `antennas` is invalid, or `field` does not end in the stack's `shape`.

        Example:
            >>> stack = Stack((2, 3), 2, wavelength=0.01, gap=0.02)
            >>> stack.to_antennas(np.ones((2, 3)), [[0.0, 0.0, 0.05]]).shape
            (1,)
        """
        field = as_array("field", field, "complex")
        validate_shape(
            "field", field, {"row": self.shape[0], "column": self.shape[1]}, exactly=True
        )
        return get_namespace(field).einsum(
            "...rc,...arc->...a", field, self._compute_link_like(antennas, field)
        )

    def _compute_link_like(self, antennas: Array, like: Array) -> Array:
        return as_array(
            "link", cast_array(self.link(antennas), get_dtype_name(like)), "complex", like
        )
