"""Tiles of attention, for the kernels in `triton_kernels`.

A tensor is ``(pointer, *strides, alignment)``, and `head_index` is (batch index, head). Loops are
not pipelined, and invariants stay inside them: hoisted addresses alone would fill the registers.
"""

# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

import triton
import triton.language as tl


@triton.jit
def exp(x):
    return tl.exp2(x * 1.4426950408889634)  # two instructions; tl.exp takes five


@triton.jit
def span(first, end, LENGTH: tl.constexpr):
    """A tile along one axis: its start, its offsets, which to read, and how many to write."""
    offsets = tl.arange(0, LENGTH)
    return first, offsets, offsets < end - first, end - first


@triton.jit
def user_span(present, head_index, first, users, LENGTH: tl.constexpr):
    """A span in which padding is written but not read."""
    first, offsets, is_valid, count = span(first, users, LENGTH)
    if present is not None:
        pointers = (
            present[0] + head_index[0] * present[1] + (first + offsets).to(tl.int64) * present[2]
        )
        # As the bits of one word; otherwise each thread loads a flag for each of its elements.
        word: tl.constexpr = tl.int64 if LENGTH > 32 else tl.int32
        flags = tl.sum((tl.load(pointers, is_valid, 0) != 0).to(word) << offsets, 0)
        is_valid = (flags >> offsets) & 1 != 0
    return first, offsets, is_valid, count


@triton.jit
def _compute_pointers(x, head_index, rows, columns, down, across):
    corner = head_index[0] * x[1] + head_index[1] * x[2]
    corner += tl.cast(rows[0], tl.int64) * x[3] + tl.cast(columns[0], tl.int64) * x[4]
    pointers = tl.multiple_of(x[0] + corner, x[5]) + down.to(tl.int64) * x[3]
    return pointers + across.to(tl.int64) * x[4], (down < rows[3]) & (across < columns[3])


@triton.jit
def load(x, head_index, rows, columns):
    pointers, _ = _compute_pointers(
        x, head_index, rows, columns, rows[1][:, None], columns[1][None, :]
    )
    return tl.load(pointers, rows[2][:, None] & columns[2][None, :], 0)


@triton.jit
def store(x, head_index, rows, columns, values):
    pointers, inside = _compute_pointers(
        x, head_index, rows, columns, rows[1][:, None], columns[1][None, :]
    )
    tl.store(pointers, values, inside)


@triton.jit
def products(a, b, head_index, rows, columns, SIZE: tl.constexpr, PRECISION: tl.constexpr):
    """``a[rows] b[columns]ᵀ``, 16 features at a time, so that any size fits the registers."""
    total = tl.full((rows[1].shape[0], columns[1].shape[0]), 0, tl.float32)
    for first in tl.range(0, SIZE, 16, num_stages=1, disable_licm=True):
        part = span(first, SIZE, 16)
        left, right = load(a, head_index, rows, part), load(b, head_index, columns, part)
        total = tl.dot(left, tl.trans(right), total, input_precision=PRECISION)
    return total


@triton.jit
def store_weighted_sum(
    target, weights, x, head_index, users, SIZE: tl.constexpr, PRECISION: tl.constexpr
):
    """Stores ``weights x``, likewise."""
    weights = weights.to(x[0].dtype.element_ty)
    for first in tl.range(0, SIZE, 16, num_stages=1, disable_licm=True):
        part = span(first, SIZE, 16)
        mixed = tl.dot(weights, load(x, head_index, users, part), input_precision=PRECISION)
        store(target, head_index, users, part, mixed)


@triton.jit
def _compute_strip_pointers(x, head_index, rows, columns):
    """Pointers as ``[strip, row, 8]``. A thread then holds 4 addresses of a 64×64 tile, not 32."""
    strips = tl.arange(0, columns[1].shape[0] // 8)[:, None, None]
    across = strips * 8 + tl.arange(0, 8)[None, None, :]
    return _compute_pointers(x, head_index, rows, columns, rows[1][None, :, None], across)


@triton.jit
def _load_pairs(x, head_index, rows, columns, FLIPPED: tl.constexpr):
    """Padding included: it is cheaper to discard it afterwards."""
    if FLIPPED:
        pointers, inside = _compute_strip_pointers(x, head_index, columns, rows)
        tile = tl.permute(tl.load(pointers, inside, 0), (0, 2, 1))
    else:
        pointers, inside = _compute_strip_pointers(x, head_index, rows, columns)
        tile = tl.permute(tl.load(pointers, inside, 0), (1, 0, 2))
    return tl.reshape(tile, (rows[1].shape[0], columns[1].shape[0])).to(tl.float32)


@triton.jit
def store_pairs(x, head_index, rows, columns, values):
    pointers, inside = _compute_strip_pointers(x, head_index, rows, columns)
    values = tl.reshape(values, (values.shape[0], values.shape[1] // 8, 8))
    tl.store(pointers, tl.permute(values, (1, 0, 2)), inside)


@triton.jit
def compute_scores(raw, mask, bias, head_index, rows, columns, scale, FLIPPED: tl.constexpr):
    """The scores, and their derivative in the `raw` products. If FLIPPED, the rows are keys."""
    is_valid, factor = rows[2][:, None] & columns[2][None, :], scale
    if mask is not None:
        factor = scale * _load_pairs(mask, head_index, rows, columns, FLIPPED)
    scores = raw * factor
    if bias is not None:
        scores += _load_pairs(bias, head_index, rows, columns, FLIPPED)
    return tl.where(is_valid, scores, -float("inf")), factor


@triton.jit
def compute_raw_gradient(score_gradient, factor):
    """The gradient in the raw products. In padding, the factor may be NaN."""
    return tl.where(score_gradient == 0, 0, score_gradient * factor)


@triton.jit
def get_norm_pointers(norms, head_index, queries, heads, users):
    """Where each query has its highest score and then its inverse sum.

    As one logarithm, a bias of -1e9 would swallow the sum.
    """
    return (
        norms + 2 * ((head_index[0] * heads + head_index[1]) * users + queries[0]) + 2 * queries[1]
    )


@triton.jit
def compute_mean_gradient(out, out_gradient, head_index, queries, SIZE: tl.constexpr):
    """For each query, the weighted mean of the gradient in its weights."""
    terms = tl.full((queries[1].shape[0], 16), 0, tl.float32)
    for first in tl.range(0, SIZE, 16, num_stages=1, disable_licm=True):
        part = span(first, SIZE, 16)
        gradient = load(out_gradient, head_index, queries, part).to(tl.float32)
        terms += gradient * load(out, head_index, queries, part).to(tl.float32)
    return tl.sum(terms, 1)
