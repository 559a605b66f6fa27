import numpy as np
import pytest
import torch

import cfperf
from cfperf import beamforming, power
from cfperf.power.gain_checks import GainAboveOneError
from support.problems import NETWORK_FEATURES, make_small_network

CONSTANTS = {"noise": 1e-13, "ap_power": 1.0, "pilot_power": 0.1}
CONSTANTS |= {"pilot_length": 2, "coherence_length": 200}
NO_PATH_GAIN = 1e-25  # -250 dB


def create_network_pair(feature="plain"):
    """Return a network with a marker for no path, and the same network with zero gains."""
    network = make_small_network(feature, batch=(3,))
    no_path = np.zeros((3, 1, 5), bool)
    no_path[0, :, 1] = no_path[2, :, 3:] = True
    gains = (np.where(no_path, value, network.gain) for value in (NO_PATH_GAIN, 0))
    return [network.replace(gain=gain) for gain in gains]


@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_gain_above_one_with_physical_noise_raises(convert):
    with pytest.raises(GainAboveOneError, match=r"gain\[1, 0\] is 102.*identifier.*header.*loss"):
        power.Network(convert([[1e-9, 1e-10], [102.0, 1e-11]]), **CONSTANTS)


@pytest.mark.parametrize(("gain", "noise"), [(1.0, 1e-13), (50.0, 1e-8), (1e6, 1.0)])
def test_unit_gain_and_normalized_gains_are_accepted(gain, noise):
    assert power.solve(power.Network([[gain]], **CONSTANTS | {"noise": noise})).objective > 0.9


def test_gain_limit_follows_the_noise_of_each_drop():
    gain, noise = np.array([[[1e-9]], [[50.0]]]), np.array([[1e-13], [1.0]])
    network = power.Network(gain, **CONSTANTS | {"noise": noise})
    with pytest.raises(GainAboveOneError, match=r"gain\[1, 0, 0\] is 50"):
        network.replace(noise=noise[::-1])
    with pytest.raises(GainAboveOneError):
        network.replace(noise=1.0, ap_noise=1e-13)


def test_complex_channels_have_no_gain_limit():
    channel = beamforming.Channel(np.full((1, 1, 1, 1), 100.0), noise=1e-13, ap_power=1.0)
    assert beamforming.solve(channel).objective == pytest.approx(np.log2(1e17))


@pytest.mark.parametrize(
    ("snr_db", "other_snr_db", "is_unserved"),
    [(-81, -39, True), (-79, -39, False), (-81, -41, False), (-120, 40, True)],
)
def test_no_path_thresholds(snr_db, other_snr_db, is_unserved):
    snr = 10 ** (np.array([[other_snr_db, -130], [-130, snr_db]]) / 10)
    result = power.solve(power.Network(snr * CONSTANTS["noise"], **CONSTANTS))
    assert result.unserved.tolist() == [False, is_unserved]


def test_user_with_no_path_leaves_the_single_user_optimum():
    result = power.solve(power.Network([[1e-9, NO_PATH_GAIN]], **CONSTANTS))
    snr, pilot_snr = 1e4, 2e3
    expected = 0.99 * np.log2(1 + snr * pilot_snr / (1 + pilot_snr) / (1 + snr))
    assert result.objective == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("feature", NETWORK_FEATURES)
@pytest.mark.parametrize(
    "options",
    [
        *({"method": method} for method in power.METHODS),
        {"link": "uplink"},
        {"objective": "sum-se"},
        {"objective": "proportional-fair", "link": "uplink"},
    ],
    ids=lambda options: "-".join(options.values()),
)
def test_solvers_treat_no_path_as_zero_gain(feature, options):
    actual, expected = (power.solve(net, **options) for net in create_network_pair(feature))
    assert actual.unserved.sum() == 3
    for name in ("power", "se", "objective", "upper_bound", "unserved", "status"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name))


@pytest.mark.parametrize("objective", power.OBJECTIVES)
def test_score_treats_no_path_as_zero_gain(objective):
    power_watts = np.full((3, 7, 5), 0.1)
    actual, expected = (
        cfperf.score(network, power_watts, objective=objective) for network in create_network_pair()
    )
    assert (actual.objective > 0).all()
    np.testing.assert_array_equal(actual.objective, expected.objective)
    np.testing.assert_array_equal(actual.gap, expected.gap)
    assert "no AP reaches 3 users" in repr(actual)


def test_gains_are_kept_so_that_other_constants_can_serve_the_user():
    network = power.Network([[1e-9, 1e-22]], **CONSTANTS)
    assert network.gain.tolist() == [[1e-9, 1e-22]]
    assert network.effective_gain.tolist() == [[1e-9, 0]]
    sweep = network.replace(noise=np.array([[1e-13], [1e-20]]))
    assert power.solve(sweep).unserved.tolist() == [[False, True], [False, False]]


def test_user_with_zero_budget_still_contaminates_its_pilot():
    constants = CONSTANTS | {"ap_power": None, "user_power": [0.1, 0, 0.1], "pilots": [0, 0, 1]}
    network = power.Network([[1e-9, 1e-9, NO_PATH_GAIN]], **constants)
    assert network.effective_gain.tolist() == [[1e-9, 1e-9, 0]]


def test_gradient_is_finite_beside_a_user_with_no_path():
    gain = torch.tensor([[1e-12, NO_PATH_GAIN]], dtype=torch.float64, requires_grad=True)
    se = power.spectral_efficiency(power.Network(gain, **CONSTANTS), np.array([[0.5, 0.5]]))
    se.sum().backward()
    assert gain.grad[0, 0] > 0
    assert gain.grad[0, 1] == 0
