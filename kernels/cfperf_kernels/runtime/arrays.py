"""NumPy arrays and torch tensors behind one interface. Nothing here imports torch."""

from typing import Any

import numpy as np

from cfperf_kernels.runtime.memory import require_memory

#: A NumPy array or a torch tensor. Arguments of this type also take numbers and nested lists.
type Array = Any

_PRESERVED_DTYPES = {
    "bool": ("bool",),
    "real": ("float64", "float32"),
    "complex": ("complex128", "complex64"),
    "number": ("float64", "float32", "complex128", "complex64"),
}
_NUMPY_NAMES = {np.dtype(name): name for name in ("bool", "int32", *_PRESERVED_DTYPES["number"])}
ITEM_SIZES = {name: dtype.itemsize for dtype, name in _NUMPY_NAMES.items()}


def is_tensor(value: object) -> bool:
    return type(value) is not np.ndarray and hasattr(value, "requires_grad")


def is_eager_cpu_array(value: Array) -> bool:
    """Return whether `value` is not a tensor, or an eager CPU tensor without gradient."""
    if not is_tensor(value):
        return True
    import cfperf_kernels.runtime.torch_modes as modes

    return modes.is_eager() and value.is_cpu and not value.requires_grad


def find_reference_array(*values: Array) -> Array:
    """The first tensor among the values, or else the first value."""
    for value in values:
        if value is not None and hasattr(value, "requires_grad"):
            return value
    return values[0]


def get_namespace(*values: Array) -> Any:
    """The array API of torch if any value is a tensor, and otherwise NumPy."""
    if is_tensor(find_reference_array(*values)):
        import array_api_compat.torch

        return array_api_compat.torch
    return np


def get_dtype_name(array: Array) -> str:
    """For example ``"float32"``. A byte-swapped array does not get its native type's name."""
    if is_tensor(array):
        return str(array.dtype).removeprefix("torch.")
    return _NUMPY_NAMES.get(array.dtype) or str(array.dtype)


def to_numpy(value: Array) -> np.ndarray:
    """Convert to a NumPy array.

    Args:
        value: an array, a list or a tensor. A tensor is detached and moved to the CPU.

    Returns:
        An array, which shares the memory of `value` where possible.

    Example:
        >>> to_numpy([1, 2]).shape
        (2,)
    """
    return value.numpy(force=True) if is_tensor(value) else np.asarray(value)


def cast_array(array: Array, name: str) -> Array:
    """The array in the named element type, without a copy if it has that type."""
    if is_tensor(array):
        return array.to(getattr(get_namespace(array), name))
    return array.astype(name, copy=False)


def promote_dtypes(a: Array, b: Array) -> tuple[Array, Array]:
    """Two real or complex arrays, in the type that holds both."""
    names = {get_dtype_name(a), get_dtype_name(b)}
    if len(names) == 1:
        return a, b
    common = "complex128" if names - {"float32", "float64"} else "float64"
    common = "complex64" if names == {"float32", "complex64"} else common
    return cast_array(a, common), cast_array(b, common)


def as_array(name: str, value: Array, category: str, like: Array = None) -> Array:
    """The value as a "bool", "real", "complex" or "number" array, on the device of a tensor `like`.

    Single and double precision are kept, without a copy. Other types become double.
    """
    if type(value) is np.ndarray and (like is None or type(like) is np.ndarray):
        if _NUMPY_NAMES.get(value.dtype) in _PRESERVED_DTYPES[category] and value.flags.aligned:
            return value
    elif type(value) is type(like) and is_tensor(value) and value.is_cpu and like.is_cpu:
        if get_dtype_name(value) in _PRESERVED_DTYPES[category]:
            return value
    elif is_tensor(like) and isinstance(value, int | float):
        xp = get_namespace(like)
        value = xp.scalar_tensor(value, dtype=xp.float64, device=like.device)
        if category in ("real", "number"):
            return value
    if not is_tensor(value):
        if hasattr(value, "filled") and np.any(value.mask):
            raise TypeError(f"{name} has masked entries; fill them first")
        value = np.asarray(value)
        if value.dtype.kind not in "biufc":
            raise TypeError(f"{name} must be numeric, not of type {value.dtype}")
        if not value.flags.aligned:
            value = value.copy()
    actual_dtype = get_dtype_name(value)
    if actual_dtype not in _PRESERVED_DTYPES[category]:
        complex_values = value.is_complex() if is_tensor(value) else value.dtype.kind == "c"
        if complex_values and category in ("bool", "real"):
            raise TypeError(f"{name} must be real, not complex")
        target_dtype = _PRESERVED_DTYPES["complex" if complex_values else category][0]
        target_dtype = (
            "complex64" if (category, actual_dtype) == ("complex", "float32") else target_dtype
        )
        if not is_tensor(value):
            require_memory(value.size * ITEM_SIZES[target_dtype], f"{name} as {target_dtype}")
        value = cast_array(value, target_dtype)
    if is_tensor(like) and not is_tensor(value):
        return get_namespace(like).asarray(value.copy(), device=like.device)
    return value.to(like.device) if is_tensor(like) else value
