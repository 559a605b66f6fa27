"""Weighted sum-rate beamforming."""

from typing import NamedTuple

from cfperf_kernels.runtime.arrays import Array, as_array
from cfperf_kernels.runtime.operation import Operation

METHODS = ("dual", "wmmse", "wmmse-plain", "rzf", "zf", "mrt")
OPERATION = Operation("sum_rate")


class Precoding(NamedTuple):
    precoder: Array  #: ``[..., ap, ap_ant, stream]``, in the channel's type
    rate: Array  #: ``[..., user]``, bits, measured in double precision
    objective: Array  #: ``[...]``, the weighted sum of the rates
    converged: Array  #: ``[...]``
    iterations: Array  #: ``[...]``, over all runs
    prices: Array  #: ``[..., limit]``, relative multipliers of the AP, antenna and total limits
    trace: Array  #: ``[..., trace_length]``, the best objective after each iteration
    status: Array  #: ``[...]``, int32 values of `Status`


def sum_rate(
    h: Array,
    noise: Array,
    method: str = "dual",
    *,
    ap_power: Array = None,
    antenna_power: Array = None,
    total_power: Array = None,
    serving: Array = None,
    weights: Array = None,
    streams: int = 1,
    starts: int | None = None,
    tol: float = 1e-4,
    max_iterations: int = 200,
    start: Array = None,
    start_prices: Array = None,
    trace_length: int = 0,
    threads: int | None = None,
) -> Precoding:
    """Compute precoders that maximise the weighted sum rate, in any consistent units.

    Shapes and types are checked, but not values.

    Args:
        h: the channels, ``[..., user, user_ant, ap, ap_ant]``.
        noise: the noise power, ``[..., user]``.
        method: one of `METHODS`.
        ap_power: the power constraint of each access point (AP), ``[..., ap]``.
        antenna_power: the power constraint of each antenna, ``[..., ap, ap_ant]``.
        total_power: the constraint on the total power, ``[...]``.
        serving: whether an AP serves a user, ``[..., ap, user]``.
        weights: of the users' rates, ``[..., user]``.
        streams: the number of streams of each user.
        starts: the number of starting points; by default, the solver chooses.
        tol: the tolerance of the stopping rule.
        max_iterations: the iteration limit.
        start: the `precoder` of an earlier solution.
        start_prices: the Lagrange multipliers, `prices`, of an earlier solution.
        trace_length: the number of iterations whose objective is recorded.
        threads: CPU threads; by default, all that the process may use.

    Returns:
        Feasible precoders ``[..., ap, ap_ant, stream]``, with their rates in bit/s/Hz.

    Raises:
        ValueError: if `method`, `streams` or a shape is invalid, or no power constraint is given.

    Example:
        >>> round(float(sum_rate([[[[3.0, 4.0j]]]], noise=25 / 3, ap_power=1.0).objective), 6)
        2.0
    """
    h = as_array("h", h, "complex", h)
    if len(core := h.shape[-4:]) < 4 or 0 in core:
        raise ValueError(
            f"h needs the axes [..., user, user_ant, ap, ap_ant], not shape {tuple(h.shape)}"
        )
    users, user_antennas, aps, ap_antennas = core
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    if not 1 <= streams <= user_antennas:
        raise ValueError(
            f"streams must be from 1 to the {user_antennas} antennas of a user, not {streams}"
        )
    families = (ap_power, aps), (antenna_power, aps * ap_antennas), (total_power, 1)
    limits = sum([count for budget, count in families if budget is not None])
    if limits == 0:
        raise ValueError("give at least one of ap_power, antenna_power and total_power")
    arguments = {
        "h": h,
        "noise": noise,
        "ap_power": ap_power,
        "antenna_power": antenna_power,
        "total_power": total_power,
        "serving": serving,
        "weights": weights,
        "start": start,
        "start_prices": start_prices,
        "method": METHODS.index(method),
        "streams": streams,
        "starts": starts or 0,
        "tol": tol,
        "max_iterations": max_iterations,
        "stream": users * streams,
        "limit": limits,
        "step": trace_length,
    }
    return Precoding(*OPERATION.run(arguments, threads))
