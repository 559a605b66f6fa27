"""Checks the inputs of attention."""

from cfperf_kernels.runtime.arrays import Array, get_dtype_name


def validate_inputs(q: Array, k: Array, v: Array, mask: Array, bias: Array, present: Array) -> None:
    """Raise an error if the shapes, dtypes or devices are incompatible."""
    batch, heads, users, _ = shape = q.shape
    if k.shape != shape or v.shape != shape:
        shapes = ", ".join(str(tuple(x.shape)) for x in (q, k, v))
        raise ValueError(f"q, k and v must have one shape, not {shapes}")
    if not (q.dtype == k.dtype == v.dtype and "float" in get_dtype_name(q)):
        types = ", ".join(get_dtype_name(x) for x in (q, k, v))
        raise TypeError(f"q, k and v must have one real floating-point type, not {types}")
    pairs = batch, heads, users, users
    for name, x in (("mask", mask), ("bias", bias)):
        if x is None:
            continue
        axes = zip(x.shape[::-1], pairs[::-1], strict=False)
        if x.ndim > 4 or any(actual != 1 and actual != expected for actual, expected in axes):
            raise ValueError(
                f"{name} must broadcast to [batch, head, user, user], here {pairs}; "
                f"it has shape {tuple(x.shape)}"
            )
        if "complex" in get_dtype_name(x):
            raise TypeError(f"{name} must be real, not complex")
    if present is not None and (
        present.shape != (batch, users) or get_dtype_name(present) != "bool"
    ):
        raise ValueError(
            f"present must be bool of shape [batch, user], here {(batch, users)}; "
            f"it is {get_dtype_name(present)} of shape {tuple(present.shape)}"
        )
    device = q.device
    if any(x is not None and x.device != device for x in (k, v, mask, bias, present)):
        raise ValueError("the inputs of attention must be on one device")
