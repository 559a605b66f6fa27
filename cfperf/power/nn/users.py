"""Per-user features and attention biases of the default transformer."""

import math

import torch
from torch import Tensor

from cfperf_kernels.forms.max_min import Model

STATIC_FEATURE_COUNT = 4

# While the users' SNRs lie in this range, all that the iteration forms of them fits float32.
_FLOAT32_SNR_RANGE = (1e-4, 1e8)
# How far, in nats, a multiplier may lie below the largest. Its square must not underflow.
_MAX_LOG_RANGE = {torch.float32: 36.0, torch.float64: 150.0}
_MIN_COUPLING = 1e-7
_MASKED_LOGIT = -1e4


class UserFeatures:
    """A batch of networks, in `dtype` unless its range needs double precision.

    The methods take ``[drop, user, feature]``, and leave out the users that no AP reaches.
    """

    def __init__(self, net: Model, dtype: torch.dtype) -> None:
        matched_gain = net.own * net.h * net.gain
        snr, total_gain = (x.sum(-1, keepdim=True) for x in (matched_gain.square(), net.gain))
        self.served, self._dtype = snr > 0, dtype
        min_snr, max_snr = _FLOAT32_SNR_RANGE
        is_low_snr = (snr < min_snr) & (self.served | ~self.served.any(-2, keepdim=True))
        if (is_low_snr | (snr.maximum(total_gain) > max_snr)).any():
            dtype = torch.float64
        self.net = Model(*(array.to(dtype) for array in net))
        #: The signal amplitude that each user gets from the whole budget of each AP.
        self.matched_gain = matched_gain.to(dtype)
        #: The logarithm of the first multipliers.
        self.start = -self.clamp_log(snr).to(dtype)
        served = self.served.to(dtype)
        self._mean_weights = (served / served.sum(-2, keepdim=True).clamp(min=1)).mT
        self._ap_coupling, self._pilot_interference = self._compute_couplings()
        static_features = [
            2 * self._ap_coupling.diagonal(dim1=-2, dim2=-1),
            2 * self._ap_coupling.sum(-1) - 1,
            *((4 * self._pilot_interference.sum(axis)).log1p().clamp(max=4) for axis in (-1, -2)),
        ]
        #: ``[drop, user, TRAITS]``, each of about the size 1.
        self.static_features = torch.stack(static_features, -1)

    def compute_mean(self, values: Tensor) -> Tensor:
        return self._mean_weights @ values

    def subtract_mean(self, values: Tensor) -> Tensor:
        return (values - self.compute_mean(values)) * self.served

    def compute_min(self, values: Tensor) -> Tensor:
        return values.masked_fill(~self.served, math.inf).amin(-2, keepdim=True)

    def clamp_log(self, values: Tensor) -> Tensor:
        return values.clamp(min=math.exp(-2 * _MAX_LOG_RANGE[values.dtype])).log()

    def compute_multipliers(self, logs: Tensor) -> Tensor:
        """Positive, and summing to 1 over the users. Unserved users get the minimum."""
        logs = logs.masked_fill(~self.served, _MASKED_LOGIT)
        return (
            (logs - logs.amax(-2, keepdim=True)).clamp(min=-_MAX_LOG_RANGE[logs.dtype]).softmax(-2)
        )

    def compute_attention_bias(self, heads: int) -> Tensor:
        """Attention biases ``[drop, head, user, user]``. Heads cycle through four couplings."""
        interference = (
            self._pilot_interference
            + torch.eye(self._pilot_interference.shape[-1], device=self._pilot_interference.device)
            / 16
        )
        couplings = (self._ap_coupling, interference, self._ap_coupling.mT, interference.mT)
        strength = torch.stack([couplings[head % len(couplings)] for head in range(heads)], 1)
        bias = (strength + _MIN_COUPLING).log().to(self._dtype)
        return bias.masked_fill(~self.served.mT[:, None], _MASKED_LOGIT)

    def _compute_couplings(self) -> tuple[Tensor, Tensor]:
        """Return user i's initial effect on the multipliers of k's APs, and k's interference at i.

        Both are ``[drop, k, i]``, and have no unit.
        """
        net, lam = self.net, self.compute_multipliers(self.start)
        weighted_gain = lam * net.gain
        ap_multiplier = weighted_gain.sum(-2, keepdim=True) + 1 / net.gain.shape[-1]
        beam = self.matched_gain / ap_multiplier
        signal = (self.matched_gain * beam).sum(-1, keepdim=True)
        beam = beam * torch.where(signal > 0, signal, 1).rsqrt()
        interference = net.coupling * ((net.h * beam) @ net.gain.mT)
        return beam.square() @ weighted_gain.mT, interference.square() * lam.mT
