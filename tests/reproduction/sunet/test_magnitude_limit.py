"""Magnitudes alone give neither array gain nor nulls. See docs/reproduction/sunet.md."""

import numpy as np
import pytest

from cfperf import beamforming
from cfperf.beamforming.nn import ModulusSettings, ModulusSUNet
from cfperf.reproduction.sunet.magnitude_limit import optimize_from_magnitudes, randomize_phases
from support.torch_seed import fixed_torch_seed  # noqa: F401


@pytest.fixture(scope="module")
def channel():
    return beamforming.scenario("sunet", 8, seed=3)


def compute_mean_sum_rate(channel, precoder):
    return beamforming.rates(channel, precoder).sum(-1).mean()


def test_scenario_phases_are_uniform_and_independent_of_magnitudes():
    h = beamforming.scenario("sunet", 200, seed=3).h
    phasors, levels = h / abs(h), np.log(abs(h))
    levels = (levels - levels.mean()) / levels.std()
    neighbours = [phasors * np.roll(phasors, 1, axis).conj() for axis in range(1, 5)]
    for product in (phasors, phasors**2, phasors**4, phasors * levels, *neighbours):
        assert abs(product.mean()) < 4 / np.sqrt(h.size)


def test_network_output_is_invariant_to_phases(channel):
    network = ModulusSUNet(ModulusSettings())
    first, second = (
        beamforming.solve(drops, "sunet", model=network, max_iterations=1).precoder
        for drops in (channel, randomize_phases(channel, 0))
    )
    np.testing.assert_allclose(first, second, atol=1e-5)


def test_mean_received_power_over_phases_is_incoherent_sum():
    single_drop = beamforming.scenario("sunet", 1, aps=4, users=4)
    precoder = beamforming.solve(single_drop, "zf").precoder[0]
    randomized = randomize_phases(single_drop[np.zeros(4000, int)], 0)
    received_power = abs(np.einsum("dunam,ams->duns", randomized.h, precoder)) ** 2
    incoherent = np.einsum("unam,ams->uns", abs(single_drop.h[0]) ** 2, abs(precoder) ** 2)
    np.testing.assert_allclose(received_power.mean(0), incoherent, rtol=0.07)


def test_converged_precoder_loses_rate_under_random_phases(channel):
    best = beamforming.solve(channel)
    assert (
        compute_mean_sum_rate(randomize_phases(channel, 0), best.precoder)
        < 0.15 * best.objective.mean()
    )


def test_magnitude_only_optimum_reaches_20_to_30_percent_of_converged_rate(channel):
    precoder = optimize_from_magnitudes(channel, steps=400)
    assert beamforming.load(channel, precoder.astype(complex)).max() <= 1
    assert (
        0.2
        < compute_mean_sum_rate(channel, precoder) / beamforming.solve(channel).objective.mean()
        < 0.3
    )
