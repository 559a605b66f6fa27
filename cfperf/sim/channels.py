"""A geometric channel model: a fixed array, fixed scatterers and a mobile receiver."""

import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np

from cfperf.problem.validation import require_finite, validate_integer, validate_shape
from cfperf.sim.propagation import compute_centered_coordinates, validate_length
from cfperf.sim.stack import Stack
from cfperf_kernels.runtime.arrays import Array, as_array, to_numpy

#: Lower and upper corners in metres, from Stylianopoulos and Alexandropoulos's set-up.
RECEIVER_AREA = ((1.0, -5.0, 0.5), (25.0, 5.0, 2.5))
SCATTERER_AREA = ((1.0, -5.0, 0.0), (25.0, 5.0, 4.0))


@dataclass(frozen=True)
class Scatterers:
    """Point scatterers.

    Attributes:
        positions: ``[scatterer, 3]`` in metres.
        gains: ``[scatterer]``, the complex reflection coefficients α.
    """

    positions: np.ndarray
    gains: np.ndarray

    def __post_init__(self) -> None:
        gains = require_finite("gains", as_array("gains", self.gains, "complex"))
        positions = _validate_points("positions", self.positions)
        if gains.ndim != 1 or not gains.size or positions.shape != (gains.size, 3):
            raise ValueError(
                "positions must be [scatterer, 3] and gains [scatterer], not "
                f"{positions.shape} and {gains.shape}"
            )
        object.__setattr__(self, "positions", positions)
        object.__setattr__(self, "gains", gains)

    @classmethod
    def draw(cls, count: int, seed: int) -> "Scatterers":
        """Sample scatterers uniformly in `SCATTERER_AREA`, with α ~ CN(0, 1).

        Args:
            count: the number of scatterers. A larger count keeps the first ones unchanged.
            seed: the random seed.

        Raises:
            ValueError: if `count` is not a positive integer.

        Example:
            >>> Scatterers.draw(5, seed=0).positions.shape
            (5, 3)
        """
        # NumPy promises this bit stream to be stable, unlike its distributions.
        bits = np.random.PCG64(seed).random_raw((validate_integer("count", count), 5))
        uniform = (bits >> np.uint64(11)) * 2.0**-53
        low, high = np.array(SCATTERER_AREA)
        gains = np.sqrt(-np.log1p(-uniform[:, 3])) * np.exp(1j * math.tau * uniform[:, 4])
        return cls(low + (high - low) * uniform[:, :3], gains)


@dataclass(frozen=True)
class ScatteredLink:
    """A single-bounce scattering channel, stored as the factors `arrivals` and `departures`.

        H = K^(−1/2) Σ_k α_k λ/(4π D_k) exp(j2π D_k/λ) a_r a_tᵀ

    D_k is the length of the path over scatterer k. An entry of a steering vector is
    ``exp(−j2π u·δ/λ)``, for the direction u to the scatterer and the element's offset δ.

    Args:
        scatterers: the K scatterers, with their positions and gains α.
        origin: the centre of the transmitting array, in metres.
        offsets: ``[element, 3]``, from that centre; see `line_offsets` and `stack_offsets`.
        wavelength: λ in metres.
        receive_antennas: the size of the receiver's half-wavelength linear array along y.
        carrier_phase: False leaves out ``exp(j2π D_k/λ)``, as the paper does.

    Example:
        >>> link = ScatteredLink(
        ...     Scatterers.draw(20, seed=0), (0, 0, 4), line_offsets(16, 0.005),
        ...     wavelength=0.01, receive_antennas=8,
        ... )
        >>> link.matrix([[10, 0, 1.5], [20, 3, 1.5]]).shape
        (2, 8, 16)
    """

    scatterers: Scatterers
    origin: Array
    offsets: Array
    _: KW_ONLY
    wavelength: float
    receive_antennas: int
    carrier_phase: bool = True

    def __post_init__(self) -> None:
        validate_length("wavelength", self.wavelength)
        validate_integer("receive_antennas", self.receive_antennas)

    @cached_property
    def _departure_geometry(self) -> tuple[np.ndarray, np.ndarray]:
        return self._compute_scatterer_directions("origin", self.origin)

    @cached_property
    def departures(self) -> np.ndarray:
        """``[scatterer, element]``: the factor that does not depend on the receiver."""
        path_difference = self._departure_geometry[0] @ _validate_points("offsets", self.offsets).T
        return np.exp(-1j * math.tau * path_difference / self.wavelength)

    def arrivals(self, positions: Array) -> np.ndarray:
        """Compute the factor of H that depends on the receiver: ``H = arrivals @ departures``.

        Args:
            positions: ``[..., 3]``, the centres of the receive arrays, in metres.

        Returns:
            ``[..., antenna, scatterer]``, the path gains times the receive steering vectors.

        Raises:
            ValueError: if a position is not finite or coincides with a scatterer.
        """
        direction, distance = self._compute_scatterer_directions("positions", positions)
        path = (distance + self._departure_geometry[1]) / self.wavelength
        gains = self.scatterers.gains / (4 * math.pi * math.sqrt(path.shape[-1])) / path
        phase_step = -math.pi * direction[..., 1]  # from one antenna to the next
        phase = (1 - self.receive_antennas) / 2 * phase_step + self.carrier_phase * math.tau * (
            path % 1
        )
        # The antennas form a geometric series, and a product costs far less than an exponential.
        factors = np.empty((self.receive_antennas, *path.shape), complex)
        factors[0], ratio = gains * np.exp(1j * phase), np.exp(1j * phase_step)
        for antenna in range(1, self.receive_antennas):
            np.multiply(factors[antenna - 1], ratio, out=factors[antenna])
        return np.moveaxis(factors, 0, -2)

    def matrix(self, positions: Array) -> np.ndarray:
        """Compute the channel matrix H.

        Args:
            positions: ``[..., 3]``, the centres of the receive arrays, in metres.

        Returns:
            ``[..., antenna, element]``, complex amplitude coefficients.

        Raises:
            ValueError: if a position is not finite or coincides with a scatterer.
        """
        return self.arrivals(positions) @ self.departures

    def _compute_scatterer_directions(
        self, name: str, points: Array
    ) -> tuple[np.ndarray, np.ndarray]:
        offset = self.scatterers.positions - _validate_points(name, points)[..., None, :]
        distance = np.sqrt(np.einsum("...i,...i", offset, offset))
        if not distance.all():
            raise ValueError(f"{name} must not coincide with a scatterer")
        return offset / distance[..., None], distance


def line_offsets(count: int, spacing: float) -> np.ndarray:
    """Return the element offsets of a centred uniform linear array along y.

    Args:
        count: the number of elements.
        spacing: the distance between adjacent elements, in metres.

    Returns:
        ``[element, 3]`` in metres, for `ScatteredLink`.

    Example:
        >>> line_offsets(2, 0.5)[:, 1].tolist()
        [-0.25, 0.25]
    """
    return compute_centered_coordinates(count, spacing)[:, None] * np.array([0.0, 1.0, 0.0])


def stack_offsets(stack: Stack) -> np.ndarray:
    """Return the meta-atom offsets of a stack that faces +x, with its rows horizontal.

    Args:
        stack: the metasurface.

    Returns:
        ``[element, 3]`` in metres and in row-major order, for `ScatteredLink`.

    Example:
        >>> stack_offsets(Stack((2, 3), 1, wavelength=0.01, gap=0.02)).shape
        (6, 3)
    """
    return np.pad(stack.positions.reshape(-1, 2), ((0, 0), (1, 0)))


def _validate_points(name: str, points: Array) -> np.ndarray:
    array = to_numpy(as_array(name, points, "real")).astype(float, copy=False)
    return require_finite(name, validate_shape(name, array, {"xyz": 3}, exactly=True))
