"""What the power-control kernels accept and return."""

from typing import Any, NamedTuple

from cfperf_kernels.runtime.arrays import Array
from cfperf_kernels.runtime.operation import Operation


class Links(NamedTuple):
    """A batch of networks, in any one consistent system of units. Batch axes broadcast.

    The kernels check shapes and types but not values, which must be finite and not negative, with
    positive noise and pilot energy. Anything else gives a solution flagged as not converged.

    Example:
        >>> Links([[4, 1], [1, 2]], budget=1, noise=1, ap_noise=1, pilot_energy=2).pilots is None
        True
    """

    gain: Array  #: ``[..., ap, user]``
    budget: Array  #: ``[..., ap]`` on the downlink, ``[..., user]`` on the uplink
    noise: Array  #: ``[..., user]``, at the users
    ap_noise: Array  #: ``[..., ap]``, at the APs
    pilot_energy: Array  #: ``[..., user]``, pilot length times pilot power
    antennas: float = 1  #: of each AP
    pilots: Array = None  #: ``[..., user]``; equal labels share a pilot
    overlap: Array = None  #: or ``[..., user, user]``, squared inner products of unit pilots
    serving: Array = None  #: ``[..., ap, user]``
    weights: Array = None  #: ``[..., user]``


class Allocation(NamedTuple):
    """Powers with their quality. The first four fields are in double precision."""

    power: Array  #: ``[..., ap, user]`` on the downlink, ``[..., user]`` on the uplink
    se: Array  #: ``[..., user]``, ``prelog * log2(1 + SINR)``
    objective: Array  #: ``[...]``
    upper_bound: Array  #: ``[...]``, on the objective; infinite where there is none
    converged: Array  #: ``[...]``
    iterations: Array  #: ``[...]``
    unserved: Array  #: ``[..., user]``, users that no AP reaches
    dual: Array = None  #: ``[..., 2 * user + ap]``, from `max_min`, for a warm start
    status: Array = None  #: ``[...]``, int32 values of `Status`


def run_power_control(
    operation: Operation, links: Links, threads: int | None, **arguments: Any
) -> Allocation:
    """Run one of the native power-control operations."""
    arguments.update(zip(Links._fields, links, strict=False))
    *outputs, status = operation.run(arguments, threads)
    return Allocation(*outputs, status=status)  # type: ignore[misc]
