"""Rates and feasibility of a precoder. Differentiable on tensors."""

import numpy as np

import cfperf_kernels
from cfperf.beamforming.channel import Channel
from cfperf.problem import compute_load, convert_like
from cfperf.problem.validation import require_finite
from cfperf_kernels.forms.common import squared
from cfperf_kernels.runtime.arrays import Array, as_array, find_reference_array, get_namespace


def validate_precoder(channel: Channel, precoder: Array, name: str = "precoder") -> Array:
    precoder = as_array(name, precoder, "complex", find_reference_array(precoder, channel.h))
    shape = tuple(precoder.shape)
    if (
        shape[-3:-1] != (channel.aps, channel.ap_antennas)
        or not shape[-1]
        or shape[-1] % channel.users
    ):
        raise ValueError(
            f"{name} has shape {shape}, but must have the axes [..., ap={channel.aps}, "
            f"ap_ant={channel.ap_antennas}, stream=a multiple of the {channel.users} users]"
        )
    return require_finite(name, precoder)


def _apply_serving_mask(channel: Channel, precoder: Array) -> Array:
    if channel.serving is None:
        return precoder
    xp, serving = get_namespace(precoder), as_array("serving", channel.serving, "bool", precoder)
    by_stream = xp.repeat(serving, precoder.shape[-1] // channel.users, axis=-1)
    return xp.where(by_stream[..., None, :], precoder, 0)


def rates(channel: Channel, precoder: Array) -> Array:
    """Compute each user's achievable rate, treating interference as noise.

    With user k's channel matrix ``H[k]`` and precoder columns ``V[k]``,

        rate[k] = log2 det(I + H[k] V[k] V[k]ᴴ H[k]ᴴ Q[k]⁻¹)
        Q[k]    = noise[k] I + Σ_{i≠k} H[k] V[i] V[i]ᴴ H[k]ᴴ

    Power constraints are not checked, and entries outside the serving mask count as zero. To
    evaluate a precoder that was designed on an estimate, pass the true channel.

    Args:
        channel: the channels and power constraints.
        precoder: ``[..., ap, ap_ant, stream]`` in √W, with the streams ordered by user.

    Returns:
        ``[..., user]`` in bit/s/Hz.

    Raises:
        ValueError: if `precoder` has the wrong shape or is not finite.

    Example:
        >>> from cfperf import beamforming
        >>> channel = beamforming.scenario("sunet")
        >>> best = beamforming.solve(channel)
        >>> bool(abs(beamforming.rates(channel, best.precoder) - best.rate).max() < 1e-9)
        True
    """
    precoder = _apply_serving_mask(channel, validate_precoder(channel, precoder))
    return cfperf_kernels.rates(channel.h, channel.noise, precoder)


def _compute_loads(channel: Channel, precoder: Array) -> Array:
    xp, power = get_namespace(precoder), squared(precoder).sum(-1)
    constraints = (
        (channel.ap_power, power.sum(-1), channel.aps),
        (channel.antenna_power, power, channel.aps * channel.ap_antennas),
        (channel.total_power, power.sum((-2, -1)), 1),
    )
    batch = np.broadcast_shapes(channel.batch_shape, tuple(power.shape[:-2]))
    loads = []
    for budget, used, count in constraints:
        if budget is not None:
            fraction = compute_load(used, convert_like(budget, power))
            core = used.shape[power.ndim - 2 :]
            loads.append(xp.reshape(xp.broadcast_to(fraction, (*batch, *core)), (*batch, count)))
    return xp.concat(loads, axis=-1)


def load(channel: Channel, precoder: Array) -> Array:
    """Compute the fraction of each power budget that a precoder uses.

    Args:
        channel: the channels and power constraints.
        precoder: ``[..., ap, ap_ant, stream]`` in √W, with the streams ordered by user.

    Returns:
        ``[..., limit]``, for the given constraints in the order per AP, per antenna, total. A value
        above 1 violates its constraint.

    Raises:
        ValueError: if `precoder` has the wrong shape or is not finite.

    Example:
        >>> channel = Channel([[1.0, 1.0]], axes="user,ap", ap_power=1.0, noise=0.1)
        >>> load(channel, [[[2.0]], [[1.0]]]).tolist()
        [4.0, 1.0]
    """
    return _compute_loads(channel, validate_precoder(channel, precoder))


def project(channel: Channel, precoder: Array) -> Array:
    """Make a precoder feasible.

    Entries outside the serving mask and on antennas with a zero budget become zero. The precoder is
    then scaled down by one common factor, because separate factors would destroy its nulls.

    Args:
        channel: the channels and power constraints.
        precoder: ``[..., ap, ap_ant, stream]`` in √W, with the streams ordered by user.

    Returns:
        The feasible precoder, ``[..., ap, ap_ant, stream]``.

    Raises:
        ValueError: if `precoder` has the wrong shape or is not finite.

    Example:
        >>> channel = Channel([[1.0, 1.0]], axes="user,ap", ap_power=1.0, noise=0.1)
        >>> project(channel, [[[2.0]], [[1.0]]]).real.ravel().tolist()
        [1.0, 0.5]
    """
    precoder = _apply_serving_mask(channel, validate_precoder(channel, precoder))
    xp = get_namespace(precoder)
    for budget, new_axes in (
        (channel.ap_power, 2),
        (channel.antenna_power, 1),
        (channel.total_power, 3),
    ):
        if budget is not None and (budget == 0).any():
            powered = as_array("budget", budget > 0, "bool", precoder)
            precoder = xp.where(powered[(..., *[None] * new_axes)], precoder, 0)
    peak = xp.max(_compute_loads(channel, precoder), axis=-1)
    return precoder * (peak.clip(min=1) ** -0.5)[..., None, None, None]
