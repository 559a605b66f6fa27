"""Attention on a GPU: one launch in either direction, and no matrix of scores in memory.

Up to 64 users, one program holds all of a head's scores in registers, and streams the features
past them. Beyond that, a program owns TILE users and WIDTH features, and meets the other users
STEP at a time. No two programs write one element, so results repeat exactly.
"""

# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

import triton
import triton.language as tl

from cfperf_kernels.ops.attention.triton_tiles import (
    compute_mean_gradient,
    compute_raw_gradient,
    compute_scores,
    exp,
    get_norm_pointers,
    load,
    products,
    span,
    store,
    store_pairs,
    store_weighted_sum,
    user_span,
)

_LOWEST = tl.constexpr(-3.4028234663852886e38)  # unlike -inf, it can be subtracted from -inf
_kernel = triton.jit(do_not_specialize=["heads", "users"])


@triton.jit
def _get_program_tile(
    program, present, heads, users, SIZE, TILE: tl.constexpr, WIDTH: tl.constexpr
):
    """A program's batch index and head, its users and its features."""
    slices: tl.constexpr = (SIZE + WIDTH - 1) // WIDTH
    tile, tiles = program // slices, (users + TILE - 1) // TILE
    head_index = (tile // tiles // heads).to(tl.int64), (tile // tiles % heads).to(tl.int64)
    local_users = user_span(present, head_index, tile % tiles * TILE, users, TILE)
    return head_index, local_users, span(program % slices * WIDTH, SIZE, WIDTH)


@triton.jit
def _compute_single_tile_softmax(
    q, k, mask, bias, present, heads, users, scale, SIZE, TILE: tl.constexpr, PRECISION
):
    """The softmax of a program's head."""
    head_index = (tl.program_id(0) // heads).to(tl.int64), (tl.program_id(0) % heads).to(tl.int64)
    local_users = user_span(present, head_index, 0, users, TILE)
    raw = products(q, k, head_index, local_users, local_users, SIZE, PRECISION)
    scores, factor = compute_scores(
        raw, mask, bias, head_index, local_users, local_users, scale, False
    )
    weights = exp(scores - tl.maximum(tl.max(scores, 1), _LOWEST)[:, None])
    total = tl.sum(weights, 1)
    return head_index, local_users, weights * (1 / tl.where(total == 0, 1, total))[:, None], factor


@_kernel
def single_tile_forward(
    q, k, v, mask, bias, present, out, heads, users, scale,
    SIZE: tl.constexpr, PRECISION: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    head_index, local_users, weights, _ = _compute_single_tile_softmax(
        q, k, mask, bias, present, heads, users, scale, SIZE, TILE, PRECISION
    )
    store_weighted_sum(out, weights, v, head_index, local_users, SIZE, PRECISION)


@_kernel
def single_tile_backward(
    q, k, v, mask, bias, present, out_gradient, q_gradient, k_gradient, v_gradient, bias_gradient,
    heads, users, scale,
    SIZE: tl.constexpr, PRECISION: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    head_index, local_users, weights, factor = _compute_single_tile_softmax(
        q, k, mask, bias, present, heads, users, scale, SIZE, TILE, PRECISION
    )
    store_weighted_sum(
        v_gradient, tl.trans(weights), out_gradient, head_index, local_users, SIZE, PRECISION
    )
    weight_gradient = products(
        out_gradient, v, head_index, local_users, local_users, SIZE, PRECISION
    )
    score_gradient = weights * (weight_gradient - tl.sum(weights * weight_gradient, 1)[:, None])
    if bias_gradient is not None:
        store_pairs(bias_gradient, head_index, local_users, local_users, score_gradient)
    raw_gradient = compute_raw_gradient(score_gradient, factor)
    store_weighted_sum(q_gradient, raw_gradient, k, head_index, local_users, SIZE, PRECISION)
    store_weighted_sum(
        k_gradient, tl.trans(raw_gradient), q, head_index, local_users, SIZE, PRECISION
    )


@_kernel
def tiled_forward(
    q, k, v, mask, bias, present, out, norms, heads, users, scale, SIZE: tl.constexpr,
    PRECISION: tl.constexpr, TILE: tl.constexpr, STEP: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    """Takes queries past all keys, with a running softmax."""
    head_index, local_users, features = _get_program_tile(
        tl.program_id(0), present, heads, users, SIZE, TILE, WIDTH
    )
    # Columns, since with vectors here Triton 3.7 takes the softmax twice, in two layouts.
    row_max, total = tl.full((TILE, 1), _LOWEST, tl.float32), tl.full((TILE, 1), 0, tl.float32)
    mixed = tl.full((TILE, WIDTH), 0, tl.float32)
    for start in tl.range(0, users, STEP, num_stages=1, disable_licm=True):
        others = user_span(present, head_index, start, users, STEP)
        raw = products(q, k, head_index, local_users, others, SIZE, PRECISION)
        scores, _ = compute_scores(raw, mask, bias, head_index, local_users, others, scale, False)
        new_max = tl.maximum(row_max, tl.max(scores, 1)[:, None])
        weights, decay = exp(scores - new_max), exp(row_max - new_max)
        row_max, total = new_max, total * decay + tl.sum(weights, 1)[:, None]
        values = load(v, head_index, others, features)
        mixed = tl.dot(weights.to(values.dtype), values, mixed * decay, input_precision=PRECISION)
    inverse = 1 / tl.where(total == 0, 1, total)
    store(out, head_index, local_users, features, mixed * inverse)
    if features[0] == 0:
        pointers = get_norm_pointers(norms, head_index, local_users, heads, users)[:, None]
        tl.store(pointers, row_max, local_users[1][:, None] < local_users[3])
        tl.store(pointers + 1, inverse, local_users[1][:, None] < local_users[3])


@triton.jit
def _load_query_terms(
    norms, out, out_gradient, head_index, queries, heads, users, SIZE: tl.constexpr
):
    mean = compute_mean_gradient(out, out_gradient, head_index, queries, SIZE)
    pointers = get_norm_pointers(norms, head_index, queries, heads, users)
    return tl.load(pointers, queries[2], 0), tl.load(pointers + 1, queries[2], 0), mean


@_kernel
def tiled_backward(
    q, k, v, mask, bias, present, out_gradient, q_gradient, k_gradient, v_gradient, bias_gradient,
    out, norms,
    heads, users, scale, SIZE: tl.constexpr,
    PRECISION: tl.constexpr, TILE: tl.constexpr, STEP: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    """Even programs take queries past all keys; odd ones take keys past all queries."""
    head_index, local_users, features = _get_program_tile(
        tl.program_id(0) // 2, present, heads, users, SIZE, TILE, WIDTH
    )
    dtype: tl.constexpr = q[0].dtype.element_ty
    total = tl.full((TILE, WIDTH), 0, tl.float32)
    if tl.program_id(0) % 2 == 0:
        row_max, inverse, mean = _load_query_terms(
            norms, out, out_gradient, head_index, local_users, heads, users, SIZE
        )
        for start in tl.range(0, users, STEP, num_stages=1, disable_licm=True):
            others = user_span(present, head_index, start, users, STEP)
            raw = products(q, k, head_index, local_users, others, SIZE, PRECISION)
            scores, factor = compute_scores(
                raw, mask, bias, head_index, local_users, others, scale, False
            )
            weights = exp(scores - row_max[:, None]) * inverse[:, None]
            weight_gradient = products(
                out_gradient, v, head_index, local_users, others, SIZE, PRECISION
            )
            score_gradient = weights * (weight_gradient - mean[:, None])
            if bias_gradient is not None and features[0] == 0:
                store_pairs(bias_gradient, head_index, local_users, others, score_gradient)
            raw_gradient, keys = (
                compute_raw_gradient(score_gradient, factor),
                load(k, head_index, others, features),
            )
            total = tl.dot(raw_gradient.to(dtype), keys, total, input_precision=PRECISION)
        store(q_gradient, head_index, local_users, features, total)
    else:
        value_gradient = total
        for start in tl.range(0, users, STEP, num_stages=1, disable_licm=True):
            others = user_span(present, head_index, start, users, STEP)
            row_max, inverse, mean = _load_query_terms(
                norms, out, out_gradient, head_index, others, heads, users, SIZE
            )
            raw = products(k, q, head_index, local_users, others, SIZE, PRECISION)
            scores, factor = compute_scores(
                raw, mask, bias, head_index, local_users, others, scale, True
            )
            weights = exp(scores - row_max[None, :]) * inverse[None, :]
            gradient = load(out_gradient, head_index, others, features)
            value_gradient = tl.dot(
                weights.to(dtype), gradient, value_gradient, input_precision=PRECISION
            )
            weight_gradient = products(
                v, out_gradient, head_index, local_users, others, SIZE, PRECISION
            )
            raw_gradient = compute_raw_gradient(weights * (weight_gradient - mean[None, :]), factor)
            queries = load(q, head_index, others, features)
            total = tl.dot(raw_gradient.to(dtype), queries, total, input_precision=PRECISION)
        store(k_gradient, head_index, local_users, features, total)
        store(v_gradient, head_index, local_users, features, value_gradient)
