"""The dual iteration and WMMSE for the weighted sum rate. See docs/theory/beamforming.md."""

import math
from collections.abc import Callable
from typing import NamedTuple

from cfperf_kernels.forms.common import adjoint, at_least, identity, shares, squared
from cfperf_kernels.forms.rates import split_arrivals
from cfperf_kernels.runtime.arrays import Array, get_namespace
from cfperf_kernels.runtime.autocast import disable_autocast

#: Takes Hermitian positive definite `a`, and `b`. Returns ``inv(a) @ b``.
Solve = Callable[[Array, Array], Array]


class Clusters(NamedTuple):
    """Each user's list of the antennas that may serve it, padded to the longest list."""

    antennas: Array  #: ``[..., user, slot]``
    filled: Array  #: ``[..., user, slot]``, false on the padding
    places: Array  #: ``[..., user, antenna]``: the antenna's slot, or else the slot count


class Model(NamedTuple):
    """The channel at unit noise, with the power constraints and the users' weights."""

    h: Array  #: ``[..., user, user_ant, antenna]``, at unit noise
    limits: Array  #: ``[limit, antenna]``: 1 / budget where the limit covers the antenna, else 0
    weights: Array  #: ``[..., user, 1]``
    clusters: Clusters | None = None


class Dual(NamedTuple):
    """The state of the dual iteration: a virtual uplink and the Lagrange multipliers."""

    x: Array  #: ``[..., user, stream, user_ant]``, the virtual uplink's transmit vectors
    prices: Array  #: ``[..., limit]``


class Response(NamedTuple):
    """The evaluation of a `Dual` by one linear solve. Streams are ``[..., user, stream]``."""

    x: Array  #: the state's, with each user's streams decoupled
    matched: Array  #: ``[..., stream, antenna]``, G
    precoder: Array  #: ``[..., antenna, stream]``, before it is scaled to the limits
    mse: Array  #: of each stream
    leak: Array  #: the interference that each stream receives, times its uplink power
    useful: Array  #: weight times 1 - MSE
    turn: Array  #: like `x`: the tangential step of each unit direction


def clusters_of(allowed: Array) -> Clusters:
    """Build the clusters from `allowed`, ``[..., user, antenna]``, the serving mask."""
    xp, counts = get_namespace(allowed), allowed.sum(-1)[..., None]
    order = xp.argsort(xp.astype(~allowed, xp.int8), axis=-1, stable=True)
    length = max(int(counts.max()), 1)
    filled = xp.arange(length, device=allowed.device) < counts
    return Clusters(order[..., :length], filled, xp.where(allowed, xp.argsort(order), length))


@disable_autocast
def beams(
    net: Model, x: Array, prices: Array, solve: Solve | None = None
) -> tuple[Array, Array, Array]:
    """Compute the MMSE receive filters of the virtual uplink, which are the downlink's beams.

    Args:
        net: The normalized model.
        x: The uplink's transmit vectors, ``[..., user, stream, user_ant]``.
        prices: The Lagrange multipliers of the power constraints, ``[..., limit]``.
        solve: The linear solver. None uses the array library's.

    Returns:
        G, whose row s is ``x_s^H H``; W, whose column s minimizes stream s's mean square error;
        and the error matrix ``I - G W``.
    """
    xp, (user_count, streams_per_user) = get_namespace(x), x.shape[-3:-1]
    stream_count, antenna_count = user_count * streams_per_user, net.h.shape[-1]
    antenna_multiplier = (shares(prices) * squared(x).sum((-3, -2, -1))[..., None]) @ net.limits
    g = xp.reshape(x.conj() @ net.h, (*x.shape[:-3], stream_count, antenna_count))
    antenna_scale = antenna_multiplier**-0.5
    scaled, unit = g * antenna_scale[..., None, :], identity(stream_count, g)
    if net.clusters is None and stream_count <= antenna_count:
        gram = scaled @ adjoint(scaled) + unit
        error = xp.linalg.inv(gram) if solve is None else solve(gram, unit)
        return g, adjoint(scaled * antenna_scale[..., None, :]) @ error, error
    solve = solve or xp.linalg.solve
    if net.clusters is None:
        w = solve(adjoint(scaled) @ scaled + identity(antenna_count, g), adjoint(scaled))
    else:
        w = _solve_clusters(adjoint(scaled), net.clusters, solve)
    error = unit - scaled @ w
    mse = squared(error).sum(-2) + squared(w).sum(-2)  # 1 - (G W)_ss would cancel
    return g, w * antenna_scale[..., :, None], error * (1 - unit) + unit * mse[..., None, :]


def _solve_clusters(rows: Array, clusters: Clusters, solve: Solve) -> Array:
    """Solve one system per user, on its serving antennas' `rows`, ``[..., antenna, stream]``."""
    xp, (*batch, antenna_count, stream_count) = get_namespace(rows), rows.shape
    user_count, slot_count = clusters.antennas.shape[-2:]
    offsets = (
        xp.reshape(xp.arange(math.prod(batch), device=rows.device), (*batch, 1, 1)) * antenna_count
    )
    indices = xp.reshape(offsets + clusters.antennas, (-1,))
    local = xp.take(xp.reshape(rows, (-1, stream_count)), indices, axis=0)
    local = (
        xp.reshape(local, (*batch, user_count, slot_count, stream_count))
        * clusters.filled[..., None]
    )
    by_user = xp.reshape(local, (*batch, user_count, slot_count, user_count, -1))
    right_hand_side = xp.moveaxis(by_user.diagonal(0, -4, -2), -1, -3)
    solved = solve(local @ adjoint(local) + identity(slot_count, rows), right_hand_side).mT
    padded = xp.concat([solved, xp.zeros_like(solved[..., :1])], axis=-1)
    index = xp.broadcast_to(clusters.places[..., None, :], (*solved.shape[:-1], antenna_count))
    return xp.reshape(
        xp.take_along_axis(padded, index, axis=-1), (*batch, stream_count, antenna_count)
    ).mT


@disable_autocast
def feasible(net: Model, precoder: Array) -> tuple[Array, Array]:
    """Scale a precoder by one factor, so that its largest load is 1.

    Args:
        net: The normalized model.
        precoder: The precoder, ``[..., antenna, stream]``.

    Returns:
        The feasible precoder, and the loads ``[..., limit]`` before the scaling.
    """
    loads = squared(precoder).sum(-1) @ net.limits.mT
    return precoder * (get_namespace(loads).max(loads, axis=-1) ** -0.5)[..., None, None], loads


def reprice(prices: Array, loads: Array, exponent: float) -> Array:
    """Return the multipliers `prices` times ``loads ** exponent``, normalized and floored."""
    return at_least(shares(prices * loads**exponent), 1e-4 / prices.shape[-1])


def _per_user(matrix: Array, user_count: int) -> Array:
    """Reshape ``[..., row, stream]`` to ``[..., user, row, stream of the user]``."""
    xp = get_namespace(matrix)
    return xp.moveaxis(xp.reshape(matrix, (*matrix.shape[:-1], user_count, -1)), -2, -3)


def _multiply_block_diagonal(matrix: Array, blocks: Array) -> Array:
    """Multiply `matrix` by the block-diagonal matrix of ``blocks[..., user, from, to]``."""
    xp = get_namespace(matrix)
    if blocks.shape[-1] == 1:
        return matrix * blocks[..., None, :, 0, 0]
    return xp.reshape(
        xp.moveaxis(_per_user(matrix, blocks.shape[-3]) @ blocks, -3, -2), matrix.shape
    )


@disable_autocast
def dual_start(net: Model, streams: int = 1) -> Dual:
    """Return each user's `streams` strongest eigenmodes, with equal multipliers."""
    xp = get_namespace(net.h)
    modes = xp.linalg.eigh(net.h @ adjoint(net.h))[1][..., -streams:].mT
    return Dual(
        modes * net.weights[..., None] ** 0.5,
        xp.ones_like(net.h.real[..., 0, 0, :] @ net.limits.mT),
    )


def respond(net: Model, dual: Dual, solve: Solve | None = None) -> Response:
    """Evaluate a state of the dual iteration with one linear solve.

    Args:
        net: The normalized model.
        dual: The state.
        solve: The linear solver. None uses the array library's.

    Returns:
        The precoder, and the quantities from which `dual_step` computes the next state.
    """
    xp, x, (user_count, streams_per_user) = get_namespace(net.h), dual.x, dual.x.shape[-3:-1]
    g, w, error = beams(net, x, dual.prices, solve)
    if (
        streams_per_user > 1
    ):  # rotate each user's streams until its block of the error matrix is diagonal
        by_user = xp.reshape(
            error, (*error.shape[:-2], user_count, streams_per_user, user_count, streams_per_user)
        )
        rotation = xp.linalg.eigh((by_user * identity(user_count, x)[:, None, :, None]).sum(-2))[1]
        x, w, error = (
            rotation.mT @ x,
            _multiply_block_diagonal(w, rotation),
            adjoint(
                _multiply_block_diagonal(
                    adjoint(_multiply_block_diagonal(error, rotation)), rotation
                )
            ),
        )
    mse = xp.reshape(xp.linalg.diagonal(error).real, x.shape[:-1])
    mse_weight = xp.reshape(net.weights / mse, (*x.shape[:-3], 1, -1))
    gradient = xp.reshape((error.conj() * mse_weight) @ w.mT, (*x.shape[:-1], -1)) @ net.h.mT
    crosstalk = (
        squared(error) * mse_weight * (1 - identity(user_count * streams_per_user, x))
    ).sum(-1)
    interference, lam = xp.reshape(crosstalk, x.shape[:-1]), squared(x).sum(-1)
    radial_gradient = (x.conj() * gradient).sum(-1)
    useful = at_least(radial_gradient.real + interference, 1e-30)
    tangent_step = (gradient - x * (radial_gradient / lam)[..., None]) * (lam**0.5 / useful)[
        ..., None
    ]
    return Response(x, g, w * mse_weight**0.5, mse, interference, useful, tangent_step)


def dual_step(net: Model, dual: Dual, pace: float = 0.8) -> tuple[Dual, Array]:
    """Run one dual iteration with fixed step sizes.

    Args:
        net: The normalized model.
        dual: The current state.
        pace: The step size of the transmit directions.

    Returns:
        The next state, and a feasible precoder ``[..., antenna, stream]``.
    """
    x, _, precoder, _, interference, useful, tangent_step = respond(net, dual)
    (precoder, loads), lam = feasible(net, precoder), squared(x).sum(-1)
    step_size = 1 / at_least(2 * (squared(tangent_step).sum(-1) + 1e-30) ** 0.5, 1 / pace)
    direction = x * (lam**-0.5)[..., None] + tangent_step * step_size[..., None]
    power = at_least(lam * useful / (lam + interference), 1e-12)
    x = direction * ((power / squared(direction).sum(-1)) ** 0.5)[..., None]
    return Dual(x, reprice(dual.prices, loads, 0.6)), precoder


def wmmse_step(
    net: Model, precoder: Array, prices: Array, solves: int = 1
) -> tuple[Array, Array, Array]:
    """Run one iteration of the weighted minimum mean square error (WMMSE) algorithm.

    Args:
        net: The normalized model.
        precoder: The current precoder, ``[..., antenna, stream]``.
        prices: The Lagrange multipliers of the power constraints, ``[..., limit]``.
        solves: The number of multiplier updates, each with one linear solve.

    Returns:
        The next precoder, the next multipliers, and the weighted sum rate of the current
        precoder in nats.
    """
    xp, (user_count, user_antenna_count, antenna_count) = get_namespace(net.h), net.h.shape[-3:]
    streams_per_user, rows = (
        precoder.shape[-1] // user_count,
        xp.reshape(net.h, (*net.h.shape[:-3], -1, antenna_count)),
    )
    received = xp.reshape(
        rows @ precoder, (*precoder.shape[:-2], user_count, user_antenna_count, -1)
    )
    signal, interference = split_arrivals(xp.astype(received, xp.complex128), streams_per_user)
    filters = xp.linalg.solve(
        interference @ adjoint(interference) + identity(user_antenna_count, signal), signal
    )
    gain, scale = (
        adjoint(signal) @ filters + identity(streams_per_user, signal),
        net.weights[..., None] ** 0.5,
    )
    if streams_per_user == 1:
        factor = gain.real**0.5
        x = scale * filters.mT / factor
    else:
        factor = xp.linalg.cholesky(gain)
        x = scale * xp.linalg.solve(factor, adjoint(filters)).conj()
    x, target = (xp.astype(v, precoder.dtype) for v in (x, scale * adjoint(factor)))
    for _ in range(solves):
        precoder, loads = feasible(net, _multiply_block_diagonal(beams(net, x, prices)[1], target))
        prices = reprice(prices, loads, 0.5)
    nats = 2 * net.weights * xp.log(xp.linalg.diagonal(factor).real)
    return precoder, prices, nats.sum((-2, -1))
