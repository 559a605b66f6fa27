import numpy as np
import pytest

import cfperf_kernels
from cfperf import power
from cfperf.power import Status
from support.problems import make_small_network

LINKS = pytest.mark.parametrize("link", ["downlink", "uplink"])
ITERATIVE_METHODS = [
    ("dual", "max-min", Status.CERTIFIED),
    ("apg", "max-min", Status.CERTIFIED),
    ("apg", "sum-se", Status.CONVERGED),
    ("apg", "proportional-fair", Status.CONVERGED),
    ("apg-plain", "max-min", Status.CONVERGED),
]


@LINKS
@pytest.mark.parametrize(
    ("method", "objective", "expected"), [*ITERATIVE_METHODS, ("equal", "sum-se", Status.UNCHECKED)]
)
def test_status_names_the_stopping_rule(method, objective, expected, link):
    result = power.solve(
        make_small_network(batch=(2, 3)), method, objective=objective, link=link, tol=1e-3
    )
    assert (result.status.dtype, result.status.shape) == (np.int32, (2, 3))
    assert (result.status == expected).all()
    assert result.converged.all()
    assert (result.dual is None) == (method != "dual" or link == "uplink")


@LINKS
@pytest.mark.parametrize(("method", "objective"), [case[:2] for case in ITERATIVE_METHODS])
def test_status_reports_the_iteration_limit(method, objective, link):
    net = power.scenario("ngo2017", drops=3)
    result = power.solve(net, method, objective=objective, link=link, max_iterations=2)
    assert (result.status == Status.ITERATION_LIMIT).all()
    assert (result.iterations == 2).all()
    assert not result.converged.any()


@pytest.mark.parametrize("max_iterations", [1, 3])
@pytest.mark.parametrize("start_kind", ["similar", "unrelated", "outside float32"])
def test_a_short_run_from_a_dual_point_returns_a_bound(start_kind, max_iterations):
    net = power.scenario("ngo2017", drops=5)
    optimum = power.solve(net, tol=1e-8)
    similar = optimum.dual * np.random.default_rng(0).uniform(0.9, 1.1, optimum.dual.shape)
    start = {
        "similar": similar,
        "unrelated": optimum.dual[::-1, ::-1],
        "outside float32": similar * 1e-60,
    }[start_kind]
    result = cfperf_kernels.max_min(
        net.links(net.budget()), prelog=net.prelog, start=start, max_iterations=max_iterations
    )
    assert (result.status == Status.ITERATION_LIMIT).all()
    assert (result.iterations == max_iterations).all()
    assert (result.upper_bound >= optimum.objective).all()
    limit = np.inf if start_kind == "unrelated" else 1.1 * optimum.objective
    assert (result.upper_bound < limit).all()


@pytest.mark.parametrize(
    "kernel", [cfperf_kernels.max_min, cfperf_kernels.uplink_max_min, cfperf_kernels.apg]
)
def test_status_is_stalled_for_nan_input(kernel):
    links = cfperf_kernels.Links([[4, 1], [1, 2]], 1, noise=1, ap_noise=np.nan, pilot_energy=2)
    result = kernel(links)
    assert result.status == Status.STALLED
    assert not result.converged
