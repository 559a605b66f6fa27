"""Random numbers for training data, which depend only on the seed and the index of a drop."""

import math
from dataclasses import dataclass

import numpy as np

from cfperf_kernels.ops.draw import draw_labels

_LEVEL_COUNT = 4096
# Training and held-out seeds stay below this bit, so streams of different seeds never coincide.
_STREAM_SHIFT = 44


@dataclass(frozen=True)
class DropSampler:
    """Each method returns ``[drop, *shape]``. Different values of `stream` are independent."""

    drops: range
    seed: int

    def draw_uniform(self, stream: int, *shape: int) -> np.ndarray:
        """Uniform on [0, 1), in steps of 1 / `_LEVEL_COUNT`."""
        seed = self.seed + (stream << _STREAM_SHIFT)
        labels = draw_labels(self.drops, seed, math.prod(shape), _LEVEL_COUNT)
        return labels.reshape(len(self.drops), *shape) / _LEVEL_COUNT

    def draw_complex_normal(self, stream: int, *shape: int) -> np.ndarray:
        """Circularly symmetric with unit variance, by the Box-Muller transform."""
        quantile, phase = np.moveaxis(self.draw_uniform(stream, 2, *shape), 1, 0)
        return np.sqrt(-np.log(quantile + 0.5 / _LEVEL_COUNT)) * np.exp(2j * np.pi * phase)
