import hashlib

import numpy as np
import pytest
import scipy.stats

from cfperf import beamforming, power
from cfperf_kernels.ops.draw import draw_channels, draw_gains, draw_labels

# Papers cite these sets. A change here needs a new SCENARIO_VERSION.
FINGERPRINTS = {
    "thesis-c0": "61c359d071b8d783",
    "thesis-c1": "dba0ca975b3a2b17",
    "thesis-c2": "b0f01bc353c786af",
    "ngo2017": "5cbab74576d723b9",
    "sunet": "0c2e29c85305c0aa",
}


def generate_arrays(name, *size, **options):
    if name in beamforming.SCENARIOS:
        return [beamforming.scenario(name, *size, **options).h]
    net = power.scenario(name, *size, **options)
    return [net.gain, net.pilots]


def compute_fingerprint(name):
    return hashlib.sha256(
        b"".join(a.tobytes() for a in generate_arrays(name, 8, seed=1))
    ).hexdigest()[:16]


@pytest.mark.parametrize("name", [*power.SCENARIOS, *beamforming.SCENARIOS])
def test_version_one_has_the_same_bits_on_every_instruction_set(isa, name):
    assert power.SCENARIO_VERSION == beamforming.SCENARIO_VERSION == 1
    assert compute_fingerprint(name) == FINGERPRINTS[name]


@pytest.mark.parametrize("name", FINGERPRINTS)
def test_drop_depends_only_on_seed_and_index(name):
    full_arrays, slice_arrays = (
        generate_arrays(name, 30, seed=2, threads=3),
        generate_arrays(name, 4, seed=2, first=20, threads=1),
    )
    for all_drops, sliced_drops in zip(full_arrays, slice_arrays, strict=True):
        np.testing.assert_array_equal(all_drops[20:24], sliced_drops)
    assert np.isin(generate_arrays(name, 30, seed=3)[0], full_arrays[0]).mean() < 0.01


def test_the_generator_is_philox():
    """Compare with a reference Philox, which reproduces Random123's all-zero test vector."""
    parameters = {
        "side": 1,
        "unit_gain_db": 0,
        "near": 0,
        "far": 0,
        "shadowing_db": 0,
        "shadowed_beyond": 0,
    }

    def compute_philox(counter, key=(0, 0)):
        (a, b, c, d), (k, m) = counter, key
        for _ in range(10):
            low, high = a * 0xD2511F53, c * 0xCD9E8D57
            a, b, c, d = high >> 32 ^ b ^ k, high % 2**32, low >> 32 ^ d ^ m, low % 2**32
            k, m = (k + 0x9E3779B9) % 2**32, (m + 0xBB67AE85) % 2**32
        return a

    assert compute_philox((0, 0, 0, 0)) == 0x6627E8D5
    ap, user = (
        [(compute_philox((axis, purpose, 7, 0), (5, 1)) + 0.5) / 2**32 for axis in (0, 1)]
        for purpose in (0, 1)
    )
    offset = abs(np.subtract(ap, user))
    distance = np.linalg.norm(np.minimum(offset, 1 - offset))
    gain = draw_gains(range(7, 8), 2**32 + 5, 1, 1, fixed_aps=False, **parameters)
    assert gain.item() == pytest.approx(distance**-3.5, rel=1e-13)


def test_gains_follow_the_three_slope_law():
    rng = np.random.default_rng(0)
    distance_km = np.linalg.norm(rng.uniform(0, 0.5, (20_000, 2)), axis=1)
    shadowing = 8 * rng.normal(size=distance_km.shape) * (distance_km > 0.05)
    gain_db = (
        -140.715
        - 20 * np.log10(np.maximum(distance_km, 0.01))
        - 15 * np.log10(np.maximum(distance_km, 0.05))
        + shadowing
    )
    sampled_gain = power.scenario("ngo2017", 20_000, aps=1, users=1).gain.ravel()
    assert scipy.stats.ks_2samp(10 * np.log10(sampled_gain), gain_db).pvalue > 0.01


def test_fading_is_standard_normal_and_labels_uniform():
    parameters = {"side": 1.0, "reference": 2.0, "near": 2.0, "exponent": 3.0, "shadowing_db": 0.0}
    components = draw_channels(range(50), 0, (9, 3, 7, 5), **parameters).view(np.float32).ravel()
    assert scipy.stats.kstest(components, "norm").pvalue > 0.01
    assert (
        max(
            abs(np.corrcoef(components[lag:] ** 2, components[:-lag] ** 2)[0, 1])
            for lag in (1, 16, 32)
        )
        < 0.015
    )
    assert (
        scipy.stats.chisquare(np.bincount(draw_labels(range(500), 0, 40, 20).ravel())).pvalue > 0.01
    )


def test_scenarios_reproduce_published_figures():
    ngo = power.scenario("ngo2017", 400)
    assert 10 * np.quantile(power.solve(ngo).se, 0.05) == pytest.approx(14, rel=0.06)
    assert beamforming.solve(beamforming.scenario("sunet", 400)).objective.mean() == pytest.approx(
        270, rel=0.03
    )


def test_sizes_and_constants_can_be_changed():
    net = power.scenario("thesis-c1", 2, aps=13, users=9, pilot_length=4, ap_power=0.5)
    assert net.gain.shape == (2, 13, 9)
    assert net.pilots.max() == 3
    assert net.ap_power == 0.5
    assert beamforming.scenario(
        "sunet", aps=3, users=5, ap_antennas=2, user_antennas=1
    ).h.shape == (1, 5, 1, 3, 2)
    with pytest.raises(MemoryError, match="GiB"):
        power.scenario("thesis-c2", 10**12)
    with pytest.raises(ValueError, match="thesis-c0"):
        power.scenario("thesis")


@pytest.mark.parametrize(
    ("module", "name"), [(power, "thesis-c2"), (power, "ngo2017"), (beamforming, "sunet")]
)
def test_a_device_gives_the_same_drops_as_tensors(module, name):
    expected, actual = (module.scenario(name, 3, first=5, device=d) for d in (None, "cpu"))
    np.testing.assert_array_equal(actual.main.numpy(), expected.main)
    if module is power:
        np.testing.assert_array_equal(actual.pilots.numpy(), expected.pilots)
