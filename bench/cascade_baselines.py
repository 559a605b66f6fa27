"""The cascade in torch's own operations, each form as fast as we could make it.

`build_baseline(form, taps, device)` gives a function of phases [layer, row, column] and a field
[field, row, column]. Every table is made beforehand.
"""

import numpy as np
import scipy.fft
import torch

from cfperf_kernels.forms.cascade import matrix, spectrum

HADAMARD = np.kron([[1, 1], [1, -1]], [[1, 1], [1, -1]])


def split_quadrants(taps):
    """The elements [quadrant, index], each element's index among them, and the four blocks."""
    grid = np.arange(taps.size).reshape(taps.shape)
    half = tuple(slice((n + 1) // 2) for n in taps.shape)
    elements = np.stack([grid[::i, ::j][half].ravel() for i in (1, -1) for j in (1, -1)])
    copies = (elements == elements[0]).sum(0)  # the middle of an odd grid
    images = matrix(taps)[elements[:, :, None], elements[0]]
    blocks = np.tensordot(HADAMARD, images, 1) / (4 * copies[:, None])
    return elements, np.unique(elements, return_index=True)[1], blocks


def propagate_complex(propagate_layer, phases, field):
    first, *others = torch.exp(-1j * phases).unbind()
    field = field * first
    for shift in others:
        field = propagate_layer(field) * shift
    return field


def propagate_real(propagate_layer, phases, field):
    """On real and imaginary parts side by side, since the compiler fuses only real arithmetic."""
    components = torch.view_as_real(field).unbind(-1)
    for layer, (cos, sin) in enumerate(
        zip(phases.cos().unbind(), phases.sin().unbind(), strict=True)
    ):
        re, im = propagate_layer(torch.cat(components, -1)).chunk(2, -1) if layer else components
        components = re * cos + im * sin, im * cos - re * sin
    return torch.view_as_complex(torch.stack(components, -1))


def as_real(blocks):
    return np.block([[blocks.real, blocks.imag], [-blocks.imag, blocks.real]])


def build_dense(taps, to_tensor, real):
    propagation_matrix = to_tensor(as_real(matrix(taps)) if real else matrix(taps))
    propagate_stack = propagate_real if real else propagate_complex
    return lambda phases, field: propagate_stack(
        lambda x: x @ propagation_matrix, phases.flatten(1), field.flatten(1)
    ).view(field.shape)


def build_mirror(taps, to_tensor, real):
    """The field stays in quadrants, [quadrant, field, index], from the first layer to the last."""
    elements, indices, blocks = split_quadrants(taps)
    elements, indices = to_tensor(elements.ravel()), to_tensor(indices)
    hadamard = to_tensor(HADAMARD.astype(float if real else complex))
    blocks = to_tensor(as_real(blocks) if real else blocks)

    def apply_hadamard(x):
        if not real:
            return (hadamard @ x.reshape(4, -1)).view(x.shape)
        a, b, c, d = x.unbind()
        return torch.stack([a + b + c + d, a - b + c - d, a + b - c - d, a - b - c + d])

    def run(phases, field):
        angles = phases.flatten(1).index_select(1, elements).view(len(phases), 4, 1, -1)
        components = field.flatten(1).index_select(1, elements).view(len(field), 4, -1)
        propagate_stack = propagate_real if real else propagate_complex
        out = propagate_stack(
            lambda x: apply_hadamard(apply_hadamard(x).bmm(blocks)),
            angles,
            components.transpose(0, 1).contiguous(),
        )
        return out.transpose(0, 1).flatten(1).index_select(1, indices).view(field.shape)

    return run


def build_fft(taps, to_tensor, pruned):
    rows, columns = taps.shape
    size = tuple(scipy.fft.next_fast_len(max(2 * n - 2, 1), real=True) for n in taps.shape)
    response = to_tensor(spectrum(taps, size) / np.prod(size))

    def propagate_layer(x):
        if rows == 1:
            x = torch.fft.ifft(torch.fft.fft(x, size[1]) * response, norm="forward")
            return x[..., :columns]
        if not pruned:
            x = torch.fft.ifft2(torch.fft.fft2(x, size) * response, norm="forward")
            return x[:, :rows, :columns]
        x = torch.fft.fft(torch.fft.fft(x, size[0], 1), size[1]) * response
        x = torch.fft.ifft(x, norm="forward")[..., :columns]
        return torch.fft.ifft(x, dim=1, norm="forward")[:, :rows]

    return lambda phases, field: propagate_complex(propagate_layer, phases, field)


def build_baseline(form, taps, device="cpu"):
    """`form` is dense, mirror, fft or pruned-fft, with or without the prefix "compiled-"."""

    def to_tensor(values):
        dtype = {"c": torch.complex64, "f": torch.float32, "i": torch.int64}[values.dtype.kind]
        return torch.tensor(np.ascontiguousarray(values), dtype=dtype, device=device)

    name = form.removeprefix("compiled-")
    compiled = name != form
    if name.endswith("fft"):
        run = build_fft(taps, to_tensor, pruned=name != "fft")
    else:
        run = {"dense": build_dense, "mirror": build_mirror}[name](taps, to_tensor, compiled)
    if not compiled:
        return run
    torch.compiler.reset()
    return torch.compile(run, dynamic=False, fullgraph=True)
