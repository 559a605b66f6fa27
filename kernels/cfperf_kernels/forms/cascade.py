"""The cascade: phase shifts with one symmetric convolution between each pair of them."""

from collections.abc import Callable

import numpy as np

from cfperf_kernels.runtime.arrays import Array, as_array, get_namespace, is_tensor

#: Propagates a field ``[..., row, column]`` to the next layer.
Hop = Callable[[Array], Array]


def cascade(hop: Hop, phases: Array, field: Array) -> Array:
    """Propagate a field through a stack of phase-shifting layers.

    Args:
        hop: The propagation between two adjacent layers.
        phases: The phase shifts in radians, ``[..., layer, row, column]``.
        field: The field that enters the first layer, ``[..., row, column]``.

    Returns:
        The field that leaves the last layer, ``[..., row, column]``.
    """
    xp = get_namespace(phases)
    shifts = xp.cos(phases) - 1j * xp.sin(phases)
    # torch.vmap has no batching rule for moveaxis.
    first, *others = shifts.unbind(-3) if is_tensor(shifts) else xp.moveaxis(shifts, -3, 0)
    field = field * first
    for shift in others:
        field = hop(field) * shift
    return field


def matrix(taps: np.ndarray) -> np.ndarray:
    """Return the propagation matrix between flattened grids.

    ``taps[i, j]`` is the coefficient between meta-atoms that are i rows and j columns apart.
    """
    rows, columns = (abs(np.arange(n)[:, None] - np.arange(n)) for n in taps.shape)
    return taps[rows[:, None, :, None], columns[None, :, None, :]].reshape(taps.size, taps.size)


def spectrum(taps: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Return the FFT of `taps` on a periodic grid of `size`, at least ``2 n - 2`` per side."""
    rows, columns = (np.minimum(np.arange(m), m - np.arange(m)) for m in size)
    extended = np.pad(taps, [(0, m) for m in size])
    return np.fft.fft2(extended[rows[:, None], columns])


def dense_hop(taps: np.ndarray, like: Array) -> Hop:
    """Return the propagation as a matrix product, in the library and type of `like`."""
    dense_matrix = _convert_constant(matrix(taps), like)
    return lambda field: (field.reshape(-1, taps.size) @ dense_matrix).reshape(field.shape)


def fft_hop(taps: np.ndarray, like: Array) -> Hop:
    """Return the propagation as a zero-padded FFT, in the library and type of `like`."""
    import scipy.fft

    rows, columns = taps.shape
    size = tuple(scipy.fft.next_fast_len(max(2 * n - 2, 1), real=True) for n in taps.shape)
    response = _convert_constant(spectrum(taps, size), like)
    fft = get_namespace(like).fft if is_tensor(like) else scipy.fft
    axes = (-2, -1)
    return lambda field: fft.ifftn(fft.fftn(field, s=size, axes=axes) * response, axes=axes)[
        ..., :rows, :columns
    ]


def hop(taps: np.ndarray, like: Array) -> Hop:
    """Return `dense_hop` or `fft_hop`, whichever is faster for the size of `taps`."""
    return (dense_hop if taps.size <= 256 else fft_hop)(taps, like)


def _convert_constant(values: np.ndarray, like: Array) -> Array:
    single = like.dtype.itemsize == 8
    return as_array("taps", values.astype(np.complex64 if single else complex), "complex", like)
