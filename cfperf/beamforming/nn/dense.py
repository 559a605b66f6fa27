"""The fully connected baseline of the SUNet paper."""

import itertools
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from cfperf import learn
from cfperf.beamforming.channel import Channel
from cfperf.beamforming.nn.base import Beamformer
from cfperf.beamforming.nn.direct import normalize_moduli, project_each_ap, require_sizes
from cfperf.io.limits import require_memory

SIZES = ("aps", "ap_antennas", "users", "user_antennas")


@dataclass(frozen=True, kw_only=True)
class DenseArchitecture(learn.Settings):
    """`widths` are those of the hidden layers. With `phases` it sees every channel coefficient."""

    widths: tuple[int, ...] = (256,)
    phases: bool = False

    def check(self) -> None:
        self.require_range(1, 10**5, "widths")
        if not 1 <= len(self.widths) <= 64:
            raise ValueError(f"widths must have from 1 to 64 values, not {len(self.widths)}")


@dataclass(frozen=True, kw_only=True)
class DenseSettings(DenseArchitecture):
    """The hidden layers of a `DenseBeamformer`, and the channel size that it accepts.

    Attributes:
        widths: the widths of the hidden layers.
        phases: whether the inputs include every complex channel coefficient.
        aps: number of APs.
        users: number of users.
        ap_antennas: antennas per access point (AP).
        user_antennas: antennas per user.

    Example:
        >>> DenseSettings(aps=3, users=5, widths=(32,)).widths
        (32,)
    """

    aps: int = 16
    ap_antennas: int = 4
    users: int = 16
    user_antennas: int = 2

    def check(self) -> None:
        super().check()
        self.require_range(1, 10**5, *SIZES)
        count = sum(inputs * outputs for inputs, outputs in self.shapes())
        require_memory(16 * count, "a DenseBeamformer of these sizes")

    def shapes(self) -> list[tuple[int, int]]:
        """The inputs and outputs of each layer."""
        link_count, component_count = self.aps * self.users, 2 * self.ap_antennas
        inputs = 1 + self.phases * component_count * self.user_antennas
        return list(
            itertools.pairwise(
                (link_count * inputs, *self.widths, link_count * (1 + component_count))
            )
        )


class DenseBeamformer(Beamformer):
    """A perceptron from the links' gains to the precoder, for one size of network.

    It gives each link a beam and a fraction of its AP's amplitude. The fractions initially favour
    each AP's strongest users; otherwise training converges to two fixed users and half the rate.

    Args:
        settings: the hidden layers and the channel size.

    Example:
        >>> from cfperf import beamforming
        >>> channel = beamforming.scenario("sunet", 2, aps=3, users=5).to("cpu")
        >>> DenseBeamformer(DenseSettings(aps=3, users=5))(channel).shape
        torch.Size([2, 3, 4, 5])
    """

    settings_type = DenseSettings

    def __init__(self, settings: DenseSettings) -> None:
        super().__init__(settings)
        *hidden, last = settings.shapes()
        self.hidden = nn.Sequential()
        for inputs, outputs in hidden:
            self.hidden.extend([nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.ReLU()])
        self.output = nn.Linear(*last)
        self.preference = nn.Parameter(torch.tensor(2.0))
        nn.init.zeros_(self.output.weight)
        nn.init.normal_(self.output.bias)

    def design(self, channel: Channel, weights: Tensor | None) -> Tensor:
        require_sizes(self, channel, *SIZES)
        moduli = normalize_moduli(channel, channel.h.abs(), self.preference.dtype)
        gains = moduli.square().mean((2, 4)).log1p().mT
        features = [gains - gains.mean((1, 2), keepdim=True)]
        if self.settings.phases:  # compressed, and together no larger than the gains
            phasors = torch.view_as_real(channel.h.sgn()).to(moduli.dtype)
            features.append(phasors * moduli.log1p()[..., None] / channel.ap_antennas)
        hidden = self.hidden(torch.cat([feature.flatten(1) for feature in features], 1))
        outputs = self.output(hidden).unflatten(1, (channel.aps, -1, channel.users))
        fractions = (outputs[:, :, 0] + self.preference * gains).softmax(-1)
        return project_each_ap(channel, outputs[:, :, 1:] * fractions[:, :, None])
