"""Small seeded problems with every optional feature on request."""

import numpy as np

from cfperf import beamforming, power

NETWORK_FEATURES = ("plain", "budgets", "mask", "sequences", "per-user", "zeros", "everything")


def make_small_network(feature="plain", seed=0, aps=7, users=5, batch=()):
    rng = np.random.default_rng(seed)

    def has_feature(name):
        return feature in (name, "everything")

    def sample_factors(*shape):
        return rng.uniform(0.3, 3, (*batch, *shape))

    def sample_link_mask():  # leaves each user one AP
        return (rng.random((*batch, aps, users)) < 0.5) | (
            np.arange(aps)[:, None] == np.arange(users) % aps
        )

    gain = 10 ** rng.uniform(-13, -9, (*batch, aps, users))
    options = {"noise": 1e-12, "pilot_power": 0.1, "ap_power": 0.5, "user_power": 0.2}
    options["pilots"] = rng.integers(3, size=(*batch, users))
    if has_feature("budgets"):
        options |= {"ap_power": sample_factors(aps), "user_power": sample_factors(users)}
    if has_feature("mask"):
        options["serving"] = sample_link_mask()
    if has_feature("sequences"):
        options |= {
            "pilots": None,
            "pilot_sequences": rng.normal(size=(*batch, 3, users, 2)) @ [1, 1j],
        }
    if has_feature("per-user"):
        options["noise"], options["ap_noise"] = (
            1e-12 * sample_factors(users),
            1e-12 * sample_factors(aps),
        )
        options["pilot_power"] = 0.1 * sample_factors(users)
    if has_feature("zeros"):
        gain = gain * sample_link_mask()
    return power.Network(gain, antennas=2, pilot_length=3, coherence_length=50, **options)


def make_small_channel(seed=0, users=4, user_antennas=2, aps=4, ap_antennas=3, batch=(), **options):
    rng = np.random.default_rng(seed)
    fading = rng.normal(size=(*batch, users, user_antennas, aps, ap_antennas, 2)) @ [1, 1j]
    h = fading * 10 ** rng.uniform(-0.4, 0.4, (*batch, users, 1, aps, 1))
    return beamforming.Channel(h, **({"noise": 0.5, "ap_power": 1.0} | options))


def make_sparse_networks(drops, aps=100, users=40):
    """95% of the gains are exactly zero, as from a ray tracer."""
    net = power.scenario("thesis-c2", drops, aps=aps, users=users)
    return net.replace(gain=net.gain * (np.random.default_rng(0).random(net.gain.shape) < 0.05))


def convert_se_to_sinr(net, se):
    return np.expm1(se * np.log(2) / net.prelog)
