"""Power control by accelerated projected gradient ascent."""

from cfperf_kernels.runtime.arrays import Array
from cfperf_kernels.runtime.links import Allocation, Links, run_power_control
from cfperf_kernels.runtime.operation import Operation

GOALS = ("max-min", "sum-se", "proportional-fair", "soft-min")
OPERATION = Operation("apg")
UPLINK_OPERATION = Operation("uplink_apg")


def apg(
    links: Links,
    goal: str = "max-min",
    *,
    uplink: bool = False,
    prelog: float = 1.0,
    tol: float = 1e-4,
    max_iterations: int = 2000,
    start: Array = None,
    threads: int | None = None,
) -> Allocation:
    """Ascend from the powers `start`, or from equal power, which ``max_iterations=0`` returns.

    Args:
        links: the networks, with a budget for each AP, or for each user on the uplink.
        goal: one of `GOALS`. "soft-min" is a smooth minimum of the SE, without preconditioning.
        uplink: whether the users transmit.
        prelog: the fraction of the coherence block that carries data.
        tol: for "max-min", the proven relative gap in SINR at which to stop. The other goals stop
            when ten steps gain less than `tol`.
        max_iterations: the limit on gradient steps.
        start: powers, ``[..., ap, user]`` or ``[..., user]``.
        threads: by default, all CPUs that the process may use.

    Returns:
        Feasible powers. For "max-min" and "soft-min", `upper_bound` bounds the max-min optimum.

    Raises:
        ValueError: if `goal` is unknown, or the shapes do not broadcast.

    Example:
        >>> links = Links([[4, 1], [1, 2]], budget=1, noise=1, ap_noise=1, pilot_energy=2)
        >>> round(float(apg(links, "soft-min").upper_bound), 2)
        0.7
    """
    if goal not in GOALS:
        raise ValueError(f"goal must be one of {', '.join(GOALS)}, not {goal!r}")
    return run_power_control(
        UPLINK_OPERATION if uplink else OPERATION,
        links,
        threads,
        start=start,
        prelog=prelog,
        tol=tol,
        max_iterations=max_iterations,
        goal=GOALS.index(goal),
    )
