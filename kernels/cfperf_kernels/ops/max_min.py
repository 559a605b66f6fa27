"""Certified max-min power control."""

from collections.abc import Sequence

from cfperf_kernels.runtime.arrays import Array, as_array, get_namespace, to_numpy
from cfperf_kernels.runtime.links import Allocation, Links, run_power_control
from cfperf_kernels.runtime.operation import Arguments, Operation
from cfperf_kernels.runtime.status import Status


def solve_stalled_on_cpu(arguments: Arguments, outputs: Sequence[Array]) -> None:
    """Solve the stalled drops of a call on tensors again with NumPy, in place.

    The GPU has no interior-point stage, so the rare drops that need it visit the CPU.
    """
    failed = Allocation(*outputs).status == int(Status.STALLED)
    if not failed.any():
        return
    xp, chosen = get_namespace(failed), dict(arguments)
    for name, axes, _, _ in OPERATION.inputs:
        if (array := arguments[name]) is not None:
            core = ((1,) * len(axes) + tuple(array.shape))[array.ndim :]
            chosen[name] = to_numpy(xp.broadcast_to(array, (*failed.shape, *core))[failed])
    for output, values in zip(outputs, OPERATION.run(chosen, None), strict=True):
        output[failed] = xp.asarray(values, device=failed.device)


OPERATION = Operation("max_min", solve_stalled_on_cpu)
DEVICE_OPERATION = Operation("max_min_ex", native_name="max_min")
UPLINK_OPERATION = Operation("uplink_max_min")


def max_min(
    links: Links,
    *,
    prelog: float = 1.0,
    tol: float = 1e-4,
    max_iterations: int = 2000,
    start: Array = None,
    cpu_fallback: bool = True,
    threads: int | None = None,
) -> Allocation:
    """Maximise the least downlink SINR / weight, until the proven relative gap is at most `tol`.

    Args:
        links: the networks, with a budget for each AP.
        prelog: the fraction of the coherence block that carries data.
        tol: the relative gap in SINR at which a drop is `Status.CERTIFIED`.
        max_iterations: the limit for all stages together. One iteration already gives a bound.
        start: ``[..., 2 * user + ap]``, the `dual` of an earlier solution.
        cpu_fallback: on a GPU, whether to wait for the device and finish the rare stalled drops
            on the CPU. If false, the call never waits, and those drops keep `Status.STALLED`.
        threads: by default, all CPUs that the process may use.

    Returns:
        Feasible powers ``[..., ap, user]``, with a proven `upper_bound` whatever the `status`.

    Raises:
        ValueError: if the shapes do not broadcast.

    Example:
        >>> links = Links([[4, 1], [1, 2]], budget=1, noise=1, ap_noise=1, pilot_energy=2)
        >>> best = max_min(links)
        >>> bool(best.converged), round(float(best.objective), 2)
        (True, 0.7)
    """
    if not hasattr(links.gain, "shape"):
        links = links._replace(gain=as_array("gain", links.gain, "real"))
    aps, users = (0, 0, *links.gain.shape)[-2:]
    return run_power_control(
        OPERATION if cpu_fallback else DEVICE_OPERATION,
        links,
        threads,
        start=start,
        prelog=prelog,
        tol=tol,
        max_iterations=max_iterations,
        dual=2 * users + aps,
    )


def uplink_max_min(
    links: Links,
    *,
    prelog: float = 1.0,
    tol: float = 1e-4,
    max_iterations: int = 2000,
    start: Array = None,
    threads: int | None = None,
) -> Allocation:
    """Maximise the minimum uplink SINR / weight under maximum-ratio combining.

    Args:
        links: the networks, with a budget for each user.
        prelog: the fraction of the coherence block that carries data.
        tol: the relative gap in SINR at which a drop is `Status.CERTIFIED`.
        max_iterations: the iteration limit.
        start: initial powers, ``[..., user]``.
        threads: CPU threads; by default, all that the process may use.

    Returns:
        Feasible powers ``[..., user]``, with a proven `upper_bound`.

    Raises:
        ValueError: if the shapes do not broadcast.

    Example:
        >>> links = Links([[1.0]], budget=1, noise=1, ap_noise=1, pilot_energy=1)
        >>> uplink_max_min(links).power.round(3).tolist()
        [1.0]
    """
    return run_power_control(
        UPLINK_OPERATION,
        links,
        threads,
        start=start,
        prelog=prelog,
        tol=tol,
        max_iterations=max_iterations,
    )
