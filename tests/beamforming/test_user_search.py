"""The default sum-rate solver's search over the set of served users."""

import numpy as np
import pytest

from cfperf import beamforming
from support import edge_cases, oracles
from support.sum_rate_families import (
    FAMILIES,
    compute_reference_rate,
    compute_subset_rate,
    sample_interference,
    sample_line_of_sight,
    sample_normal,
    sample_problem,
)
from support.validity import assert_valid_precoder

#: A converged run may be 3 times the default `tol` below its stationary point.
RATE_TOLERANCE = 3e-4


@pytest.mark.parametrize("family", FAMILIES)
def test_default_reaches_the_reference_rate(family):
    ratios = []
    for snr_db in (10, 30, 50):
        channel, options = sample_problem(family, snr_db, drops=6, seed=7)
        result = beamforming.solve(channel, **options)
        assert_valid_precoder(channel, result, options["weights"])
        ratios.extend(result.objective / compute_reference_rate(channel, **options))
    assert np.mean(ratios) >= (0.98 if family.startswith("MIMO") else 0.99)


def test_two_strongly_coupled_links_serve_one_user():
    channel = beamforming.Channel(
        np.array([[1, 0.25], [0.25, 1]], dtype=complex),
        axes="user,ap",
        noise=1e-5,
        ap_power=1.0,
        serving=np.eye(2, dtype=bool),
    )
    result = beamforming.solve(channel)
    assert result.status == beamforming.Status.CONVERGED
    assert result.objective == pytest.approx(np.log2(1 + 1e5), rel=RATE_TOLERANCE)


@pytest.mark.parametrize("snr_db", [0, 20, 40, 50])
def test_two_links_reach_the_best_binary_power_allocation(snr_db):
    """Binary powers are optimal for the unweighted sum rate of two links."""
    h, serving, _ = sample_interference(np.random.default_rng(snr_db), 500, 2, cross_gain=0.1)
    channel = beamforming.Channel(h, noise=10 ** (-snr_db / 10), ap_power=1.0, serving=serving)
    snr = abs(h[:, :, 0, :, 0]) ** 2 * 10 ** (snr_db / 10)
    signal, interference = snr[:, serving], snr[:, ~serving]
    optimum = np.maximum(
        np.log2(1 + signal.max(-1)), np.log2(1 + signal / (1 + interference)).sum(-1)
    )
    ratio = beamforming.solve(channel).objective / optimum
    assert ratio.mean() >= 0.999
    assert 0.9 <= ratio.min() <= ratio.max() <= 1 + 1e-9


def assert_not_below_baselines(channel, weights, streams):
    options = {"weights": weights, "streams": streams}
    baselines = [
        compute_subset_rate(channel, np.eye(channel.users), **options),
        beamforming.solve(channel, "rzf", **options).objective,
    ]
    if channel.users * streams <= channel.aps * channel.ap_antennas:
        baselines.append(beamforming.solve(channel, "zf", **options).objective)
    objective = beamforming.solve(channel, **options).objective
    assert (objective >= np.max(baselines, axis=0) * (1 - RATE_TOLERANCE)).all()


@pytest.mark.parametrize("family", FAMILIES)
def test_default_is_not_below_one_user_rzf_or_zf(family):
    for snr_db in (0, 25, 50):
        channel, options = sample_problem(family, snr_db, drops=10, seed=8)
        assert_not_below_baselines(channel, **options)


def test_default_is_not_below_the_baselines_in_edge_cases():
    for seed in range(100):
        channel, options = edge_cases.generate_channels(seed, 4)
        assert_not_below_baselines(channel, **options)


def test_default_matches_zf_where_zf_is_optimal():
    rows = np.linalg.qr(sample_normal(np.random.default_rng(0), 20, 8, 4))[0].mT
    channel = beamforming.Channel(rows[:, :, None, None], noise=1e-3, ap_power=1.0)
    np.testing.assert_allclose(beamforming.solve(channel).objective, 4 * np.log2(251), rtol=1e-9)


def test_lightly_loaded_drops_take_one_run():
    channel = beamforming.scenario("sunet", 300)
    default, single_run = beamforming.solve(channel), beamforming.solve(channel, starts=1)
    assert (default.iterations == single_run.iterations).mean() >= 0.99


@pytest.mark.parametrize("constraint", ["ap_power", "antenna_power", "total_power"])
def test_search_ends_at_a_stationary_point(constraint):
    h = sample_line_of_sight(np.random.default_rng(0), 12, users=8, antennas=8)[0]
    channel = beamforming.Channel(h.reshape(12, 8, 1, 2, 4), noise=1e-3, **{constraint: 1.0})
    options = {"tol": 1e-11, "max_iterations": 20_000}
    result = beamforming.solve(channel, **options)
    single_run = beamforming.solve(channel, starts=1, **options)
    assert result.objective.mean() > 1.01 * single_run.objective.mean()
    assert result.converged.all()
    assert (
        max(oracles.compute_kkt_residual(channel[i], result.precoder[i]) for i in range(12)) <= 1e-4
    )


@pytest.mark.parametrize("family", ["interference, 8 links", "MIMO interference, 4 links of 2 x 2"])
def test_trace_starts_and_batch_index_are_consistent(family):
    channel, _ = sample_problem(family, 40, drops=8, seed=9)
    result = beamforming.solve(channel, trace=True, threads=1)
    assert result.trace.shape == (8, result.iterations.max())
    assert (np.diff(result.trace) >= -1e-4 * result.objective[:, None]).all()
    np.testing.assert_array_equal(result.trace[:, -1], result.objective)
    np.testing.assert_array_equal(beamforming.solve(channel[5]).precoder, result.precoder[5])
    assert (beamforming.solve(channel, starts=3).objective >= result.objective * (1 - 1e-12)).all()


def test_solve_count_is_bounded():
    h = sample_line_of_sight(np.random.default_rng(0), 1, users=96, antennas=96)[0]
    channel = beamforming.Channel(h, noise=1e-4, ap_power=1.0)
    result, single_run = beamforming.solve(channel), beamforming.solve(channel, starts=1)
    assert result.objective > single_run.objective
    assert result.iterations - single_run.iterations <= 300
    assert beamforming.solve(channel, max_iterations=3).iterations <= 13 * 3
