import numpy as np
import pytest
import scipy.io
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cfperf import power
from cfperf_kernels import to_numpy
from support import oracles
from support.problems import NETWORK_FEATURES, convert_se_to_sinr, make_small_network

LINKS = pytest.mark.parametrize("link", ["downlink", "uplink"])


def sample_powers(net, link, seed=0):
    shape = net.gain.shape if link == "downlink" else (*net.batch_shape, net.users)
    return power.project(net, np.random.default_rng(seed).random(shape) / 3, link=link)


@LINKS
@pytest.mark.parametrize("feature", NETWORK_FEATURES)
def test_numpy_and_torch_match_the_reference_model(feature, link):
    net = make_small_network(feature)
    power_watts = sample_powers(net, link)
    if link == "downlink":
        expected = oracles.compute_downlink_sinr(net, power_watts)
    else:
        coupling, noise = oracles.compute_uplink_terms(net)
        expected = power_watts / (coupling @ power_watts + noise)
    for input_power, rtol in (
        (power_watts, 1e-12),
        (torch.tensor(power_watts), 1e-12),
        (torch.tensor(power_watts).float(), 2e-5),
        (torch.tensor(power_watts, requires_grad=True), 1e-12),
        (torch.tensor(power_watts).float().requires_grad_(), 2e-5),
    ):
        se = power.spectral_efficiency(net, input_power, link=link)
        assert se.dtype == input_power.dtype
        np.testing.assert_allclose(convert_se_to_sinr(net, to_numpy(se)), expected, rtol=rtol)


def test_the_closed_form_matches_a_simulated_downlink():
    net, rng, realization_count = (
        make_small_network("everything", aps=3, users=3),
        np.random.default_rng(0),
        100_000,
    )
    power_watts = sample_powers(net, "downlink")

    def sample_gaussian(*shape):
        return rng.normal(size=(realization_count, net.antennas, *shape, 2)) @ [1, 1j] / np.sqrt(2)

    channel, energy = sample_gaussian(3, 3) * np.sqrt(net.gain), net.pilot_length * net.pilot_power
    pilots = net.pilot_sequences / np.linalg.norm(net.pilot_sequences, axis=0)
    received_pilots = (channel * np.sqrt(energy)) @ pilots.conj().T + sample_gaussian(
        3, 3
    ) * np.sqrt(net.ap_noise)[:, None]
    estimate = received_pilots @ pilots
    beam = estimate.conj() * np.sqrt(power_watts / (abs(estimate) ** 2).sum(1).mean(0))
    effective_gain = np.einsum("dnmi,dnmk->dik", channel, beam)
    signal = abs(np.diag(effective_gain.mean(0))) ** 2
    simulated = signal / ((abs(effective_gain) ** 2).mean(0).sum(1) - signal + net.noise)
    np.testing.assert_allclose(
        convert_se_to_sinr(net, power.spectral_efficiency(net, power_watts)),
        simulated,
        rtol=0.03,
        atol=1e-4,
    )


def test_reproduces_stored_downlink_rates(outside):
    stored = scipy.io.loadmat(outside / "Pilot_Assignment_322X_random.mat")
    net = power.Network(
        stored["Beta"],
        pilot_sequences=stored["Phi"],
        noise=stored["noise_variance"].item(),
        antennas=2,
        ap_power=0.2,
        pilot_power=0.1,
        pilot_length=stored["tau_p"],
        coherence_length=stored["tau_c"],
    )
    power_watts = stored["Eta_DL_CF_WFPC"] * stored["Gamma"]
    rates = power.spectral_efficiency(net, power_watts) / net.prelog
    np.testing.assert_allclose(rates, stored["R_CF_DL_WFPC_temp"].ravel(), rtol=1e-12)
    # The file's Gamma sums over antennas, and its coefficients include the budget.
    np.testing.assert_allclose(
        power.to_eta(net, power_watts) * 0.2, stored["Eta_DL_CF_WFPC"], rtol=1e-12
    )


@LINKS
@pytest.mark.parametrize("objective", power.OBJECTIVES)
@pytest.mark.parametrize("argument_name", ["power", "amplitude"])
def test_a_training_loss_passes_gradcheck(link, objective, argument_name):
    net = make_small_network("everything", aps=4, users=3)

    def compute_loss(unprojected):
        feasible = power.project(net, link=link, **{argument_name: unprojected})
        se = power.spectral_efficiency(net, link=link, **{argument_name: feasible})
        return power.objective_value(net, se, objective=objective, weights=[1, 2, 3], link=link)

    shape = (4, 3) if link == "downlink" else (3,)
    assert torch.autograd.gradcheck(
        compute_loss,
        torch.tensor(np.random.default_rng(1).uniform(0.2, 1.5, shape), requires_grad=True),
    )


@LINKS
@pytest.mark.parametrize("argument_name", ["power", "amplitude"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_gradients_are_finite_at_zero_power_and_under_masks(link, argument_name, dtype):
    net = make_small_network("everything")
    net = net.replace(gain=net.gain * (np.arange(5) != 2), ap_power=np.arange(7.0))
    for power_watts in (power.solve(net, link=link).power, 0 * sample_powers(net, link)):
        unprojected = torch.tensor(power_watts, dtype=dtype, requires_grad=True)
        se = power.spectral_efficiency(
            net,
            link=link,
            **{argument_name: power.project(net, link=link, **{argument_name: unprojected})},
        )
        sum(
            power.objective_value(net, se, objective=name, link=link) for name in power.OBJECTIVES
        ).backward()
        assert unprojected.grad.isfinite().all()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.floats(0.01, 100), st.sampled_from(["downlink", "uplink"]))
def test_projection_is_feasible_idempotent_and_nearest(seed, scale, link):
    net, rng = make_small_network("everything", seed), np.random.default_rng(seed)
    unprojected = rng.normal(size=sample_powers(net, link).shape) * scale
    amplitude, power_watts = (
        power.project(net, amplitude=unprojected, link=link),
        power.project(net, unprojected, link=link),
    )
    for feasible in (amplitude**2, power_watts):
        assert power.load(net, feasible, link).max() <= 1 + 1e-12
        np.testing.assert_allclose(power.project(net, feasible, link=link), feasible, rtol=1e-12)
    other = np.sqrt(sample_powers(net, link, seed))
    assert ((unprojected - amplitude) * (other - amplitude)).sum() <= 1e-9 * scale


def test_conventions_follow_their_papers():
    net = make_small_network("budgets")
    power_watts, equal = sample_powers(net, "downlink"), power.solve(net, "equal").power
    gamma = oracles.get_constants(net)[3] * net.gain**2
    eta = 1 / (net.antennas * gamma.sum(1, keepdims=True))
    np.testing.assert_allclose(power.to_eta(net, equal), np.broadcast_to(eta, gamma.shape))
    np.testing.assert_allclose(np.linalg.norm(power.to_mu(net, equal), axis=1), net.antennas**-0.5)
    np.testing.assert_allclose(power.from_eta(net, power.to_eta(net, power_watts)), power_watts)
    np.testing.assert_allclose(
        power.from_mu(net, power.to_mu(net, torch.tensor(power_watts))), power_watts
    )


def test_invalid_powers_raise():
    net = make_small_network()
    with pytest.raises(ValueError, match="dB"):
        power.spectral_efficiency(net, -np.ones((7, 5)))
    with pytest.raises(ValueError, match="ap=7, user=5"):
        power.spectral_efficiency(net, np.ones((5, 7)))
    with pytest.raises(TypeError, match="either"):
        power.spectral_efficiency(net)
