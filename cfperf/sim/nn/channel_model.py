"""The channel of a MINN: from the transmit antennas, through the stack, to the receiver's."""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor

from cfperf.sim.channels import ScatteredLink, Scatterers, line_offsets, stack_offsets
from cfperf.sim.nn.layer import StackLayer
from cfperf.sim.nn.settings import MINNSettings
from cfperf.sim.propagation import line_array
from cfperf.sim.stack import Stack

TRANSMITTER = (0.0, 0.0, 4.0)


class ChannelModel(torch.nn.Module):
    """Maps positions ``[..., 3]`` to channels ``[..., receive antenna, transmit antenna]``."""

    def __init__(self, settings: MINNSettings) -> None:
        super().__init__()
        self.scatterers = Scatterers.draw(settings.scatterers, settings.layout)
        link = partial(
            ScatteredLink,
            self.scatterers,
            wavelength=settings.wavelength,
            receive_antennas=settings.receive_antennas,
            carrier_phase=settings.carrier_phase,
        )
        self.direct: ScatteredLink | None = None
        self.layer: StackLayer | None = None
        if settings.direct_path or settings.stack == "none":
            antennas = line_offsets(settings.transmit_antennas, settings.wavelength / 2)
            self.direct = link(TRANSMITTER, antennas)
        if settings.stack != "none":
            stack = Stack(
                settings.shape,
                settings.layers,
                wavelength=settings.wavelength,
                gap=settings.gap,
                efficiency=settings.efficiency,
                levels=settings.levels,
            )
            self.layer = StackLayer(stack).requires_grad_(settings.stack == "trained")
            self.feed = _compute_feed_fields(stack, settings)
            depth = settings.feed_distance + (stack.layers - 1) * stack.gap
            self.from_stack = link(np.add(TRANSMITTER, (depth, 0, 0)), stack_offsets(stack))

    def forward(self, positions: Tensor) -> Tensor:
        def to_tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array.astype(np.complex64, order="C")).to(positions.device)

        paths = []
        if self.direct:
            paths.append(
                to_tensor(self.direct.arrivals(positions)) @ to_tensor(self.direct.departures)
            )
        if self.layer:
            # The cascade runs once for the whole batch, on one field for each transmit antenna.
            fields = self.layer(to_tensor(self.feed)).flatten(1)
            beams = to_tensor(self.from_stack.departures) @ fields.T
            paths.append(to_tensor(self.from_stack.arrivals(positions)) @ beams)
        return sum(paths[1:], paths[0])


def _compute_feed_fields(stack: Stack, settings: MINNSettings) -> np.ndarray:
    """``[antenna, row, column]``: the field that each transmit antenna lays on the first layer."""
    count, distance = settings.transmit_antennas, settings.feed_distance
    if settings.feed == "near":
        return stack.link(line_array(count, spacing=stack.wavelength / 2, distance=distance))
    # The paper's line-of-sight link. At broadside both steering vectors are all ones.
    return np.full((count, *stack.shape), stack.wavelength / (4 * math.pi * distance))
