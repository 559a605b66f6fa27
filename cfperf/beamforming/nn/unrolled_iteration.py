"""The unrolled dual iteration of the default SUNet (deep unfolding). See docs/theory/sunet.md.

`ap_controls` and `user_controls` are the controller's outputs, ``[drop, ap or user, output]``. If
they are zero, the steps are close to those of the dual solver. During annealing the noise is
multiplied by ``exp(log_noise_scale)``, which the setting `heat` schedules.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cfperf.beamforming.nn.normalized import TINY, NormalizedChannel, normalize_sum
from cfperf.beamforming.nn.user_selection import select_users
from cfperf_kernels import hermitian_solve
from cfperf_kernels.forms import sum_rate
from cfperf_kernels.forms.common import squared

#: The number of controller outputs per AP and per user.
START_OUTPUT_COUNTS, STEP_OUTPUT_COUNTS, FINISH_OUTPUT_COUNTS = (2, 2), (4, 8), (2, 1)
_MIN_LOG_MULTIPLIER, _MIN_LOG_POWER = -14, -25
# The SINR floor, times exp(log_noise_scale), from which a stream can recover after annealing.
_MIN_SINR = 3e-3
_SQUARING_COUNT = 4
# Low enough that nulling a deselected user costs nothing, and high enough that it can return.
_DESELECTED_SNR = 0.05


class State(NamedTuple):
    """The variables of the dual iteration, or a step in them."""

    log_multiplier: Tensor  #: ``[drop, ap]``, of the per-AP power constraints
    power: Tensor  #: ``[drop, user]``, log of the power in the virtual uplink
    direction: Tensor  #: ``[drop, user, user_ant]``, of unit norm


class MomentumState(NamedTuple):
    """The previous step and the adaptive step sizes."""

    last_step: State
    log_noise_offset: Tensor  #: ``[drop, user]``, added to the scheduled log noise scale
    log_multiplier_step: Tensor  #: ``[drop, ap]``, grows while a multiplier's steps keep their sign
    log_direction_step: Tensor  #: ``[drop, user]``, decreases when a direction's step reverses


class Iterate(NamedTuple):
    """A state with the residuals from its linear solve."""

    state: State
    momentum: MomentumState
    response: sum_rate.Response
    link_power: Tensor  #: ``[drop, ap, user]``, before scaling to the power budgets
    load_residual: Tensor  #: ``[drop, ap]``, log of the load over its multiplier-weighted mean
    power_residual: Tensor  #: ``[drop, user]``, the unaccelerated step of the log power
    max_power_decrease: Tensor  #: ``[drop, user]``, of the log power, until `_MIN_SINR`
    tangent_step: Tensor  #: the unaccelerated step of the direction, scaled to a norm below 1
    step_cosine: Tensor  #: ``[drop, user]``, between `tangent_step` and the previous step


def soft_clip(x: Tensor, bound: float = 4) -> Tensor:
    """Return ``bound * tanh(x / bound)``: `x` near zero, saturating smoothly at `bound`."""
    return bound * (x / bound).tanh()


def compute_norm(vectors: Tensor) -> Tensor:
    return (squared(vectors).sum(-1) + 1e-8).sqrt().float()


def _attenuate_controls(controls: Tensor, log_noise_scale: float) -> Tensor:
    """Scale the power-control outputs by ``exp(-log_noise_scale)``.

    A user with zero power has no gradient, so without this training would switch off too many users
    too early, and lose 2% of the rate.
    """
    return controls * math.exp(-log_noise_scale)


def initialize_state(
    channel: NormalizedChannel,
    ap_controls: Tensor,
    user_controls: Tensor,
    log_noise_scale: float,
    selection_rounds: int | None,
) -> tuple[State, MomentumState]:
    """Initialize the multipliers from the MRT loads, and each user with its strongest eigenmode."""
    log_multiplier = (
        0.5 + ap_controls[..., 0] / 4
    ) * channel.compute_mrt_log_loads() + ap_controls[..., 1]
    power_offset, log_noise_offset = _attenuate_controls(user_controls, log_noise_scale).unbind(-1)
    power, h = channel.log_weights + power_offset, channel.net.h
    antenna_weights = (channel.serving * (-log_multiplier).exp()[..., None]).mT.repeat_interleave(
        channel.ap_antennas, -1
    )
    # Repeated squaring, which unlike eigh has a gradient where two modes are equally strong.
    modes = (h * antenna_weights[:, :, None]) @ h.mH
    for _ in range(_SQUARING_COUNT):
        modes = modes / (modes.diagonal(0, -2, -1).real.sum(-1) + TINY)[..., None, None]
        modes = (modes[..., None] * modes[..., None, :, :]).sum(-2)
    column = modes.diagonal(0, -2, -1).real.argmax(-1)[..., None, None]
    state = State(
        log_multiplier, power, _normalize_vectors(modes.take_along_dim(column, -1)[..., 0] + 1e-12)
    )
    if selection_rounds and channel.net.clusters is None:
        state = _deselect_users(channel, state, selection_rounds)
    zero_step = State(*map(torch.zeros_like, state))
    return state, MomentumState(
        zero_step, zero_step.power + log_noise_offset, zero_step.log_multiplier, zero_step.power
    )


def _deselect_users(channel: NormalizedChannel, state: State, round_count: int) -> State:
    """Lower the uplink powers of the users that `select_users` removes, to `_DESELECTED_SNR`."""
    weights = channel.net.weights[..., 0]
    multipliers = (
        state.log_multiplier.double().softmax(1).clamp(min=math.exp(_MIN_LOG_MULTIPLIER))
        @ channel.net.limits
    )
    rows = (state.direction.conj()[..., None] * channel.net.h).sum(-2)
    rows = rows * (normalize_sum(weights, 1)[..., None] / multipliers[:, None]).sqrt()
    attenuation = (squared(rows).sum(-1) / _DESELECTED_SNR).log1p().float()
    selected = select_users(rows, weights, round_count)
    return state._replace(power=state.power - attenuation * ~selected)


def evaluate_iterate(
    channel: NormalizedChannel, state: State, momentum: MomentumState, scheduled_log_noise: float
) -> Iterate:
    """Run one linear solve at the annealed noise level, and compute the residuals."""
    log_noise_scale = scheduled_log_noise + momentum.log_noise_offset
    log_multiplier = state.log_multiplier.log_softmax(1).clamp(min=_MIN_LOG_MULTIPLIER)
    state = State(log_multiplier, state.power.clamp(min=_MIN_LOG_POWER), state.direction)
    multipliers, powers = state.log_multiplier.double().exp(), state.power.double().exp()
    x = (state.direction * powers.sqrt()[..., None])[:, :, None]
    net = channel.net._replace(h=channel.net.h * (-log_noise_scale / 2).exp()[..., None, None])
    response = sum_rate.respond(net, sum_rate.Dual(x, multipliers), _solve_with_diagonal_loading)
    link_power = channel.sum_ap_antennas(squared(response.precoder))
    loads = link_power.sum(2)
    load_residual = (
        (loads / ((multipliers * loads).sum(1, keepdim=True) + TINY) + 1e-3).log().float()
    )
    useful = response.useful[..., 0]
    power_residual = soft_clip((useful / (powers + response.leak[..., 0])).log().float())
    sinr = useful / (channel.net.weights * response.mse)[..., 0]
    max_power_decrease = (sinr / _MIN_SINR).log().float() - log_noise_scale
    tangent_step, previous = response.turn[:, :, 0], momentum.last_step.direction
    tangent_step = tangent_step * (1 + squared(tangent_step).sum(-1, keepdim=True)).rsqrt()
    step_cosine = (tangent_step.conj() * previous).real.sum(-1).float() / (
        compute_norm(tangent_step) * compute_norm(previous)
    )
    return Iterate(
        state,
        momentum,
        response,
        link_power,
        load_residual,
        power_residual,
        max_power_decrease,
        tangent_step,
        step_cosine,
    )


def compute_annealed_rate(channel: NormalizedChannel, iterate: Iterate) -> Tensor:
    """Return ``[drop]``, a lower bound on the weighted sum rate in bits at the annealed noise."""
    response, weights = iterate.response, channel.net.weights
    noise = (
        iterate.link_power.sum(2).amax(1, keepdim=True)
        * (iterate.state.power - iterate.momentum.log_noise_offset).exp()
    )
    sinr = response.useful**2 / (weights * response.mse * (response.leak + noise[..., None]) + TINY)
    return (weights * (1 + sinr).log2()).sum((1, 2))


def update_state(
    iterate: Iterate,
    ap_controls: Tensor,
    user_controls: Tensor,
    log_noise_scale: float,
    training: bool,
) -> tuple[State, MomentumState]:
    """Take one step with momentum and adaptive step sizes."""
    multiplier_gain, multiplier_momentum, multiplier_offset, multiplier_step_delta = (
        ap_controls.unbind(-1)
    )
    power_gain, power_momentum, power_offset, power_floor_offset = _attenuate_controls(
        user_controls[..., :4], log_noise_scale
    ).unbind(-1)
    direction_gain, direction_momentum, direction_step_delta = user_controls[..., 4:7].unbind(-1)
    log_noise_offset = _attenuate_controls(user_controls[..., 7], log_noise_scale)
    previous, _, log_multiplier_step, log_direction_step = iterate.momentum
    step_cosine = iterate.step_cosine.detach() if training else iterate.step_cosine
    sign_agreement = (iterate.load_residual * previous.log_multiplier * 1e6).tanh()
    sign_agreement = sign_agreement.detach() if training else sign_agreement
    log_multiplier_step = (
        log_multiplier_step
        + 0.45 * sign_agreement
        - 0.25 * sign_agreement**2
        + multiplier_step_delta / 4
    ).clamp(0, 3)
    log_direction_step = (
        log_direction_step + 0.4 * step_cosine - 0.3 * step_cosine.abs() + direction_step_delta / 4
    ).clamp(-4, 1)

    # Proportional and adaptive terms first, then momentum and the controller's offset.
    residual = iterate.load_residual
    multiplier_step = 0.6 * multiplier_gain.exp() * residual + soft_clip(
        0.6 * log_multiplier_step.expm1() * residual, 1
    )
    multiplier_step = soft_clip(
        multiplier_step + multiplier_momentum / 2 * previous.log_multiplier + multiplier_offset / 4
    )
    power_step = (
        power_gain / 2
    ).exp() * iterate.power_residual + power_momentum / 2 * previous.power
    power_step = torch.maximum(
        soft_clip(power_step + power_offset / 4),
        -(iterate.max_power_decrease + 2 * power_floor_offset).relu(),
    )
    direction_step = (0.6 * (direction_gain + log_direction_step).exp())[
        ..., None
    ] * iterate.tangent_step
    direction_step = direction_step + (0.3 + direction_momentum / 2)[..., None] * previous.direction

    old = iterate.state
    new = State(
        old.log_multiplier + multiplier_step,
        old.power + power_step,
        _normalize_vectors(old.direction + direction_step),
    )
    step = State(multiplier_step, power_step, new.direction - old.direction)
    momentum = MomentumState(step, log_noise_offset, log_multiplier_step, log_direction_step)
    if training:
        new = State(*_LimitGradient.apply(*new))
    return new, momentum


def compute_precoder(
    channel: NormalizedChannel, previous: Iterate, ap_controls: Tensor, user_controls: Tensor
) -> Tensor:
    """Rescale each stream and each AP, then meet the power budgets with one common factor."""
    gains = (user_controls[..., 0].double() / 4).exp().expand_as(previous.power_residual)[:, None]
    loads = (previous.link_power * gains).sum(2)
    log_relative_load = (loads / (loads.amax(1, keepdim=True) + TINY) + 1e-3).log()
    power_scale = (ap_controls[..., 1] / 20 - ap_controls[..., 0] / 4 * log_relative_load).exp()
    power_scale = power_scale / ((power_scale * loads).amax(1, keepdim=True) + TINY)
    scale = (power_scale[..., None] * gains).sqrt() * channel.amplitude[..., None]
    return previous.response.precoder.unflatten(1, (channel.aps, -1)) * scale[:, :, None]


def _normalize_vectors(vectors: Tensor) -> Tensor:
    return vectors * (squared(vectors).sum(-1, keepdim=True) + TINY).rsqrt()


def _solve_with_diagonal_loading(a: Tensor, b: Tensor) -> Tensor:
    a.diagonal(0, -2, -1).mul_(1 + 1e-12)  # keeps identical strong users positive definite
    return hermitian_solve(a, b)


class _LimitGradient(torch.autograd.Function):
    """The identity, with each drop's gradient clipped to `_MAX_NORM`.

    Near full load a few drops are chaotic: their gradients would grow to 1e9 over 16 solves.
    """

    _MAX_NORM = 10.0

    @staticmethod
    def forward(context: Any, *state: Tensor) -> tuple[Tensor, ...]:
        return tuple(tensor.view_as(tensor) for tensor in state)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        norms = [torch.linalg.vector_norm(g.flatten(1), dim=1).float() for g in gradients]
        norm = torch.linalg.vector_norm(torch.stack(norms), dim=0)
        # The loss is a mean over the drops, so each drop's limit is divided by their count.
        scale = (_LimitGradient._MAX_NORM / len(norm) / norm).clamp(max=1)
        return tuple(g * scale.view(-1, *[1] * (g.ndim - 1)) for g in gradients)
