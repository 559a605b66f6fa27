"""The digital parts of a MINN."""

import itertools
import math

import torch
from torch import Tensor, nn

from cfperf.sim.channels import RECEIVER_AREA

WIDTH = 128
_CHANNELS = 32
# Kernel, stride and padding. Strides in place of pooling: the CNN is most of a training step.
_CONVOLUTIONS = ((5, 2, 2), (3, 2, 1), (3, 2, 1))
_POWER_WIDTH = 16


def create_perceptron(*widths: int) -> nn.Sequential:
    """Linear layers with ReLUs between them."""
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


class Encoder(nn.Module):
    """Three convolutions and then linear layers. Plain feature vectors skip the convolutions."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, input_shape: tuple[int, ...], *widths: int) -> None:
        super().__init__()
        depth, *sides = input_shape
        statistics = (depth, *[1] * len(sides))
        self.register_buffer("mean", torch.zeros(statistics))
        self.register_buffer("deviation", torch.ones(statistics))
        self.convolutions = nn.Sequential()
        for kernel, stride, padding in _CONVOLUTIONS if sides else ():
            convolution = nn.Conv2d(depth, _CHANNELS, kernel, stride, padding)
            nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
            self.convolutions.extend([convolution, nn.ReLU(inplace=True)])
            depth, sides = _CHANNELS, [(n + 2 * padding - kernel) // stride + 1 for n in sides]
        self.convolutions.to(memory_format=torch.channels_last)
        self.head = create_perceptron(depth * math.prod(sides), *widths)

    def fit_normalization(self, inputs: Tensor) -> None:
        """Scale each channel or feature from now on by its mean and deviation in `inputs`."""
        deviation, mean = torch.std_mean(inputs.transpose(0, 1).flatten(1), 1, correction=0)
        self.mean.copy_(mean.view_as(self.mean))
        self.deviation.copy_(deviation.where(deviation > 0, 1).view_as(self.mean))

    def forward(self, inputs: Tensor) -> Tensor:
        features = self.convolutions((inputs - self.mean) / self.deviation)
        return self.head(features.movedim(1, -1).flatten(1))


class PowerControl(nn.Module):
    """Maps positions ``[..., 3]`` to watts, from x and y alone.

    With `mean_power` the map is scaled to have that mean over the receivers' area.
    """

    centre: Tensor
    half_extent: Tensor
    grid: Tensor

    def __init__(self, initial_power: float, mean_power: float | None) -> None:
        super().__init__()
        self.initial_power, self.mean_power = initial_power, mean_power
        self.network = create_perceptron(2, _POWER_WIDTH, _POWER_WIDTH, 1)
        for parameter in self.network[-1].parameters():
            nn.init.zeros_(parameter)
        low, high = torch.tensor(RECEIVER_AREA)[:, :2]
        self.register_buffer("centre", (low + high) / 2, persistent=False)
        self.register_buffer("half_extent", (high - low) / 2, persistent=False)
        midpoints = [(2 * torch.arange(count) + 1) / count - 1 for count in (48, 20)]
        self.register_buffer("grid", torch.cartesian_prod(*midpoints), persistent=False)

    def forward(self, positions: Tensor) -> Tensor:
        exponent = self.network((positions[..., :2] - self.centre) / self.half_extent)[..., 0]
        if self.mean_power is None:
            return self.initial_power * exponent.exp()
        log_mean = self.network(self.grid).logsumexp((0, 1)) - math.log(len(self.grid))
        return self.mean_power * (exponent - log_mean).exp()


def compute_gram_features(received: Tensor) -> Tensor:
    """Return features of ``[..., antenna, slot]`` that are invariant to the channel's phase."""
    gram = received.mH @ received
    energy = gram.diagonal(dim1=-2, dim2=-1).real.sum(-1, keepdim=True)
    level = (energy / math.prod(received.shape[-2:])).log() / 2
    return torch.cat([4 * torch.view_as_real(gram).flatten(-3) / energy, level], -1)


def compute_raw_features(received: Tensor) -> Tensor:
    return torch.view_as_real(received).flatten(-3)
