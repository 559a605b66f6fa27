"""Assertions that a result is feasible and consistent with the evaluator."""

import numpy as np

from cfperf import beamforming, power


def assert_valid_allocation(net, result, link="downlink", **options):
    assert power.load(net, result.power, link).max(initial=0) <= 1
    assert result.power.min(initial=0) >= 0
    if net.serving is not None and link == "downlink":
        assert not result.power[~np.broadcast_to(net.serving, result.power.shape)].any()
    se = power.spectral_efficiency(net, result.power, link=link)
    np.testing.assert_allclose(result.se, se, rtol=1e-9, atol=1e-300)
    value = power.objective_value(net, se, link=link, **options)
    np.testing.assert_allclose(result.objective, value, rtol=1e-9, atol=1e-300)
    assert (result.upper_bound >= result.objective).all()


def assert_valid_precoder(channel, result, weights=1.0, tolerance=1e-9):
    assert beamforming.load(channel, result.precoder.astype(complex)).max(initial=0) <= 1
    if channel.serving is not None:
        by_stream = np.repeat(channel.serving, result.precoder.shape[-1] // channel.users, axis=-1)
        assert not (result.precoder * ~by_stream[..., None, :]).any()
    rates = beamforming.rates(channel, result.precoder)
    np.testing.assert_allclose(result.rate, rates, rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(result.objective, (result.rate * weights).sum(-1), rtol=1e-12)
