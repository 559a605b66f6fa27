"""Precoder design."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cfperf_kernels
from cfperf.beamforming.channel import Channel
from cfperf.beamforming.evaluation import validate_precoder
from cfperf.problem import format_result, raise_on_overflow
from cfperf.problem.validation import (
    require_torch,
    validate_choice,
    validate_constant,
    validate_integer,
    validate_iteration_limit,
    validate_shape,
    validate_tolerance,
)
from cfperf_kernels.ops.sum_rate import METHODS as NATIVE_METHODS
from cfperf_kernels.runtime.arrays import Array

if TYPE_CHECKING:
    from cfperf.learn.inference import ModelSource

METHODS = (*NATIVE_METHODS, "sunet")


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The precoder of each drop. ``...`` stands for the channel's batch axes.

    Attributes:
        precoder: ``[..., ap, ap_ant, stream]``, complex, in √W, with the streams ordered by user.
            Always feasible.
        rate: ``[..., user]`` in bit/s/Hz.
        objective: ``[...]``, the weighted sum rate in bit/s/Hz.
        converged: ``[...]``, boolean, whether the stopping rule was met.
        iterations: ``[...]``, the number of iterations over all runs.
        trace: ``[..., iteration]`` in bit/s/Hz, the best objective so far; None unless requested.
        dual: ``[..., limit]``, the relative Lagrange multipliers of the power constraints, which
            `warm_start` reads.
        status: ``[...]``, int32 values of `Status`, the reason why the method stopped. No method
            proves global optimality, and the linear precoders report ``Status.UNCHECKED``.

    Example:
        >>> from cfperf import beamforming
        >>> result = beamforming.solve(beamforming.scenario("sunet", drops=2))
        >>> result.rate.shape, beamforming.Status(result.status[0]).name
        ((2, 16), 'CONVERGED')
    """

    precoder: Array
    rate: Array
    objective: Array
    converged: Array
    iterations: Array
    trace: Array = None
    dual: Array = None
    status: Array = None

    def __repr__(self) -> str:
        return format_result(self, "precoder")


def solve(
    channel: Channel,
    method: str = "dual",
    *,
    weights: Array = None,
    streams: int = 1,
    starts: int | None = None,
    tol: float = 1e-4,
    max_iterations: int | None = None,
    warm_start: Result | Array = None,
    trace: bool = False,
    model: "ModelSource" = None,
    threads: int | None = None,
) -> Result:
    """Maximize the weighted sum rate in every drop of a channel.

        maximize    Σ_k weights[k] · rate[k]
        subject to  the per-AP, per-antenna and total power constraints of `channel`,

    where `rates` defines the rate, and the precoder is zero outside the serving mask.

    The problem is not convex. Where interference can create local optima, the default method
    searches over the set of served users. To within `tol`, its objective is never below that of the
    best single user, regularized zero forcing (RZF) or zero forcing (ZF).

    Args:
        channel: the channels ``[..., user, user_ant, ap, ap_ant]``, noise and power constraints.
        method: "dual", "wmmse" (with momentum), "wmmse-plain", the linear "rzf", "zf" and "mrt",
            or the learned "sunet", which needs torch and is differentiable. Unless `max_iterations`
            is given or an input requires gradients, the dual solver repairs each of its drops
            that has a large optimality residual.
        weights: ``[..., user]``, the non-negative weight of each user's rate; by default 1.
        streams: the number of data streams per user, at most its number of antennas.
        starts: for the dual solver. 1 gives a single run, with no search and no comparison with
            the baselines. A larger value adds ``starts - 1`` runs to the default.
        tol: the relative change in rate at which a run has converged.
        max_iterations: for each run, by default 2,000. It also bounds the search, to about
            15 times as many in total.
        warm_start: a result or precoder for a similar channel. The solution is never worse than
            it. If the run from it converges, no search follows.
        trace: whether to record the objective after each iteration, which doubles the time.
        model: for "sunet", a module, a weights file, or a pretrained model's name.
        threads: the number of CPU threads; by default, all CPUs that the process may use.

    Returns:
        A `Result` with a feasible precoder, the rates in bit/s/Hz and a `Status` for each drop.

    Raises:
        TypeError: `channel` is not a `Channel`.
        ValueError: an option is out of range or does not apply to `method`, "zf" has more streams
            than transmit antennas, or the SNR overflows double precision.

    Example:
        >>> from cfperf import beamforming
        >>> channel = beamforming.scenario("sunet", drops=10)
        >>> best, rzf = beamforming.solve(channel), beamforming.solve(channel, "rzf")
        >>> bool((best.objective > rzf.objective).all()), best.precoder.shape
        (True, (10, 16, 4, 16))
    """
    if not isinstance(channel, Channel):
        raise TypeError(f"solve takes a beamforming.Channel, not {type(channel).__name__}")
    method, streams = (
        validate_choice("method", method, METHODS),
        validate_integer("streams", streams),
    )
    if (
        starts is not None
        and (starts := validate_iteration_limit("starts", starts, 1)) > 1
        and method != "dual"
    ):
        raise ValueError(f"starts is for the dual solver, not for {method!r}")
    weights = validate_constant("weights", weights, {"user": channel.users}, channel.h)
    tol, iteration_limit = (
        validate_tolerance(tol),
        validate_iteration_limit("max_iterations", max_iterations, 2000),
    )
    if method == "sunet":
        options = {"streams above 1": streams > 1, "warm_start": warm_start is not None}
        for name, is_set in (options | {"trace": trace}).items():
            if is_set:
                raise ValueError(f"method 'sunet' does not support {name}; method 'dual' does")
        require_torch("method 'sunet'")
        from cfperf.beamforming.nn.solver import solve_by_network

        max_iterations = None if max_iterations is None else iteration_limit
        return solve_by_network(channel, model, weights, max_iterations, threads)
    if model is not None:
        raise ValueError(f"model is for method 'sunet', not for {method!r}")
    antenna_count = channel.aps * channel.ap_antennas
    if method == "zf" and channel.users * streams > antenna_count:
        raise ValueError(
            f"zf cannot separate {channel.users * streams} streams with {antenna_count} transmit "
            "antennas; use rzf or dual"
        )
    start = multipliers = None
    if warm_start is not None:
        initial_precoder = warm_start.precoder if isinstance(warm_start, Result) else warm_start
        start = validate_precoder(channel, initial_precoder, "warm_start")
        validate_shape("warm_start", start, {"stream": channel.users * streams}, exactly=True)
        multipliers = warm_start.dual if isinstance(warm_start, Result) else None
    run = functools.partial(
        cfperf_kernels.sum_rate,
        channel.h,
        channel.noise,
        method,
        ap_power=channel.ap_power,
        antenna_power=channel.antenna_power,
        total_power=channel.total_power,
        serving=channel.serving,
        weights=weights,
        streams=streams,
        starts=starts,
        tol=tol,
        max_iterations=iteration_limit,
        start=start,
        start_prices=multipliers,
        threads=threads,
    )
    solution = run()
    raise_on_overflow(solution.rate)
    if trace:  # the same run again, now that its length is known
        solution = run(trace_length=max([1, *solution.iterations.reshape(-1).tolist()]))
    return Result(
        *solution[:5], solution.trace if trace else None, solution.prices, solution.status
    )
