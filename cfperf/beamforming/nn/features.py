"""Input features of the default SUNet: bounded, unit-free and permutation-equivariant."""

import math

import torch
from torch import Tensor

from cfperf.beamforming.nn.grid import Grid
from cfperf.beamforming.nn.normalized import NormalizedChannel, normalize_sum
from cfperf.beamforming.nn.unrolled_iteration import Iterate, compute_norm, soft_clip
from cfperf_kernels.forms.common import squared

#: The number of features of a link, an AP and a user.
CHANNEL_FEATURE_COUNTS, ITERATE_FEATURE_COUNTS = (6, 3, 4), (6, 8, 11)


def compute_channel_features(channel: NormalizedChannel) -> Grid:
    """Before the first solve: the gains, and the loads that MRT would give."""
    served, load = channel.compute_mrt_fractions(), channel.compute_mrt_log_loads()
    ap_fractions = normalize_sum(served, 2)
    user_fractions = normalize_sum(served * (-0.5 * load).exp()[..., None], 1)
    gain_fraction_by_user, gain_fraction_by_ap = (
        normalize_sum(channel.gain, 1),
        normalize_sum(channel.gain, 2),
    )
    snr = (channel.gain * channel.serving).sum(1)
    log_snr, users = snr.log1p(), snr.shape[1]
    return _create_grid(
        ap_fractions,
        user_fractions,
        links=[gain_fraction_by_user, gain_fraction_by_ap, channel.serving],
        aps=[
            soft_clip(load),
            soft_clip(user_fractions.sum(2) / channel.ap_antennas),
            torch.full_like(load, min(users / channel.net.h.shape[-1], 2)),
        ],
        users=[
            1 / (1 + snr),
            log_snr / 10 - 1,
            soft_clip(log_snr - log_snr.mean(1, keepdim=True)) / 2,
            soft_clip(channel.log_weights),
        ],
    )


def compute_iterate_features(channel: NormalizedChannel, iterate: Iterate, progress: float) -> Grid:
    """After a solve: the power of each link, and the residual of each variable."""
    (
        (log_multiplier, power, _),
        (last_step, _, log_multiplier_step, log_direction_step),
        response,
    ) = iterate.state, iterate.momentum, iterate.response
    multipliers, mse, interference = (
        log_multiplier.exp()[..., None],
        response.mse[..., 0],
        response.leak[..., 0],
    )
    matched = response.matched.mT
    signal = channel.sum_ap_antennas((matched * response.precoder).real)
    signal = signal * (mse / channel.net.weights[..., 0]).sqrt()[:, None]
    peak = iterate.load_residual.amax(1, keepdim=True)
    return _create_grid(
        normalize_sum(iterate.link_power, 2),
        normalize_sum(iterate.link_power * multipliers, 1),
        links=[
            normalize_sum(channel.sum_ap_antennas(squared(matched)) / multipliers, 1),
            soft_clip(signal),
            channel.serving,
        ],
        aps=[
            _compress_range(iterate.load_residual),
            _compress_range(peak).expand_as(log_multiplier),
            soft_clip(iterate.load_residual - peak),
            _compress_range(last_step.log_multiplier),
            soft_clip((log_multiplier + math.log(channel.aps)) / 2),
            soft_clip(signal.sum(2) / channel.ap_antennas),
            log_multiplier_step,
            torch.full_like(log_multiplier, progress),
        ],
        users=[
            mse,
            soft_clip(-mse.log() / 10 - 1),
            soft_clip((power - channel.log_weights) / 2),
            soft_clip(channel.log_weights),
            interference / (interference + power.exp()),
            _compress_range(iterate.power_residual),
            _compress_range(last_step.power),
            _compress_range(2 * compute_norm(iterate.tangent_step)),
            _compress_range(2 * compute_norm(last_step.direction)),
            iterate.step_cosine,
            log_direction_step,
        ],
    )


def _compress_range(x: Tensor) -> Tensor:
    """Linear below 0.1 and logarithmic above, so that late, small residuals stay visible."""
    return (10 * x).asinh() / 2


def _create_grid(
    ap_fractions: Tensor,
    user_fractions: Tensor,
    links: list[Tensor],
    aps: list[Tensor],
    users: list[Tensor],
) -> Grid:
    ap_fractions, user_fractions = ap_fractions.float(), user_fractions.float()
    links = [ap_fractions, user_fractions, (user_fractions + 1e-6).sqrt(), *links]
    weights = ap_fractions[..., None], user_fractions[..., None]
    return Grid(_stack_features(links), _stack_features(aps), _stack_features(users), *weights)


def _stack_features(features: list[Tensor]) -> Tensor:
    return torch.stack([feature.float() for feature in features], -1)
