"""Input scaling and output projection for networks that predict a precoder directly."""

import torch
from torch import Tensor

from cfperf.beamforming.channel import Channel
from cfperf.beamforming.nn.base import Beamformer

# An SNR of 240 dB. Larger inputs could overflow a network in single precision.
_MAX_MODULUS = 1e12


def require_sizes(network: Beamformer, channel: Channel, *names: str) -> None:
    for name in names:
        if (expected := getattr(network.settings, name)) != (actual := getattr(channel, name)):
            raise ValueError(
                f"this {type(network).__name__} was built for {name} = {expected}, but the channel "
                f"has {actual}; train another, or use the pretrained SUNet"
            )


def _get_budget_amplitudes(channel: Channel) -> Tensor:
    """``[drop, ap]``, the square root of each budget."""
    return channel.ap_power.sqrt().expand(len(channel.h), channel.aps)


def normalize_moduli(channel: Channel, moduli: Tensor, dtype: torch.dtype) -> Tensor:
    """Moduli with the axes of `h`, as they would be with budgets and noise powers of 1."""
    noise = channel.noise.sqrt().expand(len(channel.h), channel.users)
    scale = _get_budget_amplitudes(channel)[:, None, None, :, None] / noise[:, :, None, None, None]
    return (moduli * scale).clamp(max=_MAX_MODULUS).to(dtype)


def project_each_ap(channel: Channel, components: Tensor) -> Tensor:
    """The paper's eqs. 7 and 8, with the square root that the latter lacks.

    `components` is ``[drop, ap, 2 * ap_ant, user]``, real parts first, scaled to unit budgets.
    An AP that exceeds its budget is scaled down onto it.
    """
    components, precision = components.double(), channel.h.real.dtype
    load = components.square().sum((2, 3)).clamp(min=1)
    margin = 1 - 1e-12 - torch.finfo(precision).eps  # so that rounding cannot break a limit
    scaled = components * (margin * _get_budget_amplitudes(channel) * load.rsqrt())[..., None, None]
    return torch.complex(*scaled.to(precision).chunk(2, dim=2))
