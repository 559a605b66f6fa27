"""The cascade on a GPU: one launch takes every field through every layer, in either direction.

Taps that are even along both axes have the same spectrum under the Hartley transform as under
Fourier's. Its matrices are real and any period will do, so a hop is four real products on tensor
cores, and no N×N matrix exists. The spectrum is applied to the second product, and the phase shift
to the fourth, while they are in registers. Between products a program keeps its field in a scratch
area small enough to stay in the cache: held in registers, a 64×64 field spills.
"""

# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls

from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from cfperf_kernels.forms.cascade import spectrum
from cfperf_kernels.ops.cascade.base import CascadeBase, get_batch_counts

_MAX_PROGRAMS = 512  # bounds the scratch; each takes its share of the fields in turn


@triton.jit
def _get_block_offsets(height: tl.constexpr, width: tl.constexpr, stride: tl.constexpr):
    return tl.arange(0, height)[:, None] * stride + tl.arange(0, width)[None, :]


@triton.jit
def _multiply_table(
    table, source, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, PLANE: tl.constexpr
):
    """``table sourceᵀ``, for a real table [M, K] and a complex source [N, K] in two planes."""
    re, im = tl.full((M, N), 0, tl.float32), tl.full((M, N), 0, tl.float32)
    for k in tl.range(0, K, 16, num_stages=1):
        left, right = (
            tl.load(table + k + _get_block_offsets(M, 16, K)),
            source + k + _get_block_offsets(N, 16, K),
        )
        # Three TF32 products keep single precision; the default, one, keeps three digits.
        re = tl.dot(left, tl.trans(tl.load(right)), re, input_precision="tf32x3")
        im = tl.dot(left, tl.trans(tl.load(right + PLANE)), im, input_precision="tf32x3")
    return re, im


@triton.jit
def _transform_axis(
    table,
    source,
    target,
    response,
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
    PLANE: tl.constexpr,
):
    """Stores that product, times the `response` if there is one, for the whole program to read."""
    TILE: tl.constexpr = min(N, 32)
    for n in tl.range(0, N, TILE, num_stages=1):
        re, im = _multiply_table(table, source + n * K, M, TILE, K, PLANE)
        offsets = _get_block_offsets(M, TILE, N)
        if response is not None:
            a, b = tl.load(response + n + offsets), tl.load(response + PLANE + n + offsets)
            re, im = re * a - im * b, re * b + im * a
        tl.store(target + n + offsets, re)
        tl.store(target + PLANE + n + offsets, im)
    tl.debug_barrier()


@triton.jit
def _propagate_layer(re, im, tables, scratch):
    """Each product transforms the last axis and makes it the first."""
    R: tl.constexpr = re.shape[0]
    C: tl.constexpr = re.shape[1]
    PLANE: tl.constexpr = 4 * R * C
    across = tables + 2 * PLANE
    down, other = across + 4 * C * C, scratch + 2 * PLANE
    tl.store(scratch + _get_block_offsets(R, C, C), re)
    tl.store(scratch + PLANE + _get_block_offsets(R, C, C), im)
    tl.debug_barrier()
    _transform_axis(across, scratch, other, None, 2 * C, R, C, PLANE)
    _transform_axis(down, other, scratch, tables, 2 * R, 2 * C, R, PLANE)
    _transform_axis(across + 2 * C * C, scratch, other, None, C, 2 * R, 2 * C, PLANE)
    return _multiply_table(down + 2 * R * R, other, R, C, 2 * R, PLANE)


@triton.jit(do_not_specialize=["samples", "fields", "layers", "rows", "columns"])
def sweep(
    phases, source, result, saved, phase_gradients, tables, scratch,
    amplitude, samples, fields, layers, rows, columns,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, BACKWARD: tl.constexpr,
):  # fmt: skip
    """The hop is symmetric, so the conjugate of the gradient takes the layers in reverse."""
    sample, size = tl.program_id(0).to(tl.int64), rows * columns
    scratch += sample * (16 * ROWS * COLUMNS)
    row, column = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    offsets, inside = row * columns + column, (row < rows) & (column < columns)
    sign = -1.0 if BACKWARD else 1.0
    while sample < samples:
        re = tl.load(source + 2 * sample * size + 2 * offsets, inside, 0.0)
        im = tl.load(source + 2 * sample * size + 2 * offsets + 1, inside, 0.0) * sign
        step = 0
        while step < layers:
            layer = layers - 1 - step if BACKWARD else step
            start = (sample * layers + layer) * size
            if step > 0:
                re, im = _propagate_layer(re, im, tables, scratch)
            if BACKWARD and saved is not None:
                phase_gradient = re * tl.load(saved + 2 * start + size + offsets, inside, 0.0)
                phase_gradient += im * tl.load(saved + 2 * start + offsets, inside, 0.0)
                tl.store(phase_gradients + start + offsets, phase_gradient, inside)
            angle = tl.load(
                phases + (sample // fields * layers + layer) * size + offsets, inside, 0.0
            )
            cosine, sine = amplitude * tl.cos(angle), amplitude * tl.sin(angle)
            re, im = re * cosine + im * sine, im * cosine - re * sine
            if not BACKWARD and saved is not None:
                tl.store(saved + 2 * start + offsets, re, inside)
                tl.store(saved + 2 * start + size + offsets, im, inside)
            step += 1
        tl.store(result + 2 * sample * size + 2 * offsets, re, inside)
        tl.store(result + 2 * sample * size + 2 * offsets + 1, im * sign, inside)
        sample += tl.num_programs(0)


def get_launch_config(shape: tuple[int, ...]) -> tuple[int, int, dict[str, int]]:
    """The rows and columns of the block that holds a grid, and the compiler's options."""
    rows, columns = (max(16, 1 << (length - 1).bit_length()) for length in shape)
    warps = max(rows, columns) // 8
    # Without maxnreg, ptxas spills a little to get down to 128 registers. From Triton 3.10 on,
    # multiplications and additions are not fused by default.
    return rows, columns, {"num_warps": warps, "maxnreg": 255, "enable_fp_fusion": True}


def _build_tables(cascade: CascadeBase, rows: int, columns: int) -> np.ndarray:
    """The spectrum's two planes; the transform across and its transpose; the same downwards."""
    response = spectrum(cascade.taps, (2 * rows, 2 * columns))
    parts = [response.real, response.imag]
    for length, block in zip(cascade.shape[::-1], (columns, rows), strict=True):
        angle = np.pi / block * np.outer(np.arange(2 * block), np.arange(block))
        hartley = (np.cos(angle) + np.sin(angle)) / np.sqrt(2 * block)
        hartley[:, length:] = 0
        parts += [hartley, hartley.T]
    return np.concatenate([part.ravel() for part in parts], dtype=np.float32)


def _launch_kernel(
    cascade: CascadeBase,
    phases: Tensor,
    source: Tensor,
    saved: Any,
    phase_gradients: Any,
    backward: bool,
) -> Tensor:
    groups, fields, layers = get_batch_counts(phases, source)
    rows, columns, options = get_launch_config(cascade.shape)
    if (key := ("triton", source.device)) not in cascade.tables:
        cascade.tables[key] = torch.from_numpy(_build_tables(cascade, rows, columns)).to(
            source.device
        )
    result, programs = torch.empty_like(source), min(groups * fields, _MAX_PROGRAMS)
    if programs:
        with torch.cuda.device_of(source):
            sweep[(programs,)](
                *(
                    phases,
                    torch.view_as_real(source),
                    torch.view_as_real(result),
                    saved,
                    phase_gradients,
                ),
                *(cascade.tables[key], phases.new_empty(programs * 16 * rows * columns)),
                *(cascade.amplitude, groups * fields, fields, layers, *cascade.shape),
                *(rows, columns, backward),
                **options,
            )
    return result


def forward(
    cascade: CascadeBase, phases: Tensor, field: Tensor, save: bool
) -> tuple[Tensor, Tensor | None]:
    """Take contiguous float32 phases and a complex64 field, from `Cascade.align_inputs`."""
    saved = phases.new_empty(2 * phases.shape[-3] * field.numel()) if save else None
    return _launch_kernel(cascade, phases, field, saved, None, backward=False), saved


def backward(
    cascade: CascadeBase, phases: Tensor, saved: Tensor | None, gradient: Tensor
) -> tuple[Tensor | None, Tensor]:
    """The gradients in the phases, if `forward` saved anything, and in the field."""
    # Each field writes its own part: atomic additions would make the sum vary from run to run.
    shape = (*get_batch_counts(phases, gradient), *cascade.shape)
    phase_gradients = None if saved is None else phases.new_empty(shape)
    field_gradient = _launch_kernel(
        cascade, phases, gradient, saved, phase_gradients, backward=True
    )
    return None if phase_gradients is None else phase_gradients.sum(1).view(
        phases.shape
    ), field_gradient
