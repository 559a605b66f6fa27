"""The optimality residuals that decide which of a network's precoders `solve` repairs."""

import functools

import torch
from torch import Tensor

from cfperf.beamforming.channel import Channel
from cfperf.beamforming.solvers import solve
from cfperf_kernels.forms.common import squared

# Near a stationary point, four dual iterations gain less than 1%. Far from one, they gain more.
_PROBE_ITERATIONS, _MAX_STATIONARITY_RESIDUAL = 4, 0.02
# A poor local optimum is stationary, so it needs a test of its own. On interference, overloaded
# and line-of-sight channels, every drop under 90% of the best rate had a residual above 0.16.
_MAX_SELECTION_RESIDUAL = 0.1


def find_large_residuals(
    channel: Channel, weights: Tensor | None, precoder: Tensor, rate: Tensor, objective: Tensor
) -> Tensor:
    """``[drop]``, true where either residual, relative to `objective`, exceeds its limit.

    The stationarity residual is the gain of a few dual iterations from `precoder`. The selection
    residual bounds what any one user would gain if it were served alone: while that is small, no
    decision to serve a user or not can change the objective by much.
    """
    probe = solve(
        channel, weights=weights, starts=1, max_iterations=_PROBE_ITERATIONS, warm_start=precoder
    )
    gain = _bound_single_user_rates(channel) - rate
    gain = (gain if weights is None else gain * weights).amax(-1)
    is_stationary = probe.objective <= (1 + _MAX_STATIONARITY_RESIDUAL) * objective
    return ~is_stationary | (gain > _MAX_SELECTION_RESIDUAL * objective)


def _bound_single_user_rates(channel: Channel) -> Tensor:
    """``[drop, user]``: one stream's rate if every serving AP added its whole budget in phase."""
    budgets = [] if channel.ap_power is None else [channel.ap_power]
    if channel.antenna_power is not None:
        budgets.append(
            (channel.antenna_power * channel.h.real.new_ones(channel.h.shape[-2:])).sum(-1)
        )
    if channel.total_power is not None:
        budgets.append(channel.total_power[..., None])
    budget = functools.reduce(torch.minimum, budgets) * channel.h.real.new_ones(channel.aps)
    power = squared(channel.h.to(torch.complex128)).sum((-3, -1)).mT * budget[..., None]
    amplitude = (power if channel.serving is None else power * channel.serving).sqrt().sum(-2)
    return (1 + amplitude.square() / channel.noise).log2()
