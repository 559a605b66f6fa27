"""Pilot assignment and user-centric AP association."""

import math
from typing import Any

import cfperf_kernels
from cfperf.power.network import Network
from cfperf.problem.validation import validate_choice, validate_integer
from cfperf_kernels.ops.draw import draw_labels
from cfperf_kernels.runtime.arrays import Array, get_namespace, is_tensor

PILOT_METHODS = ("guided", "random", "greedy", "least-contaminated")


def assign_pilots(
    net: Network,
    method: str = "guided",
    *,
    seed: int = 0,
    first: int = 0,
    threads: int | None = None,
) -> Array:
    """Assign pilots to users so as to reduce pilot contamination.

    Args:
        net: the networks. Their current pilots are ignored.
        method: "random" draws uniform labels. "greedy" starts from those, and four times gives the
            user with the lowest SE the least contaminated pilot (Ngo et al., 2017).
            "least-contaminated" gives each user in turn the pilot with the least interference at
            its strongest AP. "guided" improves that by moves and swaps that raise the downlink
            max-min optimum.
        seed: the random seed. Random labels depend only on it and on the drop index.
        first: the index of the first drop, if the batch is a slice of a larger set.
        threads: the number of CPU threads; by default, all CPUs that the process may use.

    Returns:
        Integer labels ``[..., user]`` in ``range(pilot_length)``, for ``net.replace(pilots=...)``.

    Raises:
        ValueError: if `method` is unknown, or is "greedy" or "guided" without `ap_power`.

    Example:
        >>> from cfperf import power
        >>> net = power.scenario("thesis-c2", drops=2)
        >>> better = net.replace(pilots=power.assign_pilots(net))
        >>> bool((power.solve(better).objective > power.solve(net).objective).all())
        True
    """
    method, first = (
        validate_choice("method", method, PILOT_METHODS),
        validate_integer("first", first, 0),
    )
    xp, labels = get_namespace(net.gain), None
    is_on_gpu = is_tensor(net.gain) and net.gain.is_cuda and method != "guided"
    if method in ("random", "greedy"):
        drops = range(first, first + math.prod(net.batch_shape))
        device = net.gain.device if is_on_gpu else None
        labels = draw_labels(drops, seed, net.users, net.pilot_length, device)
        labels = labels.reshape(*net.batch_shape, net.users)
    if method != "random":
        budget = 1.0 if method == "least-contaminated" else net.budget()
        links = net.links(budget)._replace(pilots=labels, overlap=None)
        gain = xp.broadcast_to(links.gain, (*net.batch_shape, net.aps, net.users))
        fields: list[Array] = list(links._replace(gain=gain))
        inputs: list[Any] = [
            x if not is_tensor(x) else x.detach() if is_on_gpu else cfperf_kernels.to_numpy(x)
            for x in fields
        ]
        count = net.pilot_length if method == "greedy" else min(net.pilot_length, net.users)
        labels = cfperf_kernels.assign_pilots(
            cfperf_kernels.Links(*inputs), count, method, threads=threads
        )
    return xp.asarray(labels, device=net.gain.device)


def associate(net: Network, *, strongest: int | None = None, share: float | None = None) -> Array:
    """Select the APs that serve each user, by their large-scale gains.

    Ties go to the lower AP index, and links of zero gain are never selected.

    Args:
        net: the networks.
        strongest: select this number of APs with the largest gains.
        share: select the fewest APs that hold this fraction, in (0, 1], of the user's total gain.

    Returns:
        A boolean mask ``[..., ap, user]``, for ``net.replace(serving=...)``.

    Raises:
        TypeError: unless exactly one of `strongest` and `share` is given.
        ValueError: if that argument is out of range.

    Example:
        >>> from cfperf import power
        >>> net = power.scenario("thesis-c0")
        >>> power.associate(net, strongest=3).sum(axis=-2).tolist()
        [[3, 3, 3, 3]]
    """
    if (strongest is None) == (share is None):
        raise TypeError("give either strongest or share")
    if share is not None and not 0 < share <= 1:
        raise ValueError(f"share must be above 0 and at most 1, not {share}")
    xp = get_namespace(net.gain)
    gain = net.effective_gain.mT
    ordered = xp.sort(gain, axis=-1)
    if share is None:
        count = min(validate_integer("strongest", strongest), net.aps)
        weakest = ordered[..., net.aps - count, None]
    else:
        # Summing from the weakest keeps share = 1 exact.
        dropped = xp.cumulative_sum(ordered, axis=-1, dtype=xp.float64)
        kept = dropped > (1 - share) * dropped[..., -1:]
        kept[..., -1] = True
        count = kept.sum(-1)[..., None]
        weakest = xp.min(xp.where(kept, ordered, math.inf), axis=-1, keepdims=True)
    chosen = (gain >= weakest) & (gain > 0)
    if (chosen.sum(-1)[..., None] > count).any():
        tied = gain == weakest
        remaining_count = count - (gain > weakest).sum(-1)[..., None]
        chosen &= ~tied | (xp.cumulative_sum(tied, axis=-1, dtype=xp.int32) <= remaining_count)
    return chosen.mT
