"""A stack with trainable phases, for use in any network."""

import math

import numpy as np
import torch

from cfperf.problem.validation import require_finite
from cfperf.sim.stack import Stack
from cfperf_kernels.runtime.arrays import Array, is_tensor


class StackLayer(torch.nn.Module):
    """Maps a field ``[..., row, column]`` to the complex field that leaves the stack.

    Its only state is the parameter `phases`, ``[layer, row, column]``, in radians and
    unconstrained. Freeze it with ``requires_grad_(False)``.

    Args:
        stack: the geometry.
        phases: starting values; by default uniform in [0, 2π), from torch's generator.

    Example:
        >>> layer = StackLayer(Stack((8, 8), 3, wavelength=0.01, gap=0.02))
        >>> layer(torch.ones(5, 8, 8)).abs().sum().backward()
        >>> tuple(layer.phases.grad.shape)
        (3, 8, 8)
    """

    def __init__(self, stack: Stack, phases: Array = None) -> None:
        super().__init__()
        self.stack = stack
        if phases is None:
            phases = math.tau * torch.rand(stack.phase_shape)
        start = require_finite("phases", stack.checked(phases))
        start = start.detach().clone() if is_tensor(start) else torch.from_numpy(start.copy())
        self.phases = torch.nn.Parameter(start)

    def forward(self, field: torch.Tensor) -> torch.Tensor:
        return self.stack.propagate(self.phases, field)

    def wrapped_phases(self) -> np.ndarray:
        """The phases to build: in [0, 2π), and rounded to the stack's levels."""
        return self.stack.wrap(self.phases)

    def extra_repr(self) -> str:
        return repr(self.stack)
