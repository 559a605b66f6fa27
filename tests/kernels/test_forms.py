"""The array forms reach the native solvers' answers, on NumPy and on torch."""

import numpy as np
import pytest
import torch

from cfperf import beamforming, power
from cfperf_kernels.forms import apg, max_min, sinr, sum_rate
from support.forms import build_reference_links, build_sum_rate_model
from support.problems import convert_se_to_sinr, make_small_channel, make_small_network

LIBRARIES = pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
WEIGHTS = np.array([1, 2, 0.5, 3, 1])


@LIBRARIES
@pytest.mark.parametrize("feature", ["plain", "mask", "per-user", "sequences"])
def test_max_min(convert, feature):
    net = make_small_network(feature, batch=(3,))
    optimum = convert_se_to_sinr(net, power.solve(net, weights=WEIGHTS, tol=1e-9).objective)
    model = max_min.model(build_reference_links(net, weights=WEIGHTS, convert=convert))
    dual = max_min.start(model)
    for _ in range(400):
        dual, x, reached, bound = max_min.step(model, dual)
        assert (np.asarray(bound).max(-1) >= optimum).all()
        assert (x * x).sum(-2).max() <= 1 + 1e-12
    np.testing.assert_allclose(np.asarray(reached).min(-1), optimum, rtol=2e-3)
    np.testing.assert_allclose(np.asarray(bound).max(-1), optimum, rtol=2e-3)


@LIBRARIES
def test_uplink(convert):
    net = make_small_network("per-user", batch=(3,))
    signal, coupling, noise = sinr.uplink_coupling(
        build_reference_links(net, link="uplink", convert=convert)
    )
    share = convert(np.ones((3, 5)))
    for _ in range(2000):
        share = max_min.uplink_step(coupling / signal[..., None], noise / signal / 0.2, share)
    np.testing.assert_allclose(
        0.2 * share, power.solve(net, link="uplink", tol=1e-10).power, rtol=1e-6
    )


def test_apg_gradient_matches_autograd_and_its_step_ascends():
    model = max_min.model(
        build_reference_links(make_small_network("everything"), convert=torch.from_numpy)
    )
    x = torch.full((5, 7), 0.4, dtype=torch.float64, requires_grad=True)
    signal, _, interference = max_min.receive(model, x)
    value, _ = apg.soft_minimum(signal**2 / interference, torch.tensor(WEIGHTS))
    torch.testing.assert_close(
        apg.gradient(model, x, torch.tensor(WEIGHTS))[0], torch.autograd.grad(value, x)[0]
    )
    assert apg.step(model, x, torch.tensor(WEIGHTS), 0.02)[1] > value


@LIBRARIES
@pytest.mark.parametrize(
    ("features", "streams"),
    [
        ({}, 1),
        ({}, 2),
        ({"antenna_power": 0.4}, 1),
        ({"serving": 1 - np.eye(4)}, 1),
        ({"aps": 1, "ap_antennas": 3}, 1),
    ],
)
def test_sum_rate(convert, features, streams):
    channel, weights = make_small_channel(batch=(3,), **features), WEIGHTS[:4]
    model = build_sum_rate_model(channel, weights, convert)

    def assert_stationary(precoder):
        precoder = np.asarray(precoder).reshape(3, channel.aps, channel.ap_antennas, -1)
        polished = beamforming.solve(
            channel, weights=weights, streams=streams, warm_start=precoder, starts=1
        )
        assert beamforming.load(channel, precoder).max() <= 1 + 1e-12
        np.testing.assert_allclose(
            beamforming.rates(channel, precoder) @ weights, polished.objective, rtol=2e-3
        )

    dual = sum_rate.dual_start(model, streams)
    (_, early), prices = sum_rate.dual_step(model, dual), dual.prices
    for _ in range(100):
        dual, precoder = sum_rate.dual_step(model, dual, pace=0.3)
        early, prices, _ = sum_rate.wmmse_step(model, early, prices, solves=2)
    assert_stationary(precoder)
    assert_stationary(early)


def test_the_steps_are_differentiable():
    net = max_min.model(build_reference_links(make_small_network(), convert=torch.from_numpy))
    start = max_min.start(net)

    def least_sinr(lam):
        return max_min.step(net, max_min.step(net, start._replace(lam=lam)).dual).sinr

    assert torch.autograd.gradcheck(least_sinr, start.lam.clone().requires_grad_())
    model = build_sum_rate_model(make_small_channel(), convert=torch.from_numpy)
    dual = sum_rate.dual_start(model)

    def precoder(prices):
        return sum_rate.dual_step(
            model, sum_rate.dual_step(model, dual._replace(prices=prices))[0]
        )[1]

    assert torch.autograd.gradcheck(precoder, dual.prices.clone().requires_grad_())
