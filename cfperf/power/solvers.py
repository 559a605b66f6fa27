"""Power allocation: the `solve` entry point and its result."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import cfperf_kernels
from cfperf.power.evaluation import OBJECTIVES, validate_allocation, validate_weights
from cfperf.power.network import Network, is_uplink
from cfperf.problem import format_result, raise_on_overflow
from cfperf.problem.validation import (
    require_torch,
    validate_choice,
    validate_iteration_limit,
    validate_tolerance,
)
from cfperf_kernels.runtime.arrays import Array, as_array

if TYPE_CHECKING:
    from cfperf.learn.inference import ModelSource

METHODS = ("dual", "apg", "apg-plain", "equal", "transformer")


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The power allocation of each drop. ``...`` stands for the network's batch axes.

    Attributes:
        power: ``[..., ap, user]`` in watts, or ``[..., user]`` on the uplink. Always feasible.
        se: ``[..., user]``, spectral efficiency (SE) in bit/s/Hz, pilot overhead included.
        objective: ``[...]`` in bit/s/Hz, as `objective_value` defines it.
        upper_bound: ``[...]`` in bit/s/Hz, a proven bound on the optimal objective, or infinity if
            the method has none.
        converged: ``[...]``, boolean, whether the method's stopping rule was met.
        iterations: ``[...]``, the number of iterations.
        unserved: ``[..., user]``, true for users that no AP reaches. The objective excludes them.
        dual: the state of the downlink dual solver, which `warm_start` reads; otherwise None.
        status: ``[...]``, int32 values of `Status`, the reason why the method stopped.
            ``Status.CERTIFIED`` proves that the allocation is within `tol` of the optimum.

    Example:
        >>> from cfperf import power
        >>> net = power.scenario("thesis-c0", drops=4)
        >>> result = power.solve(net)
        >>> result.se.shape, power.Status(result.status[0]).name
        ((4, 4), 'CERTIFIED')
    """

    power: Array
    se: Array
    objective: Array
    upper_bound: Array
    converged: Array
    iterations: Array
    unserved: Array
    dual: Array = None
    status: Array = None

    def __repr__(self) -> str:
        return format_result(self, "power")


def solve(
    net: Network,
    method: str | None = None,
    *,
    objective: str = "max-min",
    link: str = "downlink",
    weights: Array = None,
    tol: float | None = None,
    max_iterations: int | None = None,
    warm_start: Result | Array = None,
    model: "ModelSource" = None,
    threads: int | None = None,
) -> Result:
    """Allocate transmit power in every drop of a network.

    With the default objective, the downlink problem for the powers ``P[m,k]`` is

        maximize    min_k SINR[k] / weights[k]
        subject to  Σ_k P[m,k] ≤ ap_power[m] for every AP m, and P ≥ 0,

    where P is zero outside the serving mask, and `spectral_efficiency` defines the SINR. On the
    uplink, each user's power is at most its `user_power`. The "dual" method finds the global
    max-min optimum and proves it with `Result.upper_bound`. Accelerated projected gradient ("apg")
    also handles the other objectives, for which its solution may be a local optimum.

    Args:
        net: the drops, with their gains ``[..., ap, user]``, power constraints and pilots.
        method: "dual" (max-min only, and its default), "apg" (the default for the other
            objectives), "apg-plain" (unpreconditioned, on a smooth minimum), "equal", or the
            learned "transformer" (downlink max-min only), which needs torch and is differentiable.
            It continues with "dual" on each drop under 90% of its `upper_bound`, unless
            `max_iterations` is given or an input requires gradients.
        objective: "max-min", "sum-se" or "proportional-fair".
        link: "downlink" or "uplink".
        weights: ``[..., user]``. Max-min equalises SINR / weight; the others weight the SE.
        tol: for max-min by "dual" or "apg", the proven relative gap in SINR at which to stop.
            Otherwise, the relative gain over ten steps. 1e-4 by default.
        max_iterations: 2,000 by default.
        warm_start: the result for a similar network. All but the downlink "dual" take powers too.
        model: for "transformer", a module, a weights file, or a pretrained model's name.
        threads: the number of CPU threads; by default, all CPUs that the process may use.

    Returns:
        Feasible powers in watts, with each drop's SE, objective, bound and `Status`.

    Raises:
        TypeError: if `net` is not a `Network`.
        ValueError: if an option is invalid or does not apply to the method, or the SNR overflows.

    Example:
        >>> from cfperf import power
        >>> best = power.solve(power.scenario("thesis-c0", drops=100))
        >>> bool(best.converged.all()), best.power.shape
        (True, (100, 10, 4))
    """
    if not isinstance(net, Network):
        raise TypeError(f"solve takes a power.Network, not {type(net).__name__}")
    objective, uplink = validate_choice("objective", objective, OBJECTIVES), is_uplink(link)
    default = "dual" if objective == "max-min" else "apg"
    method = validate_choice("method", default if method is None else method, METHODS)
    if method in ("dual", "apg-plain", "transformer") and objective != "max-min":
        raise ValueError(f"method {method!r} is only for max-min; {objective} needs 'apg'")
    weights = validate_weights(net, weights, objective)
    iteration_limit = validate_iteration_limit("max_iterations", max_iterations, 2000)
    if method == "transformer":
        options = {"tol": tol is not None, "warm_start": warm_start is not None}
        for name, is_set in ({"the uplink": uplink} | options).items():
            if is_set:
                raise ValueError(
                    f"method 'transformer' does not support {name}; method 'dual' does"
                )
        require_torch("method 'transformer'")
        from cfperf.power.nn.solver import solve_by_network

        max_iterations = None if max_iterations is None else iteration_limit
        return solve_by_network(net, model, weights, max_iterations, threads)
    if model is not None:
        raise ValueError(f"model is for method 'transformer', not for {method!r}")
    links = net.links(net.budget(link), weights)
    start = (
        None if warm_start is None else _get_initial_point(net, warm_start, method == "dual", link)
    )
    tol = validate_tolerance(1e-4 if tol is None else tol)
    if method == "dual":
        kernel = cfperf_kernels.uplink_max_min if uplink else cfperf_kernels.max_min
        solution = kernel(
            links,
            prelog=net.prelog,
            tol=tol,
            max_iterations=iteration_limit,
            start=start,
            threads=threads,
        )
    else:
        solution = cfperf_kernels.apg(
            links,
            "soft-min" if method == "apg-plain" else objective,
            uplink=uplink,
            prelog=net.prelog,
            tol=tol,
            max_iterations=0 if method == "equal" else iteration_limit,
            start=None if method == "equal" else start,
            threads=threads,
        )
    raise_on_overflow(solution.se)
    return Result(*solution)


def _get_initial_point(net: Network, warm_start: Result | Array, dual: bool, link: str) -> Array:
    """Return the kernel's `start`: the dual state for the downlink dual solver, else powers."""
    power = validate_allocation(
        net, warm_start.power if isinstance(warm_start, Result) else warm_start, link, "warm_start"
    )
    if not dual or is_uplink(link):
        return power
    if not isinstance(warm_start, Result) or warm_start.dual is None:
        raise ValueError("warm_start for the downlink dual solver must be one of its own results")
    return as_array("warm_start", warm_start.dual, "real")
