"""A channel in the units that the default SUNet works in: unit noise and unit budgets."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from cfperf.beamforming.channel import Channel
from cfperf.io.limits import require_memory
from cfperf.problem import raise_on_overflow
from cfperf_kernels.forms import sum_rate
from cfperf_kernels.forms.common import root, squared

TINY = 1e-100
# The design assumes SNRs within these: above, rounding swamps the steps; below, nothing changes.
_MIN_BEST_SNR, _MAX_SNR = 1e-4, 1e12


def normalize_sum(x: Tensor, axis: int) -> Tensor:
    """Scaled to sum to 1 along an axis. Zeros stay zeros."""
    return x / (x.sum(axis, keepdim=True) + TINY)


@dataclass(frozen=True)
class NormalizedChannel:
    """In double precision, since single loses about a tenth of the rate near full load."""

    net: sum_rate.Model
    gain: Tensor  #: ``[drop, ap, user]``, over all their antennas
    serving: Tensor  #: ``[drop, ap, user]``, 0 or 1
    amplitude: Tensor  #: ``[drop, ap]``, the root of each budget
    log_weights: Tensor  #: ``[drop, user]``

    @classmethod
    def from_channel(cls, channel: Channel, weights: Tensor | None) -> Self:
        h = channel.h.to(torch.complex128)
        drop_count, user_count, _, aps, ap_antennas = h.shape
        budget, noise = channel.ap_power.double().expand(drop_count, aps), channel.noise.double()
        scale = budget[..., None] / noise.expand(drop_count, user_count)[:, None]
        gain = squared(h).sum((2, 4)).mT * scale
        snr = gain.sum(1, keepdim=True)
        raise_on_overflow(snr)
        snr_scale = (_MIN_BEST_SNR / (snr.amax(2, keepdim=True) + TINY)).clamp(min=1)
        factor = snr_scale / (snr / _MAX_SNR).clamp(min=1)
        h = (h * root(scale * factor).mT[:, :, None, :, None]).flatten(-2)

        weights = torch.ones_like(snr[:, 0]) if weights is None else weights.double()
        weights = user_count * normalize_sum(weights, 1) + 1e-12
        limits = torch.eye(aps).to(gain).repeat_interleave(ap_antennas, 1)
        serving, clusters = torch.ones_like(gain, dtype=torch.float32), None
        if channel.serving is not None:
            serving = serving * channel.serving
            clusters = sum_rate.clusters_of((serving > 0).mT.repeat_interleave(ap_antennas, -1))
            cluster_size = clusters.antennas.shape[-1]
            required_bytes = (
                64 * drop_count * user_count * cluster_size * (cluster_size + user_count)
            )
            require_memory(required_bytes, "SUNet under this mask", "use method 'dual'")
        net = sum_rate.Model(h, limits, weights[..., None], clusters)
        return cls(net, gain * factor, serving, root(budget), weights.log().float())

    @property
    def aps(self) -> int:
        return self.gain.shape[1]

    @property
    def ap_antennas(self) -> int:
        return self.net.h.shape[-1] // self.aps

    def sum_ap_antennas(self, x: Tensor) -> Tensor:
        """Sum ``[drop, antenna, user]`` over each AP's antennas."""
        return torch.unflatten(x, 1, (self.aps, -1)).sum(2)

    def compute_mrt_fractions(self) -> Tensor:
        """``[drop, ap, user]``: the fraction of each user's MRT power that comes from each AP."""
        return normalize_sum(self.gain * self.serving, 1)

    def compute_mrt_log_loads(self) -> Tensor:
        """``[drop, ap]``: the logarithm of each AP's load under MRT, relative to the mean."""
        loads = (self.compute_mrt_fractions() * self.net.weights.mT).sum(2)
        return (self.aps * normalize_sum(loads, 1) + 1e-6).log().float()
