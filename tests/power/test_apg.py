import numpy as np
import pytest
import scipy.optimize

from cfperf import power
from support import edge_cases, oracles
from support.problems import make_small_network
from support.validity import assert_valid_allocation

LINKS = pytest.mark.parametrize("link", ["downlink", "uplink"])


@pytest.mark.parametrize("name", power.SCENARIOS)
def test_apg_converges_to_the_optimum_with_a_bound(isa, name):
    net = power.scenario(name, drops=6)
    apg, optimum = power.solve(net, "apg"), power.solve(net, tol=1e-8).objective
    assert apg.converged.all()
    assert (apg.objective >= 0.9999 * optimum).all()
    assert (apg.upper_bound >= optimum).all()
    assert (apg.upper_bound <= 1.0002 * optimum).all()
    assert_valid_allocation(net, apg)


def test_plain_apg_converges_to_the_soft_minimum_optimum():
    net = power.scenario("thesis-c2", drops=20)
    plain = power.solve(net, "apg-plain")
    assert plain.converged.all()
    assert 0.9 < (plain.objective / power.solve(net).objective).mean() < 0.96


@LINKS
def test_plain_apg_bound_shows_the_gap_of_weak_users(link):
    net = power.scenario("ngo2017", drops=10)
    is_indoor = np.random.default_rng(1).random((10, 1, net.users)) < 0.3
    net = net.replace(gain=np.where(is_indoor, net.gain / 100, net.gain))
    result = power.solve(net, "apg-plain", link=link)
    optimum = power.solve(net, link=link, tol=1e-8).objective
    assert (result.objective / optimum).mean() < 0.7
    assert (result.upper_bound >= optimum).all()
    assert (result.upper_bound <= 1.001 * optimum).all()


@LINKS
@pytest.mark.parametrize("max_iterations", [1, 40])
def test_plain_apg_bound_is_valid_for_edge_cases(link, max_iterations):
    for seed in range(25):
        net, weights = edge_cases.generate_networks(seed, 4)
        options = {"link": link, "weights": weights}
        result = power.solve(net, "apg-plain", max_iterations=max_iterations, **options)
        assert np.isfinite(result.upper_bound).all()
        assert (result.upper_bound >= power.solve(net, **options).objective).all()


def test_equal_power_follows_the_estimates():
    net = make_small_network("everything")
    _, _, mask, ratio = oracles.get_constants(net)
    gamma = mask * ratio * net.gain**2
    total = gamma.sum(1, keepdims=True)
    expected = net.ap_power[:, None] * gamma / np.where(total > 0, total, 1)
    np.testing.assert_allclose(power.solve(net, "equal").power, expected, rtol=1e-12)
    np.testing.assert_allclose(
        power.solve(net, "equal", link="uplink").power, net.user_power, rtol=1e-12
    )


@LINKS
@pytest.mark.parametrize("objective", ["sum-se", "proportional-fair"])
@pytest.mark.parametrize("feature", ["plain", "everything"])
def test_general_optimizer_cannot_improve_the_solution(feature, objective, link):
    net, options = (
        make_small_network(feature),
        {"objective": objective, "weights": [1, 2, 0.5, 3, 1]},
    )
    best = power.solve(net, link=link, tol=1e-10, max_iterations=20_000, **options)
    assert best.converged
    assert_valid_allocation(net, best, link, **options)

    def compute_objective(amplitude):
        feasible = power.project(net, amplitude=amplitude.reshape(best.power.shape), link=link)
        se = power.spectral_efficiency(net, amplitude=feasible, link=link)
        return power.objective_value(net, se, link=link, **options)

    start = 0.98 * np.sqrt(best.power).ravel() + 1e-3
    refined = scipy.optimize.minimize(lambda x: -compute_objective(x), start, method="SLSQP")
    assert best.objective >= -refined.fun * (1 - 1e-7)
    assert power.solve(net, link=link, **options).objective >= 0.999 * best.objective


@LINKS
def test_each_solution_is_best_in_its_objective(link):
    net = power.scenario("ngo2017", drops=10)
    results = {name: power.solve(net, objective=name, link=link) for name in power.OBJECTIVES}
    for name, result in results.items():
        for other in results.values():
            assert (
                result.objective
                >= power.objective_value(net, other.se, objective=name, link=link) * (1 - 1e-12)
            ).all()


@LINKS
@pytest.mark.parametrize("objective", power.OBJECTIVES)
def test_solve_returns_valid_allocation_for_edge_cases(objective, link):
    for seed in range(25):
        net, weights = edge_cases.generate_networks(seed, 4)
        options = {"objective": objective, "weights": weights}
        best = power.solve(net, "apg", link=link, max_iterations=300, **options)
        assert_valid_allocation(net, best, link, **options)
        assert (
            best.objective >= power.solve(net, "equal", link=link, **options).objective * (1 - 1e-5)
        ).all()
        if objective == "max-min":
            assert (
                best.upper_bound >= power.solve(net, link=link, weights=weights).objective
            ).all()


def test_truncated_run_is_not_converged():
    net = power.scenario("ngo2017", drops=5)
    for objective in power.OBJECTIVES:
        assert not power.solve(net, "apg", objective=objective, max_iterations=3).converged.any()


def test_zero_weight_users_get_no_power():
    net = make_small_network()
    best = power.solve(net, objective="sum-se", weights=[1, 0, 0, 0, 0], tol=1e-9)
    assert best.power[:, 1:].max() < 1e-6
    assert power.solve(net, objective="sum-se", weights=0).objective == 0
