"""Urban test networks for the transformer, drawn independently of its training data."""

import numpy as np

from cfperf import power


def build_urban_networks(seed, drop_count, aps, users, threshold=0.0, nonzero_count=None):
    """3GPP UMi gains on a square kilometre, zero below `threshold` or outside the strongest."""
    rng = np.random.default_rng(seed)
    ap_positions = rng.uniform(0, 1000, (drop_count, aps, 1, 2))
    offsets = ap_positions - rng.uniform(0, 1000, (drop_count, 1, users, 2))
    distance = np.sqrt((offsets**2).sum(-1) + 100)
    gain = 10**-3.05 * distance**-3.67 * 10 ** (0.4 * rng.standard_normal(distance.shape))
    if nonzero_count:
        threshold = np.sort(gain, 1)[:, [-nonzero_count]]
    return power.Network(
        np.where(gain >= threshold, gain, 0),
        antennas=4,
        noise=4e-13,
        ap_power=0.2,
        pilot_power=0.1,
        pilots=rng.integers(users // 2, size=(drop_count, users)),
        pilot_length=users // 2,
        coherence_length=200,
    )
