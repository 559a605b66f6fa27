"""Formulas for the coefficient between two points, and the positions of antenna arrays."""

from collections.abc import Callable

import numpy as np

from cfperf.problem.validation import validate_integer
from cfperf_kernels.runtime.arrays import to_numpy

#: ``formula(distance, depth, wavelength, area)`` gives complex coefficients, entry by entry.
#: `distance` joins two points, `depth` is its component along the stack's axis, and `area` is an
#: element's. All are in metres; the first two are NumPy arrays that broadcast.
Formula = Callable[[np.ndarray, np.ndarray, float, float], np.ndarray]


def rayleigh_sommerfeld(
    distance: np.ndarray, depth: np.ndarray, wavelength: float, area: float
) -> np.ndarray:
    """Compute the Rayleigh-Sommerfeld diffraction coefficient, the default `Stack.formula`.

        w = (S z / r²) (1/(2π r) − j/λ) exp(j 2π r/λ)

    Args:
        distance: r, the distance between the two points, in metres.
        depth: z, the component of that distance along the stack's axis, in metres.
        wavelength: λ in metres.
        area: S, the area of one meta-atom, in square metres.

    Returns:
        Complex amplitude coefficients with the shape of `distance`.

    Example:
        >>> round(float(abs(rayleigh_sommerfeld(0.02, 0.02, 0.01, 2.5e-5))), 4)
        0.1254
    """
    radial_factor = 1 / (2 * np.pi * distance) - 1j / wavelength
    return area * depth / distance**2 * radial_factor * np.exp(2j * np.pi * distance / wavelength)


def free_space(
    distance: np.ndarray, depth: np.ndarray, wavelength: float, area: float
) -> np.ndarray:
    """Compute the free-space coefficient between isotropic antennas, as in An et al.'s code.

        w = λ/(4π r) exp(−j 2π r/λ)

    Args:
        distance: r, the distance between the two points, in metres.
        depth: unused; part of the signature of `Stack.formula`.
        wavelength: λ in metres.
        area: unused; part of the signature of `Stack.formula`.

    Returns:
        Complex amplitude coefficients with the shape of `distance`.

    Example:
        >>> round(float(abs(free_space(0.02, 0.02, 0.01, 2.5e-5))), 4)
        0.0398
    """
    return wavelength / (4 * np.pi * distance) * np.exp(-2j * np.pi * distance / wavelength)


def validate_length(name: str, value: float) -> float:
    """Return `value` as a float, or raise ValueError unless it is one positive, finite number."""
    array = to_numpy(value)
    if array.size != 1 or array.dtype.kind not in "iuf" or not 0 < array.item() < np.inf:
        description = repr(value) if array.size == 1 else f"an array of shape {array.shape}"
        raise ValueError(f"{name} must be one positive length in metres, not {description}")
    return float(array.item())


def compute_centered_coordinates(count: int, spacing: float) -> np.ndarray:
    """Return `count` coordinates, `spacing` apart, whose mean is zero."""
    return (np.arange(count) - (count - 1) / 2) * spacing


def line_array(antennas: int, *, spacing: float, distance: float) -> np.ndarray:
    """Return the positions of a uniform linear array along x, centred on the stack's axis.

    Args:
        antennas: the number of antennas.
        spacing: the distance between adjacent antennas, in metres.
        distance: the distance from the nearest layer, in metres.

    Returns:
        ``[antenna, 3]``: x, y and `distance`, as `Stack.link` and `fit` take them.

    Raises:
        ValueError: if an argument is not positive.

    Example:
        >>> line_array(2, spacing=0.5, distance=3.0).tolist()
        [[-0.25, 0.0, 3.0], [0.25, 0.0, 3.0]]
    """
    x = compute_centered_coordinates(
        validate_integer("antennas", antennas), validate_length("spacing", spacing)
    )
    return np.stack(
        [x, np.zeros_like(x), np.full_like(x, validate_length("distance", distance))], axis=-1
    )
