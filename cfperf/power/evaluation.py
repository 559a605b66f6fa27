"""Spectral efficiency and feasibility of a power allocation. Differentiable on tensors."""

import math

import numpy as np

import cfperf_kernels
from cfperf.power.network import Network, is_uplink
from cfperf.problem import compute_load, convert_like
from cfperf.problem.validation import (
    require_finite,
    require_non_negative,
    validate_choice,
    validate_constant,
    validate_shape,
)
from cfperf_kernels.runtime.arrays import (
    Array,
    as_array,
    find_reference_array,
    get_namespace,
    is_tensor,
)

OBJECTIVES = ("max-min", "sum-se", "proportional-fair")


def validate_allocation(
    net: Network, values: Array, link: str, name: str, *, signed: bool = False
) -> Array:
    array = as_array(name, values, "real", find_reference_array(values, net.gain))
    axes = {"user": net.users} if is_uplink(link) else {"ap": net.aps, "user": net.users}
    validate_shape(name, array, axes, exactly=True)
    if signed:
        return require_finite(name, array)
    return require_non_negative(name, array, hint="; is this in dB or dBm? It must be linear")


def validate_weights(net: Network, weights: Array, objective: str) -> Array:
    positive = objective == "max-min"
    return validate_constant("weights", weights, {"user": net.users}, net.gain, positive=positive)


def _validate_power_or_amplitude(
    net: Network, power: Array, amplitude: Array, link: str, *, signed: bool = False
) -> Array:
    if (power is None) == (amplitude is None):
        raise TypeError("give either power or amplitude")
    if amplitude is None:
        return validate_allocation(net, power, link, "power", signed=signed)
    return validate_allocation(net, amplitude, link, "amplitude", signed=True)


def spectral_efficiency(
    net: Network, power: Array = None, *, amplitude: Array = None, link: str = "downlink"
) -> Array:
    """Compute each user's spectral efficiency (SE) under the use-and-then-forget bound.

    ``SE[k] = prelog · log2(1 + SINR[k])``. With β and γ as in `Network`, N antennas per AP and
    downlink powers P,

        SINR[k] = N (Σ_m √(P[m,k] γ[m,k]))² / (C[k] + Σ_m β[m,k] Σ_i P[m,i] + noise[k])
        C[k]    = N Σ_i (Σ_m √(P[m,i] γ[m,k]))²

    The pilot contamination C sums over the other users i on user k's pilot. For uplink powers q,

        SINR[k] = N q[k] (Σ_m γ[m,k])² / (C[k] + Σ_m γ[m,k] (Σ_i q[i] β[m,i] + ap_noise[m]))
        C[k]    = N Σ_i q[i] (Σ_m √(γ[m,k] γ[m,i]))²

    With non-orthogonal `pilot_sequences`, every pair of users contributes according to the overlap
    of their pilots. Budgets are not checked, and links outside the serving mask carry no data.

    Args:
        net: the networks.
        power: ``[..., ap, user]`` in watts, or ``[..., user]`` on the uplink.
        amplitude: the square root of `power`, in its place. Use it for training: the downlink SE is
            smooth in the amplitude, whereas its derivative at zero power is infinite, and is
            returned as 0.
        link: "downlink" or "uplink".

    Returns:
        ``[..., user]`` in bit/s/Hz, pilot overhead included.

    Raises:
        TypeError: unless exactly one of `power` and `amplitude` is given.
        ValueError: if that array has the wrong shape or is not finite, or a power is negative.

    Example:
        >>> from cfperf import power
        >>> net = power.scenario("thesis-c0")
        >>> best = power.solve(net)
        >>> bool(abs(power.spectral_efficiency(net, best.power) - best.se).max() < 1e-12)
        True
    """
    allocation = _validate_power_or_amplitude(net, power, amplitude, link)
    if is_uplink(link):
        sinr = cfperf_kernels.uplink_sinr(
            net.links(), allocation if amplitude is None else allocation**2
        )
    elif amplitude is None:
        sinr = cfperf_kernels.downlink_sinr(net.links(), power=allocation)
    else:
        sinr = cfperf_kernels.downlink_sinr(net.links(), amplitude=allocation)
    return convert_sinr_to_se(net, sinr)


def convert_sinr_to_se(net: Network, sinr: Array) -> Array:
    return (sinr.log1p() if is_tensor(sinr) else np.log1p(sinr)) * (net.prelog / math.log(2))


def find_served_users(net: Network, link: str = "downlink") -> Array:
    """``[..., user]``: true for users that have some link over which power can be sent."""
    usable = net.effective_gain > 0
    if net.serving is not None:
        usable = usable & net.serving
    powered = net.budget(link) > 0
    if is_uplink(link):
        return usable.any(-2) & powered
    return (usable & powered[..., None]).any(-2)


def objective_value(
    net: Network,
    se: Array,
    *,
    objective: str = "max-min",
    weights: Array = None,
    link: str = "downlink",
) -> Array:
    """Compute the objective that `solve` maximizes, over the served users.

    Args:
        net: the networks.
        se: ``[..., user]``, spectral efficiency in bit/s/Hz.
        objective: "max-min" is the minimum SE after each SINR is divided by its weight, "sum-se"
            the weighted sum, and "proportional-fair" the weighted geometric mean.
        weights: ``[..., user]``, by default 1. Positive for "max-min", and otherwise non-negative.
        link: "downlink" or "uplink", which determines the served users.

    Returns:
        ``[...]`` in bit/s/Hz; 0 for a drop with no served user.

    Raises:
        ValueError: if `objective` or `link` is unknown, or `se` or `weights` is invalid.

    Example:
        >>> from cfperf import power
        >>> net = power.scenario("thesis-c0")
        >>> power.objective_value(net, [1.0, 2.0, 3.0, 4.0], objective="sum-se").tolist()
        [10.0]
    """
    objective = validate_choice("objective", objective, OBJECTIVES)
    se = validate_allocation(net, se, "uplink", "se")
    xp, served = get_namespace(se), as_array("served", find_served_users(net, link), "bool", se)
    weight = convert_like(1.0 if weights is None else validate_weights(net, weights, objective), se)
    if objective == "max-min":
        if weights is not None:
            nats = math.log(2) / net.prelog
            se = xp.log1p(xp.expm1(se * nats) / weight) / nats
        return xp.where(served.any(-1), xp.min(xp.where(served, se, math.inf), axis=-1), 0)
    weight = weight * served
    if objective == "sum-se":
        return (weight * se).sum(-1)
    total, has_zero_se = weight.sum(-1), ((weight > 0) & (se == 0)).any(-1)
    mean = (weight * xp.log(xp.where(se > 0, se, 1))).sum(-1) / xp.where(total > 0, total, 1)
    return xp.where((total > 0) & ~has_zero_se, xp.exp(mean), 0)


def load(net: Network, power: Array, link: str = "downlink") -> Array:
    """Compute the fraction of each power budget that an allocation uses.

    Args:
        net: the networks.
        power: ``[..., ap, user]`` in watts, or ``[..., user]`` on the uplink.
        link: "downlink" or "uplink".

    Returns:
        ``[..., ap]``, or ``[..., user]`` on the uplink. A value above 1 violates its constraint.

    Raises:
        ValueError: if `power` has the wrong shape or is not finite, or `net` lacks the budget.

    Example:
        >>> from cfperf import power
        >>> net = power.scenario("thesis-c0")
        >>> power.load(net, [0.1, 0.2, 0.0, 0.4], link="uplink").tolist()
        [0.5, 1.0, 0.0, 2.0]
    """
    power = validate_allocation(net, power, link, "power", signed=True)
    return compute_load(
        power if is_uplink(link) else power.sum(-1), convert_like(net.budget(link), power)
    )


def project(
    net: Network, power: Array = None, *, amplitude: Array = None, link: str = "downlink"
) -> Array:
    """Make a power allocation feasible.

    Negative entries and downlink entries outside the serving mask become zero. Each transmitter
    that exceeds its budget is then scaled down. For amplitudes, this is the Euclidean projection.

    Args:
        net: the networks.
        power: ``[..., ap, user]`` in watts, or ``[..., user]`` on the uplink.
        amplitude: the square root of `power`, in its place.
        link: "downlink" or "uplink".

    Returns:
        Feasible powers, or feasible amplitudes if `amplitude` was given.

    Raises:
        TypeError: unless exactly one of `power` and `amplitude` is given.
        ValueError: if that array has the wrong shape or is not finite, or `net` lacks the budget.

    Example:
        >>> from cfperf import power
        >>> net = power.scenario("thesis-c0")
        >>> power.project(net, [0.1, 0.2, -1.0, 0.4], link="uplink").tolist()
        [0.1, 0.2, 0.0, 0.2]
    """
    allocation = _validate_power_or_amplitude(net, power, amplitude, link, signed=True)
    xp, budget, uplink = (
        get_namespace(allocation),
        convert_like(net.budget(link), allocation),
        is_uplink(link),
    )
    rows = allocation[..., None] if uplink else allocation
    if net.serving is not None and not uplink:
        rows = xp.where(as_array("serving", net.serving, "bool", allocation), rows, 0)
    budget = budget[..., None]
    if amplitude is None:
        rows = rows.clip(min=0)
        used = rows.sum(-1)[..., None]
        rows = rows * xp.where(used > budget, budget / xp.where(used > budget, used, 1), 1)
    else:
        radius = xp.sqrt(budget)
        rows = radius * cfperf_kernels.project_amplitudes(rows / xp.where(radius > 0, radius, 1))
    return rows[..., 0] if uplink else rows
