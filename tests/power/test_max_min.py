import numpy as np
import pytest
import scipy.io

from cfperf import power
from support import edge_cases, optima, oracles
from support.problems import (
    NETWORK_FEATURES,
    convert_se_to_sinr,
    make_small_network,
    make_sparse_networks,
)
from support.validity import assert_valid_allocation

OPTIMUM = {"downlink": optima.solve_downlink_optimum, "uplink": optima.solve_uplink_optimum}
LINKS = pytest.mark.parametrize("link", OPTIMUM)
NATIVE_METHODS = [method for method in power.METHODS if method != "transformer"]


@LINKS
@pytest.mark.parametrize("feature", NETWORK_FEATURES)
@pytest.mark.parametrize("weights", [None, [1, 2, 0.5, 4, 1]])
def test_agrees_with_a_conic_solver(feature, link, weights):
    net = make_small_network(feature, seed=len(feature))
    if link == "uplink" and feature in ("mask", "zeros", "everything"):
        net = net.replace(gain=net.gain + 1e-16)  # a geometric program needs positive terms
    optimum = OPTIMUM[link](net, 1.0 if weights is None else weights)
    for method, tol in (("dual", 1e-3), ("dual", 1e-7), ("apg", 1e-3)):
        best = power.solve(net, method, link=link, weights=weights, tol=tol)
        assert best.converged
        assert (
            optimum * (1 - tol) <= convert_se_to_sinr(net, best.objective) <= optimum * (1 + 1e-6)
        )
        assert convert_se_to_sinr(net, best.upper_bound) >= optimum
        assert_valid_allocation(net, best, link, weights=weights)


@LINKS
@pytest.mark.parametrize("name", power.SCENARIOS)
def test_every_instruction_set_certifies_the_scenarios(isa, name, link):
    net = power.scenario(name, drops=20)
    best = power.solve(net, link=link)
    assert best.converged.all()
    assert (
        convert_se_to_sinr(net, best.objective)
        >= (1 - 1e-4) * convert_se_to_sinr(net, best.upper_bound)
    ).all()
    assert_valid_allocation(net, best, link)


def test_gains_with_many_zeros_are_certified(isa):
    net = make_sparse_networks(12)
    best = power.solve(net)
    assert best.converged.all()
    assert_valid_allocation(net, best)


def test_the_slowest_sparse_drop_agrees_with_a_conic_solver():
    net = make_sparse_networks(60, aps=70, users=12)
    best = power.solve(net)
    drop = best.iterations.argmax()
    served, network = ~best.unserved[drop], net[int(drop)]
    optimum = optima.solve_downlink_optimum(
        network.replace(gain=network.gain[:, served], pilots=network.pilots[served])
    )
    assert convert_se_to_sinr(net, best.objective[drop]) == pytest.approx(optimum, rel=1e-4)
    assert convert_se_to_sinr(net, best.upper_bound[drop]) >= optimum


def test_interior_point_stage_certifies_unconverged_drops():
    dual_stage_limit, late_drop_count = 1200, 0
    for seed in (24, 63, 119, 134, 197, 207, 260, 335):  # 1 edge case in 1,500 needs that stage
        net, weights = edge_cases.generate_networks(seed, 20)
        best = power.solve(net, weights=weights)
        assert best.converged.all()
        assert_valid_allocation(net, best, weights=weights)
        late_drop_count += (best.iterations > dual_stage_limit).sum()
    assert late_drop_count > 0


@pytest.mark.parametrize("feature", NETWORK_FEATURES)
@pytest.mark.parametrize("tol", [1e-11, 1e-12])
def test_the_finest_tolerances_are_certified(feature, tol):
    net = make_small_network(feature, batch=(200,))
    best = power.solve(net, tol=tol)
    assert (best.status == power.Status.CERTIFIED).all()
    assert (
        convert_se_to_sinr(net, best.objective)
        >= (1 - 1.01 * tol) * convert_se_to_sinr(net, best.upper_bound)
    ).all()
    assert_valid_allocation(net, best)


def test_a_fine_tolerance_is_certified_under_strong_pilot_interference():
    """Rebuilding these allocations from the dual point loses five digits or more."""
    for seed in (6, 51, 64, 218):
        net, weights = edge_cases.generate_networks(seed, 8)
        assert power.solve(net, weights=weights, tol=1e-11).converged.all(), seed


@LINKS
def test_edge_cases_are_certified(link):
    for seed in range(60):
        net, weights = edge_cases.generate_networks(seed, 20)
        best = power.solve(net, link=link, weights=weights)
        assert best.converged.all(), seed
        assert_valid_allocation(net, best, link, weights=weights)


@LINKS
def test_truncated_run_is_unconverged_with_valid_bounds(link):
    net = power.scenario("ngo2017", drops=10)
    truncated, best = power.solve(net, link=link, max_iterations=2), power.solve(net, link=link)
    assert not truncated.converged.any()
    assert (truncated.iterations == 2).all()
    assert (truncated.upper_bound >= best.objective).all()
    assert_valid_allocation(net, truncated, link)


@LINKS
@pytest.mark.parametrize("method", ["dual", "apg", "equal"])
@pytest.mark.parametrize("scale", [1e-30, 1e-4, 1e20])
def test_solution_is_scale_invariant(method, link, scale):
    net = make_small_network("everything", batch=(5,))
    scaled = net.replace(
        gain=net.gain * scale, noise=net.noise * scale, ap_noise=net.ap_noise * scale
    )
    expected, result = (
        power.solve(network, method, link=link).objective for network in (net, scaled)
    )
    np.testing.assert_allclose(result, expected, rtol=1e-4)


@pytest.mark.parametrize("method", NATIVE_METHODS)
def test_result_is_bitwise_independent_of_threads_and_batching(method):
    net = power.scenario("thesis-c2", drops=40, aps=37, users=23)
    batch_result = power.solve(net, method, threads=1)
    np.testing.assert_array_equal(power.solve(net, method, threads=5).power, batch_result.power)
    np.testing.assert_array_equal(power.solve(net[17], method).power, batch_result.power[17])


def test_result_is_independent_of_the_previous_drop():
    net, weights = edge_cases.generate_networks(248, 50)
    batch_result = power.solve(net, weights=weights, threads=1)
    for drop in range(0, 50, 7):
        single_result = power.solve(
            net[drop], weights=np.broadcast_to(weights, (50, net.users))[drop]
        )
        np.testing.assert_array_equal(single_result.power, batch_result.power[drop])


@LINKS
@pytest.mark.parametrize("method", ["dual", "apg"])
def test_a_warm_start_saves_iterations(method, link):
    net = power.scenario("ngo2017", drops=20)
    drifted = net.replace(
        gain=net.gain * np.random.default_rng(0).uniform(0.999, 1.001, net.gain.shape)
    )
    options = {"link": link, "tol": 1e-2}
    cold = power.solve(drifted, method, **options)
    warm = power.solve(drifted, method, warm_start=power.solve(net, link=link), **options)
    assert warm.converged.all()
    assert warm.iterations.mean() < (0.7 if method == "dual" else 1) * cold.iterations.mean()
    np.testing.assert_allclose(warm.objective, cold.objective, rtol=1e-2)


def test_mismatched_warm_start_is_certified():
    net, other = (power.scenario("ngo2017", drops=20, seed=seed) for seed in (0, 1))
    assert power.solve(net, warm_start=power.solve(other)).converged.all()


@LINKS
@pytest.mark.parametrize("method", NATIVE_METHODS)
def test_unreachable_users_and_inactive_aps_are_excluded(method, link):
    net = make_small_network()
    gain = net.gain.copy()
    gain[:, 1], gain[3] = 0, 0
    best = power.solve(net.replace(gain=gain), method, link=link)
    is_reachable = np.arange(5) != 1
    smaller = net.replace(
        gain=np.delete(gain, 3, 0)[:, is_reachable], pilots=net.pilots[is_reachable]
    )
    assert best.unserved.tolist() == (~is_reachable).tolist()
    assert best.se[1] == 0
    assert not best.power[..., 1].any()
    assert best.objective == pytest.approx(
        power.solve(smaller, method, link=link).objective, rel=1e-3
    )


@LINKS
@pytest.mark.parametrize("method", NATIVE_METHODS)
def test_unreachable_network_has_zero_objective(method, link):
    best = power.solve(make_small_network().replace(gain=np.zeros((7, 5))), method, link=link)
    assert best.converged
    assert best.unserved.all()
    assert best.objective == 0
    assert not best.power.any()


def test_one_link_has_a_closed_form():
    net = power.Network(
        [[2.0]],
        noise=1,
        ap_power=3,
        user_power=3,
        pilot_power=1,
        antennas=4,
        pilot_length=2,
        coherence_length=4,
    )
    gamma = 2 * 2.0**2 / (1 + 2 * 2.0)
    for link in OPTIMUM:
        expected = 0.5 * np.log2(1 + 4 * 3 * gamma / (1 + 3 * 2.0))
        assert power.solve(net, link=link, tol=1e-10).objective == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("aps", "users"), [(1, 5), (7, 1)])
def test_single_ap_or_user_reaches_the_optimum(aps, users):
    net = make_small_network(aps=aps, users=users)
    assert convert_se_to_sinr(net, power.solve(net).objective) == pytest.approx(
        optima.solve_downlink_optimum(net), rel=1e-4
    )


def test_identical_users_get_equal_power():
    net = make_small_network()
    best = power.solve(net.replace(gain=np.repeat(net.gain[:, :1], 5, 1), pilots=np.zeros(5)))
    assert best.converged
    np.testing.assert_allclose(best.power, np.repeat(best.power[:, :1], 5, 1), atol=1e-4)


@LINKS
@pytest.mark.parametrize("method", NATIVE_METHODS)
def test_empty_batch_returns_empty_result(method, link):
    best = power.solve(power.scenario("thesis-c0", drops=0), method, link=link)
    assert best.se.shape == (0, 4)
    assert "0 of 0" in repr(best)


@pytest.mark.parametrize(
    "noise", [1e-60, 6e-13, 1e-3], ids=["outside float32 range", "typical", "low SNR"]
)
@pytest.mark.parametrize("tol", [1e-4, 1e-10])
def test_a_larger_uplink_reaches_the_perron_root(isa, noise, tol):
    """With at least 16 users, the first iterations use float32."""
    net = power.scenario("ngo2017", aps=45, users=37, noise=noise)[0]
    net = net.replace(serving=power.associate(net, strongest=9))
    coupling, noise_term = oracles.compute_uplink_terms(net)
    roots = [
        abs(np.linalg.eigvals(coupling + np.outer(noise_term, unit_vector) / net.user_power)).max()
        for unit_vector in np.eye(37)
    ]
    best = power.solve(net, link="uplink", tol=tol)
    assert best.converged
    assert convert_se_to_sinr(net, best.objective) == pytest.approx(
        1 / max(roots), rel=tol + 1e-12, abs=0
    )
    assert_valid_allocation(net, best, "uplink")
    assert power.solve(net, link="uplink", tol=1e-3, warm_start=best).iterations == 1
    truncated = power.solve(net, link="uplink", max_iterations=2)
    assert (truncated.iterations, truncated.converged) == (2, noise == 1e-3)  # no interference
    assert_valid_allocation(net, truncated, "uplink")


def test_uplink_beats_the_stored_cvx_values(outside):
    stored = scipy.io.loadmat(outside / "cf_test_6_30.mat")
    net = power.Network(
        stored["betas"], noise=1, user_power=1, pilot_power=1, pilot_length=20, coherence_length=200
    )
    rate = power.solve(net, link="uplink").objective / net.prelog
    assert (rate >= stored["R_cf_opt_min"].ravel() * (1 - 1e-4)).all()
    assert rate.mean() == pytest.approx(1.1287, abs=1e-4)


def test_a_masked_training_set_is_certified(outside):
    stored = np.load(outside / "data_train.npz")
    net = power.Network(
        stored["beta"],
        pilots=stored["pilot"],
        serving=stored["A"].mT,
        noise=1e-13,
        ap_power=0.2,
        pilot_power=0.1,
        pilot_length=16,
        coherence_length=200,
    )
    best = power.solve(net)
    assert best.converged.all()
    assert_valid_allocation(net, best)
