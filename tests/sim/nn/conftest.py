import gzip
import struct

import numpy as np
import pytest
import torch

from cfperf.sim.nn import Dataset, mnist


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


@pytest.fixture(scope="session")
def arrays():
    """Noisy 8×8 images of three patterns, in the order of `Dataset`'s fields."""
    rng = np.random.default_rng(0)
    patterns, labels = rng.integers(0, 200, (3, 8, 8)), np.arange(400, dtype=np.uint8) % 3
    images = (patterns[labels] + rng.integers(0, 56, (400, 8, 8))).astype(np.uint8)
    return {
        "train_inputs": images[:300],
        "train_labels": labels[:300],
        "test_inputs": images[300:],
        "test_labels": labels[300:],
    }


@pytest.fixture(scope="session")
def small(arrays):
    """The settings of a run that takes a moment."""
    return {"arrays": Dataset(**arrays), "steps": 120, "batch_size": 32, "shift": 0}


@pytest.fixture
def idx_directory(arrays, tmp_path):
    (directory := tmp_path / "idx").mkdir()
    for name, array in zip(mnist.FILES, arrays.values(), strict=True):
        header = struct.pack(f">I{array.ndim}I", 0x800 + array.ndim, *array.shape)
        (directory / f"{name}.gz").write_bytes(gzip.compress(header + array.tobytes()))
    return directory
