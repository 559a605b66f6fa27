"""Validation of arguments. Every error names the argument and the cause."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from cfperf_kernels.runtime.arrays import (
    Array,
    as_array,
    cast_array,
    get_dtype_name,
    get_namespace,
    is_tensor,
    to_numpy,
)
from cfperf_kernels.runtime.finite_range import compute_finite_range


def require_torch(purpose: str) -> None:
    """Raise ImportError with the installation command unless the `torch` extra is installed."""
    from importlib.util import find_spec

    if missing := [name for name in ("torch", "safetensors") if not find_spec(name)]:
        raise ImportError(f"{purpose} needs {', '.join(missing)}: pip install 'cfperf[torch]'")


def validate_choice(name: str, value: str, options: Collection[str]) -> str:
    """Return `value` in lower case, or raise ValueError if it is not in `options`."""
    if isinstance(value, str) and value.lower() in options:
        return value.lower()
    raise ValueError(f"{name} must be one of {', '.join(options)}, not {value!r}")


def validate_integer(name: str, value: Any, min_value: int = 1) -> int:
    """Return an int of at least `min_value`. Accept MATLAB's floats and one-element arrays too."""
    if type(value) is not int:
        array = to_numpy(value)
        if array.size != 1 or array.dtype.kind not in "iuf" or not float(array.item()).is_integer():
            description = repr(value) if array.size == 1 else f"an array of shape {array.shape}"
            raise ValueError(f"{name} must be one integer, not {description}")
        value = int(array.item())
    if value < min_value:
        raise ValueError(f"{name} must be at least {min_value}, not {value}")
    return value


def validate_iteration_limit(name: str, value: Any, default: int) -> int:
    """Return `default` for None, and otherwise `value`, capped to fit the kernels' int32."""
    return default if value is None else min(validate_integer(name, value), 10**8)


def validate_tolerance(tol: float) -> float:
    """Return `tol` as a float, or raise ValueError if it is outside [1e-12, 1)."""
    if not 1e-12 <= tol < 1:
        raise ValueError(f"tol must be at least 1e-12 and below 1, not {tol}")
    return float(tol)


def format_entry(name: str, array: Array, invalid: Array) -> str:
    """Describe the first entry of `array` where `invalid` is true, as ``gain[1, 3] is -90``."""
    index = tuple(np.argwhere(to_numpy(invalid))[0].tolist())
    subject = f"{name}[{', '.join(map(str, index))}]" if index else "it"
    return f"{subject} is {to_numpy(array[index]):.6g}"


def require_finite(name: str, array: Array) -> Array:
    """Return `array`, or raise ValueError with the index of its first NaN or infinity."""
    if math.isnan(compute_finite_range(array)[0]):
        invalid = ~get_namespace(array).isfinite(array)
        raise ValueError(f"{name} must be finite, but {format_entry(name, array, invalid)}")
    return array


def require_non_negative(
    name: str, array: Array, *, positive: bool = False, hint: str = ""
) -> Array:
    """Return `array` if it is finite and non-negative. `hint` extends the negative-value error."""
    min_value = compute_finite_range(array)[0]
    if min_value > 0 or (min_value == 0 and not positive):
        return array
    if (negative := array < 0).any():
        entry = format_entry(name, array, negative)
        raise ValueError(f"{name} must not be negative, but {entry}{hint}")
    require_finite(name, array)
    raise ValueError(f"{name} must be positive, but {format_entry(name, array, array == 0)}")


def validate_shape(
    name: str, array: Array, axes: Mapping[str, int], *, exactly: bool = False
) -> Array:
    """Return `array` if its last axes match `axes` or, unless `exactly`, broadcast to them."""
    shape, expected_shape = tuple(array.shape), tuple(axes.values())
    trailing_shape = shape[-len(expected_shape) :] if expected_shape else ()
    if trailing_shape != expected_shape and (
        exactly
        or any(
            n not in (1, m)
            for n, m in zip(trailing_shape[::-1], expected_shape[::-1], strict=False)
        )
    ):
        layout = ", ".join(f"{axis}={length}" for axis, length in axes.items())
        raise ValueError(f"{name} has shape {shape}, but must have the axes [..., {layout}]")
    return array


def validate_constant(
    name: str, value: Array, axes: Mapping[str, int], like: Array, *, positive: bool = False
) -> Array:
    """Return a non-negative constant as float64, in the array library of `like`, or None."""
    if value is None:
        return None
    if type(value) is float and 0 < value < math.inf:
        return as_array(name, value, "real", like) if is_tensor(like) else np.array(value)
    array = cast_array(as_array(name, value, "real"), "float64")
    hint = "; is this in dB or dBm? It must be linear" if name != "weights" else ""
    validate_shape(name, require_non_negative(name, array, positive=positive, hint=hint), axes)
    return as_array(name, array, "real", like) if is_tensor(like) else array


def validate_mask(name: str, value: Array, axes: Mapping[str, int], like: Array) -> Array:
    """Return `value`, which must hold only 0 and 1, as a boolean array, or None."""
    if value is None:
        return None
    array = value if is_tensor(value) else np.asarray(value)
    flags = as_array(name, value, "bool")
    if get_dtype_name(array) != "bool" and (invalid := array != flags).any():
        raise ValueError(f"{name} must hold only 0 and 1, but {format_entry(name, array, invalid)}")
    return as_array(name, validate_shape(name, flags, axes, exactly=True), "bool", like)


def raise_on_overflow(values: Array) -> None:
    """Raise ValueError if a solver's output is not finite, as after a float64 overflow."""
    if math.isnan(compute_finite_range(values)[0]):
        raise ValueError(
            "the solver overflowed: gains times power over noise must stay below about 1e60 "
            "(check the units), and arrays must not change after they were checked"
        )
