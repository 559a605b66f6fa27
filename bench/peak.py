"""The arithmetic and memory traffic that each algorithm needs, and what the processor can do.

A real multiplication or addition is one operation. Comparisons, roots, logarithms, random bits and
terms of lower order are not counted, so the fraction of peak is an underestimate.
"""

from typing import NamedTuple

import numpy as np

PRODUCT_ORDER = 768


class Work(NamedTuple):
    """A call's operations in float32 and in float64, and the bytes of its inputs and outputs."""

    single: float
    double: float
    traffic: float


def create_probes(work):
    """Name: (call, amount). A large matrix product, and a copy with the footprint of `work`."""
    a, b, out = np.ones((3, PRODUCT_ORDER, PRODUCT_ORDER), np.float32)
    source, target = np.ones((2, int(work.traffic) // 2), np.uint8)
    return {
        "flops": (lambda: np.matmul(a, b, out=out), 2 * PRODUCT_ORDER**3),
        "bandwidth": (lambda: np.copyto(target, source), work.traffic),
    }


def compute_min_seconds(work, flops, bandwidth):
    """For the arithmetic, in which a vector holds half as many doubles, and for the traffic."""
    return (work.single + 2 * work.double) / flops, work.traffic / bandwidth


def format_peak_fraction(work, seconds, flops, bandwidth):
    """Format the minimum time at these rates as a fraction of `seconds`, with the limiting rate."""
    arithmetic, memory = compute_min_seconds(work, flops, bandwidth)
    bound = "FLOP/s" if arithmetic > memory else f"{bandwidth / 1e9:.0f} GB/s"
    return f"{max(arithmetic, memory) / seconds:.0%} of {bound}"


def count_hermitian_solve_work(a, b):
    """Cholesky takes n³/3, and each right-hand side 2n². One triangle of `a` is read."""
    batch, n, sides = b.shape
    operations = batch * (n**3 / 3 + 2 * n**2 * sides) * (4 if np.iscomplexobj(a) else 1)
    traffic = a.nbytes * (n + 1) / (2 * n) + 2 * b.nbytes
    return Work(operations, 0, traffic) if a.real.itemsize == 4 else Work(0, operations, traffic)


def _count_links(net):
    """For each drop, the links, and the links times the other users on their pilot."""
    pairs = (net.pilots[:, :, None] == net.pilots[:, None, :]).sum((1, 2)) - net.users
    return net.aps * net.users, net.aps * pairs


def count_sinr_work(net, power):
    """Channel estimates, then the signal, the pilot contamination and the other interference."""
    links, shared = _count_links(net)
    return Work(0, np.sum(8 * links + 4 * shared), net.gain.nbytes + power.nbytes)


def count_max_min_work(net, result):
    """Per link and step: multipliers 2, water-filling 4, SINR 6, bound 4; 10 per co-pilot link."""
    links, shared = _count_links(net)
    steps = np.sum(result.iterations * (16.0 * links + 10 * shared))
    return count_sinr_work(net, result.power)._replace(single=steps)


def count_apg_work(net, result):
    """Per link and step: values 12, gradient 13, projection 11, momentum 3; 6 per co-pilot link."""
    links, shared = _count_links(net)
    steps = np.sum(result.iterations * (39.0 * links + 6 * shared))
    return count_sinr_work(net, result.power)._replace(single=steps)


def count_uplink_work(net, result):
    """One product forms the users' coupling, and each step multiplies a vector by it."""
    evaluation = count_sinr_work(net, result.power)
    products = np.sum(2.0 * net.users**2 * (net.aps + result.iterations))
    return evaluation._replace(double=evaluation.double + products)


def count_rates_work(channel, precoder):
    """The product of the channel and the precoder."""
    return Work(0, 8 * channel.h.size * precoder.shape[-1], channel.h.nbytes + precoder.nbytes)


def count_sum_rate_work(channel, result, method):
    """Every step builds and inverts a Gram matrix. WMMSE is counted at one such solve a step."""
    t, s, n = channel.aps * channel.ap_antennas, result.precoder.shape[-1], channel.user_antennas
    matching, product = 8 * n * t * s, 8 * t * s**2
    if channel.serving is None and s <= t:
        solve, loads = product / 2 + 4 * s**3, product + 8 * s**3
    else:  # through the antennas: one system in all, or one for each user's cluster
        masked = channel.serving is not None
        size = channel.ap_antennas * channel.serving.sum(-2).mean() if masked else t
        systems = (channel.users if masked else 1) * (4 * size**2 * s + 4 * size**3 / 3)
        solve, loads = systems + 8 * size**2 * s + 8 * size * s**2, product
    step = {"dual": 2 * matching + solve + loads, "wmmse": matching + solve + (1 + n) * product}
    start = matching + solve + product
    steps = np.sum(start + result.iterations * float(step.get(method, 0)))
    return count_rates_work(channel, result.precoder)._replace(single=steps)
