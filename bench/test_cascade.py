"""Forward plus backward through a stack of four layers, beside torch's best forms. One thread."""

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from cascade_baselines import build_baseline, propagate_complex
from cfperf import sim
from cfperf_kernels.forms.cascade import matrix

SHAPES = [(n, n) for n in (8, 9, 10, 15, 20, 32, 33, 47, 64)] + [(1, 1000), (2, 512), (128, 8)]
FIELDS = [1, 2, 16]
#: The numbers of elements at which each form comes within a few times of the best one.
ELEMENT_COUNTS = {
    "cfperf": range(4097),
    "dense": range(401),
    "mirror": range(1090),
    "fft": range(4097),
    "pruned-fft": range(400, 4097),
    "compiled-dense": range(226),
    "compiled-mirror": range(225, 1090),
    "compiled-fft": range(1000, 4097),
}

pytestmark = [
    pytest.mark.filterwarnings("ignore:Torchinductor does not support code generation for complex"),
    pytest.mark.benchmark(max_time=0.2, min_rounds=10, warmup=True, warmup_iterations=10),
]


@pytest.fixture(autouse=True)
def _one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        yield
    torch.set_num_threads(threads)


def format_label(value):
    return "x".join(map(str, value)) if isinstance(value, tuple) else str(value)


def measure_cascade(benchmark, form, shape, fields):
    """Times the output and the gradient in the phases, and checks both in double precision."""
    stack = sim.Stack(shape, 4, wavelength=0.01, gap=0.1)
    generator = torch.Generator().manual_seed(0)
    phases = 2 * np.pi * torch.rand(stack.phase_shape, generator=generator)
    field, gradient = torch.randn(2, fields, *shape, dtype=torch.complex64, generator=generator)
    run = stack.propagate if form == "cfperf" else build_baseline(form, stack.cascade.taps)
    phases.requires_grad_()

    def run_step():
        out = run(phases, field)
        (phase_gradient,) = torch.autograd.grad(out, phases, gradient)
        return out, phase_gradient

    run_step()
    benchmark.group = f"cascade, {format_label(shape)}, {fields} fields"
    actual = benchmark(run_step)
    out, pullback = stack.cascade.compute_vjp(
        phases.double().numpy(force=True), field.numpy(force=True)
    )
    for value, exact in zip(actual, (out, pullback(gradient.numpy(force=True))[0]), strict=True):
        assert np.linalg.norm(value.numpy(force=True) - exact) < 1e-5 * np.linalg.norm(exact)


@pytest.mark.parametrize(
    ("shape", "fields", "form"),
    [
        (s, n, form)
        for s in SHAPES
        for n in FIELDS
        for form in ELEMENT_COUNTS
        if np.prod(s) in ELEMENT_COUNTS[form]
    ],
    ids=format_label,
)
def test_cascade(benchmark, shape, fields, form):
    measure_cascade(benchmark, form, shape, fields)


def fit_with_torch(stack, target, line):
    """The same loss, start and optimiser as `sim.fit`, with the gradient from the dense form."""
    propagation_matrix, link = (
        torch.tensor(matrix(stack.cascade.taps)),
        torch.tensor(stack.link(line)).flatten(1),
    )
    unit = torch.tensor(target.T / np.linalg.norm(target) + 0j).flatten()

    def compute_loss(values):
        phases = torch.tensor(values.reshape(stack.layers, -1), requires_grad=True)
        actual = (
            propagate_complex(lambda x: x @ propagation_matrix, phases, link) @ link.T
        ).flatten()
        error = 1 - (unit.vdot(actual).abs() / actual.norm()) ** 2
        return error.item(), torch.autograd.grad(error, phases)[0].numpy().ravel()

    def stop_at_target(intermediate_result):
        if intermediate_result.fun <= 1e-8:
            raise StopIteration

    start = np.random.default_rng(0).uniform(0, 2 * np.pi, np.prod(stack.phase_shape))
    options = {"gtol": 0, "ftol": 1e-12}
    return minimize(
        compute_loss, start, method="L-BFGS-B", jac=True, callback=stop_at_target, options=options
    ).fun


@pytest.mark.benchmark(group="fit a 4x4 Fourier matrix with a 10x10 stack")
@pytest.mark.parametrize("form", ["cfperf", "dense"])
def test_fit(benchmark, form):
    stack = sim.Stack((10, 10), 4, wavelength=0.01, gap=0.02)
    target, line = np.fft.fft(np.eye(4)), sim.line_array(4, spacing=0.01, distance=0.02)
    if form == "cfperf":
        error = benchmark(sim.fit, stack, target, transmit=line, receive=line, threads=1).error
    else:
        error = benchmark(fit_with_torch, stack, target, line)
    assert error <= 1e-8
