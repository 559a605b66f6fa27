"""Channel families whose sum rate has poor local optima, and reference rates for them."""

import itertools
from functools import partial

import numpy as np

from cfperf import beamforming

#: Every subset of users is solved up to this user count.
MAX_EXHAUSTIVE_USER_COUNT = 8


def sample_normal(rng, *shape):
    return rng.normal(size=(*shape, 2)) @ [1, 1j] / np.sqrt(2)


def sample_interference(rng, drops, links, antennas=1, cross_gain=1.0, streams=1):
    """Each transmitter serves its own receiver."""
    serving = np.eye(links, dtype=bool)
    h = sample_normal(rng, drops, links, antennas, links, antennas)
    h *= np.sqrt(np.where(serving, 1, cross_gain))[:, None, :, None]
    return h, serving, {"streams": streams}


def sample_line_of_sight(rng, drops, users, antennas):
    """One uniform linear array, with users in a sector of 120 degrees."""
    angle = rng.uniform(-np.pi / 3, np.pi / 3, (drops, users, 1, 1, 1))
    phase = np.pi * np.sin(angle) * np.arange(antennas) + rng.uniform(0, 2 * np.pi, angle.shape)
    return np.exp(1j * phase), None, {}


def sample_correlated(rng, drops, users, antennas, correlation):
    """Rayleigh fading with one exponential correlation matrix for all users."""
    index = np.arange(antennas)
    root = np.linalg.cholesky(correlation ** abs(index[:, None] - index))
    return sample_normal(rng, drops, users, 1, 1, antennas) @ root.T, None, {}


def sample_cell_free(
    rng, drops, users, aps, antennas, user_antennas=1, max_weight=1.0, cluster_size=None
):
    """Urban path loss in a square of 200 m. The median user's strongest link has unit gain."""
    offset = rng.uniform(0, 200, (drops, users, 1, 2)) - rng.uniform(0, 200, (drops, 1, aps, 2))
    distance = np.hypot(np.linalg.norm(offset, axis=-1), 10)
    gain = distance**-3.67 * 10 ** (0.4 * rng.normal(size=distance.shape))
    gain /= np.median(gain.max(-1), axis=-1)[:, None, None]
    h = sample_normal(rng, drops, users, user_antennas, aps, antennas)
    rank = np.argsort(np.argsort(-gain, axis=-1), axis=-1)
    serving = None if cluster_size is None else (rank < cluster_size).mT
    weights = max_weight ** rng.random((drops, users))
    return h * np.sqrt(gain)[:, :, None, :, None], serving, {"weights": weights}


FAMILIES = {
    "interference, 4 links": partial(sample_interference, links=4, cross_gain=0.1),
    "interference, 8 links": partial(sample_interference, links=8, cross_gain=0.1),
    "MIMO interference, 3 links of 2 x 2": partial(sample_interference, links=3, antennas=2),
    "MIMO interference, 3 links of 4 x 4, 2 streams": partial(
        sample_interference, links=3, antennas=4, streams=2
    ),
    "MIMO interference, 4 links of 2 x 2": partial(sample_interference, links=4, antennas=2),
    "line of sight, 16 antennas, 8 users": partial(sample_line_of_sight, users=8, antennas=16),
    "line of sight, 32 antennas, 24 users": partial(sample_line_of_sight, users=24, antennas=32),
    "correlation 0.95, 8 antennas, 6 users": partial(
        sample_correlated, users=6, antennas=8, correlation=0.95
    ),
    "weights 1 to 10, 4 APs of 1 antenna, 8 users": partial(
        sample_cell_free, users=8, aps=4, antennas=1, max_weight=10.0
    ),
    "overload, 4 APs of 2 antennas, 16 users": partial(
        sample_cell_free, users=16, aps=4, antennas=2
    ),
    "user-centric, 2 of 6 APs of 2 antennas, 6 users": partial(
        sample_cell_free, users=6, aps=6, antennas=2, cluster_size=2
    ),
    "user-centric, 3 of 12 APs of 2 antennas, 12 users": partial(
        sample_cell_free, users=12, aps=12, antennas=2, cluster_size=3
    ),
    "user-centric, 2 of 8 APs of 2 antennas, 10 users of 2 antennas": partial(
        sample_cell_free, users=10, aps=8, antennas=2, user_antennas=2, cluster_size=2
    ),
}


def sample_problem(family, snr_db, drops, seed):
    """Return a channel with unit AP power, and the keyword arguments of `solve` for it."""
    h, serving, options = FAMILIES[family](np.random.default_rng([seed, snr_db]), drops)
    channel = beamforming.Channel(h, noise=10 ** (-snr_db / 10), ap_power=1.0, serving=serving)
    return channel, {"weights": np.ones(h.shape[:2]), "streams": 1} | options


def compute_subset_rate(channel, subsets, weights, streams):
    """The best objective of one dual run on each subset, a vector of 0 and 1 over the users."""
    results = (
        beamforming.solve(channel, weights=weights * subset, streams=streams, starts=1, threads=1)
        for subset in subsets
    )
    return np.max([result.objective for result in results], axis=0)


def compute_zf_rate(rows, weights, ap_count):
    """ZF on `rows[..., user, antenna]` at unit noise and AP power, with water-filling."""
    gram = rows @ rows.conj().mT
    ridge = 1e-13 * np.trace(gram, axis1=-2, axis2=-1)[..., None, None] * np.eye(gram.shape[-1])
    beams = rows.conj().mT @ np.linalg.inv(gram + ridge)
    cost = (abs(beams) ** 2).sum(-2)
    active = np.ones(cost.shape, dtype=bool)
    for _ in range(cost.shape[-1]):
        level = (ap_count + (cost * active).sum(-1)) / (weights * active).sum(-1)
        power = np.maximum(weights * level[..., None] - cost, 0) * active
        active = power > 0
    beams *= np.sqrt(power / cost)[..., None, :]
    peak = (abs(beams) ** 2).reshape(*cost.shape[:-1], ap_count, -1).sum(-1).max(-1)
    received = abs(rows @ beams) ** 2
    signal = np.diagonal(received, axis1=-2, axis2=-1)
    return (weights * np.log2(1 + signal / (peak[..., None] + received.sum(-1) - signal))).sum(-1)


def compute_greedy_zf_rate(channel, weights):
    """Add the best user while the ZF rate rises. For single-antenna users without a mask."""
    rates = np.zeros(len(channel.h))
    scaled = channel.h.reshape(len(rates), channel.users, -1) / np.sqrt(channel.noise)[..., None]
    for drop, rows in enumerate(scaled):
        selected = []
        while len(selected) < min(rows.shape):
            subsets = np.array([[*selected, k] for k in range(len(rows)) if k not in selected])
            candidates = compute_zf_rate(rows[subsets], weights[drop, subsets], channel.aps)
            if candidates.max() <= rates[drop]:
                break
            rates[drop], selected = candidates.max(), list(subsets[candidates.argmax()])
    return rates


def compute_reference_rate(channel, weights, streams):
    """The best of 32 starts, WMMSE, and where they apply all user subsets and greedy ZF."""
    options = {"weights": weights, "streams": streams, "threads": 1}
    rates = [
        beamforming.solve(channel, starts=32, **options).objective,
        beamforming.solve(channel, "wmmse", **options).objective,
    ]
    if channel.users <= MAX_EXHAUSTIVE_USER_COUNT:
        subsets = list(itertools.product((0, 1), repeat=channel.users))[1:]
        rates.append(compute_subset_rate(channel, subsets, weights, streams))
    if channel.serving is None and channel.h.shape[-3] == 1:
        rates.append(compute_greedy_zf_rate(channel, weights))
    return np.max(rates, axis=0)
