import h5py
import numpy as np
import pytest
import scipy.io

from cfperf import beamforming
from cfperf.experiments.sunet.task import serve_from_strongest_aps
from cfperf_kernels.ops.sum_rate import METHODS as NATIVE_METHODS
from support import edge_cases, oracles
from support.problems import make_small_channel
from support.sum_rate_families import sample_normal
from support.validity import assert_valid_precoder

METHODS = pytest.mark.parametrize("method", NATIVE_METHODS)
MASK = np.array([[1, 1, 0, 1], [1, 0, 1, 1], [0, 1, 1, 0], [1, 1, 1, 1]])
CASES = {
    "plain": ({}, {}),
    "budgets and noise": ({"ap_power": [1, 2, 0.5, 4], "noise": [0.2, 1, 2, 0.5]}, {}),
    "weights": ({}, {"weights": [1, 3, 0.7, 2]}),
    "two streams": ({}, {"streams": 2}),
    "three streams": ({"users": 2, "user_antennas": 4}, {"streams": 3}),
    "per antenna": ({"ap_power": None, "antenna_power": 0.3}, {}),
    "total": ({"ap_power": None, "total_power": 3}, {}),
    "all limits": ({"antenna_power": 0.4, "total_power": 3.7}, {}),
    "mask": ({"serving": MASK}, {}),
    "mask and streams": ({"serving": MASK}, {"streams": 2, "weights": [1, 2, 1, 2]}),
    "large clusters": ({"serving": MASK, "ap_antennas": 12}, {}),
    "overload": ({"users": 9, "aps": 2, "ap_antennas": 2}, {}),
}


@pytest.mark.parametrize("case", CASES)
def test_meets_the_optimality_conditions(isa, case):
    features, options = CASES[case]
    channel, weights = (
        make_small_channel(batch=(6,), **features),
        np.array(options.get("weights", 1.0)),
    )
    best = beamforming.solve(
        channel, tol=1e-12 if case != "plain" else 1e-9, max_iterations=20_000, **options
    )
    assert_valid_precoder(channel, best, weights)
    for drop in range(6):
        assert oracles.compute_kkt_residual(channel[drop], best.precoder[drop], weights) <= 1e-5
        np.testing.assert_allclose(
            best.rate[drop],
            oracles.compute_log_det_rates(channel[drop], best.precoder[drop]),
            atol=1e-10,
        )
    assert beamforming.solve(channel, **options).objective.mean() >= 0.999 * best.objective.mean()


@pytest.mark.parametrize("case", CASES)
def test_wmmse_converges_to_a_stationary_point(case):
    features, options = CASES[case]
    channel, weights = make_small_channel(**features), np.array(options.get("weights", 1.0))
    for method in ("wmmse", "wmmse-plain"):
        best = beamforming.solve(
            channel, method, tol=1e-10, max_iterations=20_000, trace=True, **options
        )
        assert_valid_precoder(channel, best, weights)
        # With overlapping constraints, the transmit step cannot reach `tol`, and reports STALLED.
        assert best.converged == (case != "all limits")
        assert best.status == beamforming.Status["CONVERGED" if best.converged else "STALLED"]
        assert (
            not best.converged
            or oracles.compute_kkt_residual(channel, best.precoder, weights) <= 1e-3
        )
        assert best.trace.shape == (best.iterations,)
        assert best.trace[-1] == best.objective


@pytest.mark.parametrize("method", ["wmmse", "wmmse-plain"])
@pytest.mark.parametrize("case", CASES)
def test_wmmse_rate_is_monotone_in_the_iteration_count(case, method):
    # `trace` is a running maximum, so evaluate the precoder of each truncated run instead.
    features, options = CASES[case]
    channel, weights = make_small_channel(**features), np.array(options.get("weights", 1.0))
    sum_rates = []
    for iteration_count in range(1, 61):
        result = beamforming.solve(
            channel, method, tol=1e-10, max_iterations=iteration_count, **options
        )
        sum_rates.append((weights * oracles.compute_log_det_rates(channel, result.precoder)).sum())
    assert np.diff(sum_rates).min() >= -1e-12 * sum_rates[-1]
    assert sum_rates[-1] > 1.001 * sum_rates[0]


@pytest.mark.parametrize(("aps", "users"), [(16, 16), (16, 32), (4, 8)])
def test_default_quality_up_to_half_load(aps, users):
    channel = beamforming.scenario("sunet", 32, aps=aps, users=users)
    channel = channel.replace(h=channel.h.astype(complex))
    converged, best = beamforming.solve(channel, tol=1e-9), beamforming.solve(channel)
    assert best.converged.all()
    assert (best.objective / converged.objective).mean() >= 0.999
    assert (
        max(oracles.compute_kkt_residual(channel[i], converged.precoder[i]) for i in range(32))
        <= 1e-5
    )


@pytest.mark.parametrize("users", [16, 32])
def test_default_wmmse_quality(users):
    channel = beamforming.scenario("sunet", 48, users=users)
    ratio = (
        beamforming.solve(channel, "wmmse").objective
        / beamforming.solve(channel, tol=1e-9).objective
    )
    assert ratio.mean() >= 0.985


def test_momentum_accelerates_wmmse():
    channel = make_small_channel(users=8, batch=(20,), noise=0.01)
    fast, plain = (
        beamforming.solve(channel, name, tol=1e-9, max_iterations=40)
        for name in ("wmmse", "wmmse-plain")
    )
    assert fast.objective.mean() > plain.objective.mean()


def test_one_user_reaches_water_filling_capacity():
    channel = make_small_channel(
        users=1, user_antennas=3, ap_power=None, total_power=0.2, noise=4.0
    )
    gains = np.linalg.svd(channel.h.reshape(3, -1), compute_uv=False) ** 2 / 4.0
    level = min((0.2 + (1 / gains[:n]).sum()) / n for n in (1, 2, 3))
    capacity = np.log2(np.maximum(level * gains, 1)).sum()
    assert beamforming.solve(channel, streams=3, tol=1e-10).objective == pytest.approx(
        capacity, rel=1e-8
    )


def test_linear_precoders_match_their_formulas(isa):
    channel = make_small_channel(user_antennas=1, users=5)
    h = channel.h.reshape(5, 12)
    directions = {
        "mrt": h.conj().T,
        "zf": np.linalg.pinv(h),
        "rzf": h.conj().T @ np.linalg.inv(h @ h.conj().T + 5 * 0.5 / 4 * np.eye(5)),
    }
    for method, direction in directions.items():
        expected = (direction / np.linalg.norm(direction, axis=0)).reshape(4, 3, 5)
        expected /= np.sqrt(beamforming.load(channel, expected).max())
        np.testing.assert_allclose(beamforming.solve(channel, method).precoder, expected, atol=1e-5)


@pytest.mark.parametrize("noise", [1e6, 1e2, 1e-2, 1e-6, 1e-10])
def test_single_precision_is_promoted_when_inaccurate(noise):
    channel = beamforming.scenario("sunet", 12, aps=4, users=12, noise=noise)
    channel = channel.replace(h=channel.h.astype(complex))
    default, double = beamforming.solve(channel), beamforming.solve(channel, tol=9e-6)
    assert (default.objective / double.objective).mean() >= 0.998


def test_solve_returns_feasible_precoder_for_edge_cases():
    ratios = []
    for seed in range(50):
        channel, options = edge_cases.generate_channels(seed, 4)
        separable = channel.users * options["streams"] <= channel.aps * channel.ap_antennas
        results = [
            beamforming.solve(channel, m, **options)
            for m in NATIVE_METHODS
            if separable or m != "zf"
        ]
        for best in results:
            assert_valid_precoder(channel, best, options["weights"], tolerance=1e-6)
        best_objective = np.max([best.objective for best in results], axis=0)
        ratios.extend(results[0].objective[best_objective > 0] / best_objective[best_objective > 0])
    assert np.mean(ratios) >= 0.995


@METHODS
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_solution_is_scale_invariant(method, dtype):
    channel = make_small_channel(batch=(5,), noise=1.0)
    expected = beamforming.solve(channel, method).objective
    low_power = channel.replace(h=(channel.h * 1e-8).astype(dtype), noise=1e-16)
    high_power = channel.replace(h=(channel.h * 1e-10).astype(dtype), noise=1e-6, ap_power=1e14)
    for scaled in (low_power, high_power):
        best = beamforming.solve(scaled, method)
        assert best.precoder.dtype == dtype
        np.testing.assert_allclose(best.objective, expected, rtol=3e-4)  # the stop rule's 3 tol


@METHODS
def test_result_is_bitwise_independent_of_threads_and_batching(method):
    channel = beamforming.scenario("sunet", 40, aps=5, users=17)
    batch_precoder = beamforming.solve(channel, method, threads=1).precoder
    np.testing.assert_array_equal(
        beamforming.solve(channel, method, threads=5).precoder, batch_precoder
    )
    np.testing.assert_array_equal(
        beamforming.solve(channel[23], method).precoder, batch_precoder[23]
    )


@METHODS
def test_inactive_users_and_aps_are_excluded(method):
    channel = make_small_channel(ap_power=[1, 1, 0, 1])
    h = channel.h.copy()
    h[1], h[:, :, 0] = 0, 0
    best = beamforming.solve(channel.replace(h=h), method)
    smaller = channel.replace(h=h[[0, 2, 3]][:, :, [1, 3]], ap_power=1)
    assert best.converged
    assert best.rate[1] == 0
    assert not best.precoder[[0, 2]].any()
    assert best.objective == pytest.approx(beamforming.solve(smaller, method).objective, rel=0.01)
    zero_result = beamforming.solve(channel.replace(h=0 * h), method)
    assert zero_result.converged
    assert zero_result.objective == 0


def test_identical_users_leave_the_saddle():
    single_user = make_small_channel(users=1, user_antennas=1)
    identical_users = single_user.replace(h=np.repeat(single_user.h, 4, axis=0))
    assert beamforming.solve(identical_users).objective == pytest.approx(
        beamforming.solve(single_user).objective, rel=1e-3
    )


@pytest.mark.parametrize("method", ["wmmse", "wmmse-plain"])
@pytest.mark.parametrize(("user_count", "noise"), [(2, 1e-3), (2, 1.0), (5, 1e-3)])
def test_wmmse_leaves_the_saddle_of_identical_users(method, user_count, noise):
    channel = beamforming.Channel(np.ones((user_count, 1, 1, 4)), noise=noise, ap_power=1.0)
    result = beamforming.solve(channel, method)
    assert result.converged
    assert result.objective == pytest.approx(np.log2(1 + 4 / noise), rel=1e-4)


@pytest.mark.parametrize("method", ["zf", "rzf", "mrt"])
@pytest.mark.parametrize(("rank", "streams"), [(1, 2), (2, 3)])
def test_linear_precoders_give_null_modes_no_power(isa, method, rank, streams):
    rng = np.random.default_rng(0)
    h = sample_normal(rng, 6, 2, 3, rank) @ sample_normal(rng, 6, 2, rank, 8)
    channel = beamforming.Channel(h.reshape(6, 2, 3, 2, 4), noise=1e-2, ap_power=1.0)
    expected = beamforming.solve(channel, method, streams=rank).objective
    for dtype in (np.complex64, np.complex128):
        rounded = channel.replace(h=channel.h.astype(dtype))
        result = beamforming.solve(rounded, method, streams=streams)
        assert not result.precoder[..., rank::streams].any()
        np.testing.assert_allclose(result.objective, expected, rtol=1e-4)


@METHODS
def test_one_antenna_and_an_empty_batch(method):
    channel = beamforming.Channel([[[[3j]]]], noise=3.0, ap_power=5.0)
    assert beamforming.solve(channel, method).objective == pytest.approx(4)
    assert beamforming.solve(
        beamforming.scenario("sunet", 0), method, trace=True
    ).precoder.shape == (0, 16, 4, 16)


@pytest.mark.parametrize("method", ["dual", "wmmse"])
def test_warm_start_saves_iterations_without_rate_loss(method):
    channel = make_small_channel(users=8, batch=(20,), noise=0.05)
    drifted = channel.replace(h=channel.h + 1e-3 * make_small_channel(1, users=8, batch=(20,)).h)
    previous, cold = beamforming.solve(channel), beamforming.solve(drifted, method)
    warm = beamforming.solve(drifted, method, warm_start=previous)
    assert warm.iterations.mean() < 0.6 * cold.iterations.mean()
    truncated = beamforming.solve(drifted, method, warm_start=previous.precoder, max_iterations=1)
    assert (
        truncated.objective >= beamforming.rates(drifted, previous.precoder).sum(-1) * (1 - 1e-5)
    ).all()


@pytest.mark.parametrize("method", ["dual", "wmmse"])
def test_truncated_run_is_not_converged(method):
    result = beamforming.solve(beamforming.scenario("sunet", 8), method, max_iterations=2)
    assert not result.converged.any()
    assert (result.status == beamforming.Status.ITERATION_LIMIT).all()


@METHODS
def test_status_separates_iterative_methods_from_heuristics(method):
    result = beamforming.solve(beamforming.scenario("sunet", 8), method)
    expected = "UNCHECKED" if method in ("rzf", "zf", "mrt") else "CONVERGED"
    assert result.status.dtype == np.int32
    assert result.converged.all()
    assert (result.status == beamforming.Status[expected]).all()


def test_meets_the_stored_weighted_rates(outside):
    stored = scipy.io.loadmat(outside / "user_channel.mat")
    published = scipy.io.loadmat(outside / "down_without_IRS.mat")["rate_w"].ravel()
    weights = 1 / stored["path_d"].ravel() / (1 / stored["path_d"]).sum()
    for db, nats in zip((0, 5, 10), published, strict=True):
        h = stored["pd"][:, :, None] * stored["Hd_w"]
        channel = beamforming.Channel(h, axes="user,ap_ant,drop", noise=1, ap_power=10 ** (db / 10))
        assert beamforming.solve(channel, weights=weights).objective.mean() * np.log(2) >= nats


@pytest.mark.parametrize("links", [4, 8, 16])
def test_default_comes_near_the_global_optimum(outside, links):
    with (
        h5py.File(outside / "mmp_chan.h5") as gains,
        h5py.File(outside / "mmp_result.h5") as results,
    ):
        h = np.sqrt(gains["channels"][:, :links, :links])
        optimum = results[f"mmp/raw_results/{links}"]["Objective Value"].ravel()
    channel = beamforming.Channel(
        h, axes="drop,user,ap", serving=np.eye(links), noise=0.01, ap_power=1
    )
    best = beamforming.solve(channel)
    assert (best.objective / optimum).mean() >= 0.99
    assert (best.objective <= optimum + 0.011).all()


def test_masked_drops_converge_near_the_best_of_many_starts():
    unmasked = beamforming.scenario("sunet", 48, seed=9)
    channel = serve_from_strongest_aps(unmasked, 4)
    best = beamforming.solve(channel)
    assert best.converged.mean() >= 0.95
    first_run = beamforming.solve(channel, starts=1)
    assert first_run.iterations.mean() <= 7 * beamforming.solve(unmasked).iterations.mean()
    assert best.objective.mean() >= 0.99 * beamforming.solve(channel, starts=8).objective.mean()


def test_a_short_run_at_full_load_ends_at_the_true_noise():
    channel = beamforming.scenario("sunet", 48, aps=4, seed=9)
    full_run_objective = beamforming.solve(channel).objective.mean()
    assert (
        beamforming.solve(channel, starts=1, max_iterations=12).objective.mean()
        >= 0.97 * full_run_objective
    )
