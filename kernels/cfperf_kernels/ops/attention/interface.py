"""Attention among users, as the power-control transformers use it."""

from cfperf_kernels.forms import attention as form
from cfperf_kernels.ops.attention.validation import validate_inputs
from cfperf_kernels.runtime.arrays import (
    Array,
    as_array,
    find_reference_array,
    get_dtype_name,
    is_tensor,
)


def attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    mask: Array = None,
    bias: Array = None,
    present: Array = None,
    scale: float | None = None,
) -> Array:
    """``softmax(scale * q @ k.mT * mask + bias) @ v``. Differentiable on tensors.

    Args:
        q: ``[batch, head, user, size]``, with any strides.
        k: likewise.
        v: likewise.
        mask: multiplies the scores, so a 0 gives a score of 0 and does not hide the pair. It
            broadcasts to ``[batch, head, user, user]``.
        bias: is added to the scores, and broadcasts likewise. ``-inf`` hides a pair.
        present: ``[batch, user]``, False for padding. Whatever any argument holds for those users
            is ignored.
        scale: ``size ** -0.5`` by default.

    Returns:
        ``[batch, head, user, size]``, with zeros for padding and for fully masked rows.

    Example:
        >>> import numpy as np
        >>> x = np.array([1.0, 3.0, np.nan]).reshape(1, 1, 3, 1)
        >>> attention(x, x, x, mask=0, present=[[True, True, False]]).ravel().tolist()
        [2.0, 2.0, 0.0]
    """
    like = find_reference_array(q, k, v, mask, bias, present)
    if getattr(bias, "dtype", None) is not None and get_dtype_name(bias) == "bool":
        raise TypeError("bias is added to the scores: give 0 and -inf, not True and False")
    q, k, v, mask, bias = (
        x if x is None or is_tensor(x) else as_array(name, x, "real", like)
        for name, x in (("q", q), ("k", k), ("v", v), ("mask", mask), ("bias", bias))
    )
    if present is not None and not is_tensor(present):
        present = as_array("present", present, "bool", like)
    if q.ndim != 4 or 0 in q.shape[2:]:
        raise ValueError(f"q must be [batch, head, user, size], not of shape {tuple(q.shape)}")
    scale = q.shape[3] ** -0.5 if scale is None else float(scale)
    if is_tensor(like):
        from cfperf_kernels.ops.attention import autograd as torch_attention

        return torch_attention.run_attention(q, k, v, mask, bias, present, scale)
    validate_inputs(q, k, v, mask, bias, present)
    mask, bias = (x if x is None else x.astype(q.dtype, copy=False) for x in (mask, bias))
    return form.attention(q, k, v, mask, bias, present, scale)
