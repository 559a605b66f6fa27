"""Convert problems to the inputs of the array-API reference implementations."""

import numpy as np

from cfperf_kernels.forms import sum_rate
from cfperf_kernels.ops.sinr import convert_links
from support.oracles import build_constraint_matrix


def build_reference_links(net, dtype=np.float64, link="downlink", weights=None, convert=np.asarray):
    links = convert_links(net.links(), net.gain)
    budget_count = net.users if link == "uplink" else net.aps
    links = links._replace(budget=np.broadcast_to(net.budget(link), budget_count), weights=weights)
    return links._make(
        convert(x.copy() if x.dtype == bool else x.astype(dtype))
        if isinstance(x, np.ndarray)
        else x
        for x in links
    )


def build_sum_rate_model(channel, weights=1.0, convert=np.asarray):
    """The power constraints must be the same in every drop."""
    real_dtype = channel.h.real.dtype
    noise = np.broadcast_to(channel.noise, channel.users).astype(real_dtype)[:, None, None]
    h = channel.h.reshape(*channel.h.shape[:-2], -1) / np.sqrt(noise)
    clusters = None
    if channel.serving is not None:
        allowed = np.repeat(channel.serving, channel.ap_antennas, axis=-2).mT
        clusters = sum_rate.clusters_of(convert(allowed))
    weights = np.broadcast_to(weights, channel.users).astype(real_dtype)[:, None]
    return sum_rate.Model(
        convert(h),
        convert(build_constraint_matrix(channel).astype(real_dtype)),
        convert(weights),
        clusters,
    )
