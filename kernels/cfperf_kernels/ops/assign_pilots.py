"""Assignment of orthogonal pilots."""

from cfperf_kernels.runtime.arrays import Array
from cfperf_kernels.runtime.links import Links
from cfperf_kernels.runtime.operation import Operation

METHODS = ("greedy", "least-contaminated", "guided")
OPERATION = Operation("assign_pilots")


def assign_pilots(
    links: Links, pilot_count: int, method: str = "guided", *, threads: int | None = None
) -> Array:
    """Assign an orthogonal pilot to each user, so as to limit pilot contamination.

    Args:
        links: the networks. "greedy" improves ``links.pilots``; the other methods ignore it.
        pilot_count: the number of orthogonal pilots.
        method: one of `METHODS`. "guided" runs only on the CPU.
        threads: CPU threads; by default, all that the process may use.

    Returns:
        Pilot indices ``[..., user]`` in ``range(pilot_count)``.

    Raises:
        ValueError: if `method` is unknown, or `pilot_count` is less than 1.

    Example:
        >>> links = Links([[4, 1], [1, 2]], budget=1, noise=1, ap_noise=1, pilot_energy=2)
        >>> sorted(assign_pilots(links, 2).tolist())
        [0, 1]
    """
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    if pilot_count < 1:
        raise ValueError(f"pilot_count must be at least 1, not {pilot_count}")
    settings = {"overlap": None, "pilot_count": pilot_count, "method": METHODS.index(method)}
    return OPERATION.run(links._asdict() | settings, threads)[0]
