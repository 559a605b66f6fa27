"""Seeded urban microcell networks, on which the dual iteration takes the most steps."""

import numpy as np

from cfperf import power

AP_SPACING_METERS = 100
AP_HEIGHT_METERS = 10
PILOT_COUNT = 20


def generate_urban_network(seeds, ap_count, user_count, nonzero_count=None):
    """One drop for each seed, with 3GPP UMi path loss and 4 dB shadowing, without wrap-around.

    With `nonzero_count`, each user keeps only that many of its strongest gains, as in the output
    of a ray tracer.
    """
    gain = np.empty((len(seeds), ap_count, user_count))
    pilots = np.empty((len(seeds), user_count), int)
    side = AP_SPACING_METERS * np.sqrt(ap_count)
    for drop, seed in enumerate(seeds):
        rng = np.random.default_rng(seed)
        users, aps = (
            rng.uniform(0, side, (count, 2)) @ [1, 1j] for count in (user_count, ap_count)
        )
        distance = np.hypot(abs(users[:, None] - aps), AP_HEIGHT_METERS)
        gain_db = rng.normal(-30.5 - 36.7 * np.log10(distance), 4)
        if nonzero_count is not None:
            threshold = np.partition(gain_db, -nonzero_count)[:, -nonzero_count, None]
            gain_db[gain_db < threshold] = -np.inf
        gain[drop] = 10 ** (gain_db.T / 10)
        pilots[drop] = rng.integers(PILOT_COUNT, size=user_count)
    return power.Network(
        gain,
        pilots=pilots,
        antennas=4,
        ap_power=0.2,
        user_power=0.1,
        pilot_power=0.1,
        noise=4e-13,
        pilot_length=PILOT_COUNT,
        coherence_length=200,
    )
