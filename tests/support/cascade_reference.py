"""The cascade from its definition, and random problems for it."""

import numpy as np


def normal(rng, *shape):
    return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)


def problem(shape, layers=3, batch=(2,), own=(), seed=0):
    """Taps, phases with the batch axes `own`, and a field with the batch axes `batch`."""
    rng = np.random.default_rng(seed)
    taps = normal(rng, *shape) / np.sqrt(2 * np.prod(shape))
    return taps, rng.uniform(-10, 10, (*own, layers, *shape)), normal(rng, *batch, *shape)


def naive(taps, phases, field, amplitude=1.0):
    row, column = np.indices(taps.shape).reshape(2, -1)
    hop = taps[abs(row[:, None] - row), abs(column[:, None] - column)].reshape(taps.shape * 2)
    for layer in range(phases.shape[-3]):
        if layer:
            field = np.tensordot(field, hop, 2)
        field = field * amplitude * np.exp(-1j * phases[..., layer, :, :])
    return field


def distance(actual, exact):
    """The relative L2 error, of arrays or tensors."""
    actual, exact = (x.numpy(force=True) if hasattr(x, "numpy") else x for x in (actual, exact))
    assert actual.shape == exact.shape
    return np.linalg.norm(actual - exact) / np.linalg.norm(exact)
