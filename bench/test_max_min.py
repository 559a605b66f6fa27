import functools

import numpy as np
import pytest

import baselines
import conic
import peak
from cfperf import power
from support.forms import build_reference_links
from support.problems import make_sparse_networks

SIZES = [(10, 4, 5000), (30, 6, 1000), (100, 40, 1), (100, 40, 256), (37, 23, 17), (400, 160, 8)]


def create_network(aps, users, drops, name="thesis-c2"):
    return power.scenario(name, drops, seed=11, aps=aps, users=users)


def create_solver(net, *method, **options):
    """Return a call of the public API that includes the network's validation."""
    return lambda: power.solve(net.replace(), *method, threads=1, **options)


def measure_mean_iterations(call):
    return int(call().iterations.mean())


def test_max_min_against_clarabel(compare_with_baselines):
    net = create_network(100, 40, 1000)
    reached = net.prelog * np.log2(1 + conic.max_min_sinr(net[0], 1e-3))
    assert reached == pytest.approx(power.solve(net[0]).objective, rel=1e-3)
    ours, work = (
        create_solver(net, tol=1e-3),
        peak.count_max_min_work(net, power.solve(net, tol=1e-3)),
    )
    compare_with_baselines(ours, 1000, work, Clarabel=(lambda: conic.max_min_sinr(net[0], 1e-3), 1))


@pytest.mark.parametrize(("aps", "users", "drops"), SIZES)
def test_max_min(compare_with_baselines, aps, users, drops):
    net = create_network(aps, users, drops)
    ours = create_solver(net, tol=1e-3)
    run = functools.partial(baselines.run_max_min_steps, steps=measure_mean_iterations(ours))
    compare_with_baselines(
        ours,
        drops,
        peak.count_max_min_work(net, ours()),
        **baselines.build_power_baselines(net, run),
    )


def test_max_min_masked(compare_with_baselines):
    net = create_network(100, 40, 256, "ngo2017")
    net = net.replace(serving=power.associate(net, strongest=10))
    ours = create_solver(net, tol=1e-3)
    run = functools.partial(baselines.run_max_min_steps, steps=measure_mean_iterations(ours))
    compare_with_baselines(
        ours, 256, peak.count_max_min_work(net, ours()), **baselines.build_power_baselines(net, run)
    )


@pytest.mark.parametrize(("aps", "users", "drops"), [(30, 6, 1000), (100, 40, 256), (400, 160, 8)])
def test_uplink_max_min(compare_with_baselines, aps, users, drops):
    net = create_network(aps, users, drops)
    run = functools.partial(baselines.run_uplink_steps, steps=baselines.find_uplink_step_count(net))
    ours = create_solver(net, link="uplink")
    work = peak.count_uplink_work(net, ours())
    compare_with_baselines(ours, drops, work, **baselines.build_power_baselines(net, run, "uplink"))


@pytest.mark.parametrize("objective", power.OBJECTIVES)
@pytest.mark.parametrize(("aps", "users", "drops"), [(30, 6, 256), (100, 40, 64)])
def test_apg(compare_with_baselines, aps, users, drops, objective):
    """The objectives differ only in a vector of one number a user, so they share a baseline."""
    net = create_network(aps, users, drops)
    ours = create_solver(net, "apg", objective=objective)
    run = functools.partial(baselines.run_apg_steps, steps=measure_mean_iterations(ours))
    compare_with_baselines(
        ours, drops, peak.count_apg_work(net, ours()), **baselines.build_power_baselines(net, run)
    )


@pytest.mark.parametrize("link", ["downlink", "uplink"])
def test_spectral_efficiency(compare_with_baselines, link):
    net = create_network(100, 40, 64)
    watts = power.solve(net, link=link).power
    links = build_reference_links(net, link=link)

    def evaluate_in_numpy():
        if link == "uplink":
            return np.log1p(baselines.sinr.uplink_sinr(links, watts))
        return np.log1p(baselines.sinr.downlink_sinr(links, np.sqrt(watts)))

    work = peak.count_sinr_work(net, watts)
    compare_with_baselines(
        lambda: power.spectral_efficiency(net, watts, link=link), 64, work, NumPy=evaluate_in_numpy
    )


def test_max_min_with_zero_gains(compare_with_baselines):
    net = make_sparse_networks(200)
    served = ~power.solve(net[0]).unserved
    first = net[0].replace(gain=net.gain[0][:, served], pilots=net.pilots[0][served])
    compare_with_baselines(
        create_solver(net), 200, Clarabel=(lambda: conic.max_min_sinr(first, 1e-4), 1)
    )


def test_draw_gains(compare_with_baselines):
    work = peak.Work(0, 0, create_network(100, 40, 256).gain.nbytes)
    in_numpy = functools.partial(baselines.draw_gains, 100, 40, 16)
    compare_with_baselines(
        lambda: power.scenario("thesis-c2", 256, threads=1), 256, work, NumPy=(in_numpy, 16)
    )


def test_max_min_on_two_threads(compare_with_baselines):
    net = create_network(100, 40, 2000)
    compare_with_baselines(
        lambda: power.solve(net, threads=2),
        2000,
        **{"one thread": lambda: power.solve(net, threads=1)},
    )
