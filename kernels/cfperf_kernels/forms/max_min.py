"""The dual iteration for max-min power control, and the uplink's. See docs/theory/power.md.

`step` needs every user to be served. Arrays are ``[..., user, ap]``, the transpose of the public
layout.
"""

from typing import NamedTuple

from cfperf_kernels.forms.common import at_least, contiguous, identity, root, shares
from cfperf_kernels.forms.sinr import pilot_overlap
from cfperf_kernels.runtime.arrays import Array, get_namespace
from cfperf_kernels.runtime.autocast import disable_autocast
from cfperf_kernels.runtime.links import Links


class Model(NamedTuple):
    """The downlink at unit noise, as a function of the normalized amplitudes x.

    x² is a fraction of the AP's budget. Stream k's amplitude at user i is
    ``coupling[k, i] (gain[i] . h[k] x[k])``.
    """

    gain: Array  #: budget times gain over noise
    h: Array
    own: Array  #: ``[..., user, 1]``, the diagonal of the coupling
    coupling: Array  #: ``[..., user, user]``, with a zero diagonal


class Dual(NamedTuple):
    """The dual variables: of the SINR constraints, the budgets and the pilot interference."""

    lam: Array  #: ``[..., user]``, summing to 1
    weight: Array  #: ``[..., user]``
    nu: Array  #: ``[..., ap]``, summing to 1
    z: Array  #: ``[..., user, user]``


class Iterate(NamedTuple):
    """A dual point, its feasible primal point, and their bounds on the optimal min SINR."""

    dual: Dual  #: for the next step
    x: Array  #: feasible amplitudes
    sinr: Array  #: ``[..., user]``, over the weights; the minimum is a lower bound
    bound: Array  #: ``[..., user]``; the maximum is an upper bound


@disable_autocast
def model(links: Links) -> Model:
    """Normalize the power control inputs for the iteration.

    Args:
        links: Arrays of one type, each with its core axes. The budget is required.

    Returns:
        The model that the other functions of this module take.
    """
    xp, overlap = get_namespace(links.gain), pilot_overlap(links)
    gain_by_user = contiguous(links.gain.mT)
    energy, budget = links.pilot_energy[..., :, None], links.budget[..., None, :]
    received_pilot_energy = links.ap_noise[..., None, :] + overlap @ (energy * gain_by_user)
    reference_noise = links.noise[..., :1, None]
    h = xp.sqrt(links.antennas * reference_noise / received_pilot_energy) / xp.sqrt(
        xp.where(budget > 0, budget, 1)
    )
    if links.serving is not None:
        h = xp.where(links.serving.mT, h, 0)
    pilot_amplitude = xp.sqrt(energy * (links.noise[..., :, None] / reference_noise))
    signal_coupling = (
        pilot_amplitude
        if links.weights is None
        else pilot_amplitude / xp.sqrt(links.weights[..., :, None])
    )
    copilot_overlap = root(overlap) * (1 - identity(overlap.shape[-1], overlap))
    gain = budget * (gain_by_user / links.noise[..., :, None])
    return Model(gain, h, signal_coupling, copilot_overlap * pilot_amplitude.mT)


@disable_autocast
def receive(net: Model, x: Array) -> tuple[Array, Array, Array]:
    """Compute the terms of each user's SINR.

    Args:
        net: The normalized model.
        x: Normalized amplitudes, ``[..., user, ap]``.

    Returns:
        The signal amplitudes ``[..., user]``, the amplitudes of the pilot interference
        ``[..., stream, user]``, and the interference plus noise ``[..., user]``.
    """
    received = (net.h * x) @ net.gain.mT
    pilot_interference = net.coupling * received
    noncoherent_interference = (net.gain @ (x * x).sum(-2)[..., None])[..., 0]
    signal = net.own[..., 0] * get_namespace(x).linalg.diagonal(received)
    return (
        signal,
        pilot_interference,
        1 + noncoherent_interference + (pilot_interference * pilot_interference).sum(-2),
    )


def start(net: Model) -> Dual:
    """Return the initial dual point, which gives larger multipliers to weaker users."""
    xp, lam = get_namespace(net.gain), shares(1 / (1 + net.gain.sum(-1)))
    return Dual(lam, lam, shares(xp.ones_like(net.gain[..., 0, :])), xp.zeros_like(net.coupling))


def step(net: Model, dual: Dual, spread: float = 1e-4) -> Iterate:
    """Run one dual iteration, without acceleration.

    Args:
        net: The normalized model.
        dual: The current dual point.
        spread: The fraction of nu that is distributed uniformly, which keeps it positive.

    Returns:
        The next dual point, with the amplitudes and the bounds of the current one.
    """
    z, beam = fit_leaks(net, dual)
    (lam, weight, nu, z), x, sinr, bound = respond(net, dual._replace(z=z), beam, spread)
    weight = weight / (bound * get_namespace(sinr).sqrt(sinr))
    return Iterate(Dual(shares(lam / bound), shares(weight), nu, z), x, sinr, bound)


@disable_autocast
def fit_leaks(net: Model, dual: Dual) -> tuple[Array, Array]:
    """Take one projected descent step in z, the dual variable of the pilot interference.

    Args:
        net: The normalized model.
        dual: The current dual point.

    Returns:
        The new z, ``[..., user, user]``, and its unnormalized beams, ``[..., user, ap]``.
    """
    signal_gain, copilot_lam = net.own * net.gain, dual.lam[..., None, :]
    multiplier = copilot_lam * net.coupling
    # All of z moves at once; dividing by the Hessian's row sums keeps that a descent step.
    residual = signal_gain - (dual.z * net.coupling) @ net.gain
    active = net.h * net.h / (copilot_lam @ net.gain + dual.nu[..., None, :]) * (residual > 0)
    gradient_term = multiplier * ((active * residual) @ net.gain.mT)
    curvature = multiplier * ((active * (net.coupling @ net.gain)) @ net.gain.mT)
    z = at_least(dual.z + (gradient_term - dual.z) / (curvature + 1), 0)
    return z, net.h * at_least(signal_gain - (z * net.coupling) @ net.gain, 0)


@disable_autocast
def respond(net: Model, dual: Dual, beam: Array, spread: float = 1e-4) -> Iterate:
    """Compute the optimal nu, the amplitudes and the bounds at a dual point.

    A user that no AP serves gets no power, and an SINR of 0.

    Args:
        net: The normalized model.
        dual: The dual point. Only its nu is replaced.
        beam: The beams that `fit_leaks` returned for its z, ``[..., user, ap]``.
        spread: The fraction of nu that is distributed uniformly.

    Returns:
        The updated dual point, feasible amplitudes, and both bounds.
    """
    xp, ap_count = get_namespace(net.gain), net.gain.shape[-1]
    lam, weight, _, z = dual
    interference_cost, copilot_lam = (lam[..., None, :] @ net.gain)[..., 0, :], lam[..., None, :]

    # Water-filling: level solves sum(max(level * demand - floor, 0)) = 1 - spread.
    squares = beam * beam
    demand = root(((weight * weight)[..., None, :] @ squares)[..., 0, :]) + 1e-30
    floor = interference_cost + spread / ap_count
    order = xp.argsort(-demand / floor, axis=-1)
    floors, demands = (xp.take_along_axis(v, order, axis=-1).cumsum(-1) for v in (floor, demand))
    level = 1 / xp.max(demands / (1 - spread + floors), axis=-1, keepdims=True)
    nu = at_least(level * demand - floor, 0) + spread / ap_count

    inverse_multiplier = 1 / (interference_cost + nu)
    x = (level * weight)[..., :, None] * beam * inverse_multiplier[..., None, :]
    signal, _, interference = receive(net, x)
    sinr = signal * signal / interference
    bound = lam * (
        (squares @ inverse_multiplier[..., None])[..., 0] + (z * z / copilot_lam).sum(-1)
    )
    return Iterate(Dual(lam, weight, nu, z), x, sinr, bound)


@disable_autocast
def uplink_step(coupling: Array, noise: Array, share: Array) -> Array:
    """Run one normalized fixed-point iteration of uplink max-min power control.

    Its fixed point equalizes ``share / (coupling @ share + noise)`` over the users.

    Args:
        coupling: The interference matrix over each user's signal gain, ``[..., user, user]``.
        noise: The noise over each user's signal gain, ``[..., user]``.
        share: Each user's power as a fraction of its budget, ``[..., user]``.

    Returns:
        The next fractions, whose maximum is 1.
    """
    required_power = (coupling @ share[..., None])[..., 0] + noise
    return required_power / get_namespace(required_power).max(
        required_power, axis=-1, keepdims=True
    )
