"""Seeded random edge cases: gains across 200 dB, zeros, duplicates, overload, masks."""

import numpy as np

from cfperf import beamforming, power


def _sample_gain(rng, shape):
    range_db = rng.choice([10, 40, 100, 200])
    center_db = rng.uniform(-30, 40, (shape[0],) + (1,) * (len(shape) - 1))
    gain = 10 ** ((center_db + rng.uniform(-range_db / 2, range_db / 2, shape)) / 10)
    return gain * (rng.random(shape) < rng.choice([1, 1, 0.5, 0.15]))


def _sample_mask(rng, shape):
    return rng.random(shape) < rng.uniform(0.2, 0.9) if rng.random() < 0.3 else None


def _sample_constant(rng, shape, zeros=0.0):
    if rng.random() < 0.6:
        return 1.0
    return 10 ** rng.uniform(-1, 1, shape) * (rng.random(shape) >= zeros)


def generate_networks(seed, drops):
    """Return a `Network` of random dimensions, and user weights."""
    rng = np.random.default_rng(seed)
    ap_count, user_count = rng.integers(1, 34), rng.integers(1, 20)
    gain = _sample_gain(rng, (drops, ap_count, user_count))
    if rng.random() < 0.2:
        gain = gain[..., rng.integers(user_count, size=user_count)]
    length = int(rng.integers(1, user_count + 1))
    if rng.random() < 0.2:
        pilots = {"pilot_sequences": rng.standard_normal((drops, length, user_count, 2)) @ [1, 1j]}
    else:
        pilots = {"pilots": rng.integers(length, size=(drops, user_count))}
    net = power.Network(
        gain,
        noise=_sample_constant(rng, (drops, user_count)),
        ap_noise=_sample_constant(rng, (drops, ap_count)),
        ap_power=_sample_constant(rng, (drops, ap_count), zeros=0.1),
        user_power=_sample_constant(rng, (drops, user_count), zeros=0.1),
        pilot_power=_sample_constant(rng, (drops, user_count)),
        pilot_length=length,
        coherence_length=200,
        antennas=int(rng.choice([1, 4, 64])),
        serving=_sample_mask(rng, gain.shape),
        **pilots,
    )
    return net, _sample_constant(rng, (drops, user_count))


def generate_channels(seed, drops):
    """Return a `Channel` of random dimensions, and keyword arguments for `solve`."""
    rng = np.random.default_rng(seed)
    user_count, user_antenna_count, ap_count, ap_antenna_count = (
        int(rng.integers(1, max_count + 1)) for max_count in (9, 3, 6, 3)
    )
    fading = rng.standard_normal(
        (drops, user_count, user_antenna_count, ap_count, ap_antenna_count, 2)
    ) @ [1, 1j]
    h = fading * np.sqrt(_sample_gain(rng, (drops, user_count, 1, ap_count, 1)))
    if rng.random() < 0.2:
        h = h[:, rng.integers(user_count, size=user_count)]
    channel = beamforming.Channel(
        h.astype(np.complex64 if rng.random() < 0.3 else complex),
        noise=_sample_constant(rng, (drops, user_count)),
        ap_power=_sample_constant(rng, (drops, ap_count), zeros=0.1),
        antenna_power=_sample_constant(rng, (drops, ap_count, ap_antenna_count))
        if rng.random() < 0.2
        else None,
        total_power=rng.uniform(0.5, ap_count) if rng.random() < 0.2 else None,
        serving=_sample_mask(rng, (drops, ap_count, user_count)),
    )
    streams = int(rng.integers(1, user_antenna_count + 1))
    return channel, {
        "weights": _sample_constant(rng, (drops, user_count), zeros=0.1),
        "streams": streams,
    }
