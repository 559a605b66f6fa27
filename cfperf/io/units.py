"""Convert a file's values to linear scale, with zero for the links that have no path."""

from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

#: "dB" is 10 log10 of a gain, and "loss_dB" its negative, a path loss.
Unit = Literal["linear", "dB", "dBm", "loss_dB"]


def select_gain_unit(gain_in_db: bool | None, path_loss_db: bool | None) -> Unit:
    """Return the unit that the two options declare."""
    if gain_in_db and path_loss_db:
        raise ValueError("pass `gain_in_db` or `path_loss_db`, not both")
    return "dB" if gain_in_db else "loss_dB" if path_loss_db else "linear"


def to_linear(array: NDArray[Any], unit: Unit, no_path: float | None = None) -> NDArray[Any]:
    """Convert decibels to a ratio and dBm to watts. Entries equal to `no_path` become zero."""
    if unit not in get_args(Unit):
        raise ValueError(f"unit must be one of {', '.join(get_args(Unit))}, not {unit!r}")
    if unit != "linear" and array.dtype.kind != "f":
        raise ValueError(f"values in {unit} must be real numbers")
    if no_path is not None:
        zero_gain = {"linear": 0, "loss_dB": np.inf}.get(unit, -np.inf)
        array = np.where(_find_marker(array, float(no_path)), zero_gain, array)
    if unit == "linear":
        return array
    if unit == "loss_dB":
        if (negative := array[array < 0]).size:
            raise ValueError(
                f"a path loss in dB is positive, but the file holds {negative[0]:g}: declare gains "
                "in dB with `gain_in_db`, or a marker for no path with `no_path`"
            )
        array = -array
    with np.errstate(over="ignore"):  # the problem's own validation rejects infinity
        return np.asarray(10 ** ((array.astype(np.float64) - (30 if unit == "dBm" else 0)) / 10))


def _find_marker(array: NDArray[Any], marker: float) -> NDArray[np.bool_]:
    """Compare in the array's precision, in which the file stores the marker too."""
    if np.isnan(marker):
        return np.isnan(array)
    with np.errstate(over="ignore"):
        if not np.iscomplexobj(array):
            return array == marker
        if np.isinf(marker):
            return (array.real == marker) | (array.imag == marker)
        return (array.real == marker) & ((array.imag == 0) | (array.imag == marker))
