"""What tools/bench_compare.py times: each public operation, alone and on a batch, on one thread.

It runs this file against older commits too, so only public names may be used.
"""

import numpy as np
import pytest

import cfperf_kernels
from cfperf import beamforming, power, sim

# An iteration limit disables repair by the dual solver, so only the neural network is timed.
METHOD_OPTIONS = {name: {"max_iterations": 2000} for name in ("transformer", "sunet")}
ONE_AND_MANY = pytest.mark.parametrize("drops", [1, 32])


@pytest.fixture
def measure_call(benchmark):
    def measure_call(call, *arguments, **options):
        call(*arguments, **options)  # compiles, and loads what is loaded on first use
        benchmark(call, *arguments, **options)

    return measure_call


def create_network(drops):
    return power.scenario("thesis-c2", drops, seed=11)


def create_channel(drops):
    return beamforming.scenario("sunet", drops, seed=11)


@ONE_AND_MANY
@pytest.mark.parametrize("link", ["downlink", "uplink"])
def test_max_min(measure_call, link, drops):
    measure_call(power.solve, create_network(drops), link=link, threads=1)


@pytest.mark.parametrize("method", ["apg", "equal", "transformer"])
def test_power(measure_call, method):
    measure_call(
        power.solve, create_network(2), method, threads=1, **METHOD_OPTIONS.get(method, {})
    )


@ONE_AND_MANY
def test_sum_rate(measure_call, drops):
    measure_call(beamforming.solve, create_channel(drops), threads=1)


@pytest.mark.parametrize("method", ["wmmse", "rzf", "sunet"])
def test_beamforming(measure_call, method):
    measure_call(
        beamforming.solve, create_channel(8), method, threads=1, **METHOD_OPTIONS.get(method, {})
    )


def test_max_min_on_tensors(measure_call):
    measure_call(power.solve, create_network(1).to("cpu"), threads=1)


def test_checks(measure_call):
    measure_call(create_network(1).replace)


def test_power_scenario(measure_call):
    measure_call(power.scenario, "thesis-c2", 32, threads=1)


def test_beamforming_scenario(measure_call):
    measure_call(beamforming.scenario, "sunet", 32, threads=1)


def test_assign_pilots(measure_call):
    measure_call(power.assign_pilots, create_network(1), threads=1)


@ONE_AND_MANY
def test_spectral_efficiency(measure_call, drops):
    net = create_network(drops)
    measure_call(power.spectral_efficiency, net, power.solve(net).power)


def test_rates(measure_call):
    problem = create_channel(32)
    measure_call(beamforming.rates, problem, beamforming.solve(problem).precoder)


@pytest.mark.parametrize("count", [1, 1024])
def test_hermitian_solve(measure_call, count):
    b = np.ones((count, 16, 16), np.complex64)
    measure_call(
        cfperf_kernels.hermitian_solve, b + 16 * np.eye(16, dtype=np.float32), b, threads=1
    )


def test_project_amplitudes(measure_call):
    measure_call(cfperf_kernels.project_amplitudes, np.ones((4096, 40), np.float32), threads=1)


def test_propagate(measure_call):
    stack = sim.Stack((10, 10), 4, wavelength=0.01, gap=0.1)
    measure_call(
        stack.propagate, np.ones(stack.phase_shape), np.ones(stack.shape, complex), threads=1
    )


def test_propagate_with_gradient(measure_call):
    import torch  # here, since it takes longer than a round of a few benchmarks

    stack = sim.Stack((32, 32), 4, wavelength=0.01, gap=0.1)
    phases = torch.ones(stack.phase_shape, requires_grad=True)
    field = torch.ones(16, *stack.shape, dtype=torch.complex64)
    measure_call(
        lambda: torch.autograd.grad(stack.propagate(phases, field, threads=1), phases, field)
    )


def test_attention(measure_call):
    import torch

    q, k, v = torch.randn(3, 8, 4, 40, 16, generator=torch.Generator().manual_seed(0))
    measure_call(cfperf_kernels.attention, q, k, v)
