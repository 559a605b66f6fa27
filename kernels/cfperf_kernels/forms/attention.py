"""Attention among users, with a multiplicative mask, an additive bias and padding."""

import math

from cfperf_kernels.runtime.arrays import Array, get_namespace


def attention(
    q: Array, k: Array, v: Array, mask: Array, bias: Array, present: Array, scale: float
) -> Array:
    """Compute ``softmax(scale q kᵀ * mask + bias) v``.

    Args:
        q: The queries, ``[batch, head, user, feature]``.
        k: The keys, with the axes of `q`.
        v: The values, with the axes of `q`.
        mask: A factor on the scores that broadcasts to ``[batch, head, user, user]``, or None.
        bias: A term added to the scores that broadcasts likewise, or None.
        present: ``[batch, user]``, false on padding, or None.
        scale: The factor on the dot products.

    Returns:
        The attended values, with the axes of `v`. Fully masked rows are zero.
    """
    xp = get_namespace(q)
    if present is not None:
        valid_users = present[:, None, :, None]
        valid_pairs = valid_users & valid_users.mT
        q, k, v = (xp.where(valid_users, x, 0) for x in (q, k, v))
        mask = None if mask is None else xp.where(valid_pairs, mask, 0)
    scores = (q * scale) @ k.mT
    if mask is not None:
        scores = scores * mask
    if bias is not None:
        scores = scores + bias
    if present is not None:
        scores = xp.where(valid_pairs, scores, -math.inf)
    max_score = xp.max(scores, axis=-1, keepdims=True)
    weights = xp.exp(scores - xp.where(max_score == -math.inf, 0, max_score))
    total = xp.sum(weights, axis=-1, keepdims=True)
    return weights @ v / xp.where(total == 0, 1, total)
