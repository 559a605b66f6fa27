"""The CUDA kernels against the CPU's. These run only where there is a GPU."""

import sys

import numpy as np
import pytest
import torch

import cfperf_kernels
from cfperf import beamforming, power
from cfperf_kernels import hermitian_solve, hermitian_solve_ex, project_amplitudes, to_numpy
from support import edge_cases
from support.problems import (
    NETWORK_FEATURES,
    make_small_channel,
    make_small_network,
    make_sparse_networks,
)
from support.validity import assert_valid_allocation, assert_valid_precoder

pytestmark = pytest.mark.gpu


def on_gpu(field, problem, *method, **options):
    """Solves there, and brings the result back."""
    result = field.solve(problem.to("cuda"), *method, **options)
    arrays = {name: value for name, value in vars(result).items() if value is not None}
    assert all(value.is_cuda for value in arrays.values())
    return type(result)(**{name: to_numpy(value) for name, value in arrays.items()})


def make_system(n, sides, dtype, batch=70):
    root, b = (torch.randn(batch, n, k, dtype=dtype, device="cuda") for k in (n, sides))
    return root @ root.mH + n * torch.eye(n, device="cuda"), b


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex64, torch.complex128])
@pytest.mark.parametrize(
    ("n", "sides"),
    [(1, 1), (4, 9), (5, 3), (13, 1), (16, 16), (29, 40), (33, 17), (64, 16), (300, 2)],
)
def test_hermitian_solve(n, sides, dtype):
    a, b = make_system(n, sides, dtype)
    torch.testing.assert_close(hermitian_solve(a, b).cpu(), hermitian_solve(a.cpu(), b.cpu()))
    a[41] *= -1
    with pytest.raises(np.linalg.LinAlgError, match="index 41 "):
        hermitian_solve(a, b)


@pytest.mark.parametrize("length", [0, 1, 31, 40, 1000])
def test_project_amplitudes(length):
    x = torch.randn(3, 50, length, device="cuda")[:, ::2]
    torch.testing.assert_close(project_amplitudes(x).cpu(), project_amplitudes(x.cpu()))


def test_gradients_and_compilation():
    def loss(root, b):
        return project_amplitudes(hermitian_solve(root @ root.mT + torch.eye(4, device="cuda"), b))

    inputs = [x.requires_grad_() for x in make_system(4, 2, torch.float64, batch=2)]
    assert torch.autograd.gradcheck(loss, inputs)
    torch.testing.assert_close(torch.compile(loss, fullgraph=True)(*inputs), loss(*inputs))


def test_work_is_ordered_on_the_current_stream():
    x = torch.zeros(1000, 8, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        projected = project_amplitudes(x.fill_(0.25))
        assert (projected == 0.25).all()


@pytest.mark.parametrize(
    "net",
    [make_small_network(feature, batch=(40,)) for feature in NETWORK_FEATURES]
    + [
        power.scenario("thesis-c2", 600),
        power.scenario("thesis-c2", 8001, aps=11, users=5),
        power.scenario("ngo2017", 3, aps=400, users=160),
        power.scenario("ngo2017", 150, aps=301, users=101),
        make_sparse_networks(12),
    ],
    ids=[*NETWORK_FEATURES, "block", "subwarp", "several blocks", "global memory", "sparse"],
)
def test_max_min(net):
    best = on_gpu(power, net)
    assert best.converged.all()
    assert_valid_allocation(net, best)
    np.testing.assert_allclose(best.objective, power.solve(net).objective, rtol=1e-4)


@pytest.mark.parametrize("objective", power.OBJECTIVES)
@pytest.mark.parametrize("link", ["downlink", "uplink"])
def test_apg(objective, link):
    for net in (make_small_network("everything", batch=(40,)), power.scenario("ngo2017", 8)):
        best = on_gpu(power, net, "apg", objective=objective, link=link)
        assert_valid_allocation(net, best, link, objective=objective)
        expected = power.solve(net, "apg", objective=objective, link=link).objective
        assert best.objective.mean() == pytest.approx(expected.mean(), rel=2e-3)


@pytest.mark.parametrize("method", beamforming.METHODS)
def test_sum_rate(method):
    for channel, streams in (
        (beamforming.scenario("sunet", 600), 1),
        (beamforming.scenario("sunet", 6001, aps=3, users=2), 1),
        (beamforming.scenario("sunet", 2, aps=80, users=80, side=2500), 1),
        (make_small_channel(batch=(40,), serving=1 - np.eye(4), antenna_power=0.4), 2),
    ):
        best = on_gpu(beamforming, channel, method, streams=streams)
        assert_valid_precoder(channel, best)
        expected = beamforming.solve(channel, method, streams=streams).objective
        assert best.objective.mean() == pytest.approx(expected.mean(), rel=1e-3)


def test_edge_cases_get_valid_solutions():
    for seed in range(30):
        net, weights = edge_cases.generate_networks(seed, 20)
        assert_valid_allocation(net, on_gpu(power, net, weights=weights), weights=weights)
        channel, options = edge_cases.generate_channels(seed, 4)
        assert_valid_precoder(
            channel, on_gpu(beamforming, channel, **options), options["weights"], 1e-6
        )


@pytest.mark.parametrize("tol", [1e-4, 1e-10])
def test_uplink_max_min(tol):
    for net in (
        make_small_network("everything", batch=(40,)),
        power.scenario("ngo2017", 300),
        make_sparse_networks(12),
    ):
        best = on_gpu(power, net, link="uplink", tol=tol)
        assert best.converged.all()
        assert_valid_allocation(net, best, "uplink")
        expected = power.solve(net, link="uplink", tol=tol).objective
        np.testing.assert_allclose(best.objective, expected, rtol=tol)


def test_the_search_over_served_users_runs_on_the_gpu():
    h = np.random.default_rng(0).standard_normal((200, 4, 1, 4, 2)).view(complex)
    channel = beamforming.Channel(h, noise=1e-4, ap_power=1.0, serving=np.eye(4))
    best_single_user = np.log2(1 + 1e4 * abs(np.einsum("dkk->dk", h[:, :, 0, :, 0])) ** 2).max(-1)
    assert (on_gpu(beamforming, channel).objective >= best_single_user * (1 - 1e-6)).all()


@pytest.mark.parametrize("name", power.SCENARIOS)
def test_drawn_networks_have_the_same_bits_as_on_the_cpu(name):
    options = {"seed": 2**64 - 1, "first": 2**40, "aps": 37, "users": 23}
    expected, actual = (power.scenario(name, 50, **options, device=d) for d in (None, "cuda"))
    np.testing.assert_array_equal(to_numpy(actual.gain), expected.gain)
    np.testing.assert_array_equal(to_numpy(actual.pilots), expected.pilots)


def test_drawn_channels_have_the_same_bits_as_on_the_cpu():
    expected, actual = (
        beamforming.scenario("sunet", 50, users=7, device=d) for d in (None, "cuda")
    )
    np.testing.assert_array_equal(to_numpy(actual.h), expected.h)


@pytest.mark.parametrize("method", power.PILOT_METHODS)
def test_pilot_assignment(method):
    net = power.scenario("thesis-c2", 5)
    actual = power.assign_pilots(net.to("cuda"), method)
    np.testing.assert_array_equal(to_numpy(actual), power.assign_pilots(net, method))


def test_the_guided_pilot_kernel_raises_value_error():
    net = make_small_network().to("cuda")
    with pytest.raises(ValueError, match="only on the CPU"):
        cfperf_kernels.assign_pilots(net.links(net.ap_power), 2)


def test_evaluators():
    net, channel = power.scenario("ngo2017", 9), beamforming.scenario("sunet", 9)
    for link in ("downlink", "uplink"):
        best = power.solve(net, link=link)
        se = power.spectral_efficiency(net.to("cuda"), torch.tensor(best.power).cuda(), link=link)
        np.testing.assert_allclose(se.cpu(), best.se, rtol=1e-10)
    best = beamforming.solve(channel)
    rate = beamforming.rates(channel.to("cuda"), torch.tensor(best.precoder).cuda())
    np.testing.assert_allclose(rate.cpu(), best.rate, rtol=1e-3)


def test_stalled_drops_are_finished_on_the_cpu():
    net, weights = edge_cases.generate_networks(197, 20)
    assert on_gpu(power, net, weights=weights).converged.all()


def test_a_drop_at_its_iteration_limit_stays_on_the_gpu(monkeypatch):
    monkeypatch.setattr(sys.modules["cfperf_kernels.ops.max_min"], "to_numpy", None)
    best = on_gpu(power, power.scenario("thesis-c2", 5), max_iterations=2)
    assert (best.status == power.Status.ITERATION_LIMIT).all()


def build_asynchronous_call(name):
    """Return a function that never waits for the GPU, and two inputs for it."""
    if name == "hermitian_solve_ex":
        a, b = make_system(9, 3, torch.complex64)
        return lambda b: hermitian_solve_ex(a, b), b, b.flip(0)
    if name == "sum_rate":
        channel = beamforming.scenario("sunet", 20, device="cuda")
        noise, budget = channel.noise, channel.ap_power
        return (
            lambda h: tuple(cfperf_kernels.sum_rate(h, noise, ap_power=budget)),
            channel.h,
            channel.h.flip(0),
        )
    net = power.scenario(
        "thesis-c2", 2, aps=400 if name == "large max_min" else 50, users=90, device="cuda"
    )
    links = net.links(net.ap_power)

    def solve(gain):
        return tuple(cfperf_kernels.max_min(links._replace(gain=gain), cpu_fallback=False))

    return solve, net.gain, net.gain.flip(0)


@pytest.mark.parametrize("name", ["hermitian_solve_ex", "sum_rate", "max_min", "large max_min"])
def test_a_cuda_graph_replays_on_new_inputs(name):
    function, first, second = build_asynchronous_call(name)
    expected, buffer, graph = function(second), first.clone(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        actual = function(buffer)
    buffer.copy_(second)
    graph.replay()
    assert all(map(torch.equal, actual, expected))


@pytest.mark.parametrize("name", ["hermitian_solve_ex", "sum_rate", "max_min"])
def test_compilation_with_reduced_overhead(name):
    function, first, second = build_asynchronous_call(name)
    compiled = torch.compile(function, mode="reduce-overhead", fullgraph=True)
    for values in (first, first, first, second):
        assert all(map(torch.equal, compiled(values), function(values)))


def test_the_back_ends_name_the_device():
    assert f"available: {torch.cuda.get_device_name(0)} (sm_" in cfperf_kernels.backends()["cuda"]
