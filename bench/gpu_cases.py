"""The GPU benchmarks: each case's call of cfperf, and the same work in batched torch."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import array_api_compat.torch.linalg
import torch

import attention_baselines
import cascade_baselines
import cfperf_kernels
from cfperf import beamforming, power, sim
from cfperf_kernels.forms import apg, max_min, sum_rate
from cfperf_kernels.forms import project_amplitudes as projection
from support.forms import build_reference_links, build_sum_rate_model


class Case(NamedTuple):
    call: Callable
    problem_count: int
    baselines: dict[str, Callable]
    #: The bytes that the whole call must read and write, if memory limits it.
    byte_count: int = 0


def copy_to_device(array):
    return torch.from_numpy(array).cuda()


def capture_graph(call):
    """Return a function that replays `call` as a CUDA graph, which leaves out Python's time."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            call()
    with torch.cuda.graph(graph, stream=stream):
        call()
    return lambda keep_inputs_alive=call: graph.replay()


def compare_iterations(solve, step, state, can_capture=True):
    """The baselines repeat step(state) as often as `solve` iterates, from a prepared model."""
    iterations = solve().iterations
    step_count = round(iterations.float().mean().item())

    def repeat(function):
        current = state
        for _ in range(step_count):
            current = function(current)

    baselines = {"eager": partial(repeat, step), "compiled": partial(repeat, torch.compile(step))}
    if can_capture:
        baselines |= {f"{name} graph": capture_graph(call) for name, call in baselines.items()}
    return Case(solve, iterations.numel(), baselines)


def build_power_case(method, ap_count, user_count, drop_count):
    network = power.scenario("thesis-c2", drop_count, aps=ap_count, users=user_count)
    model = max_min.model(build_reference_links(network, "float32", convert=copy_to_device))
    first = max_min.step(model, max_min.start(model))
    bias = torch.ones_like(first.sinr)
    step, state = {
        "dual": (lambda dual: max_min.step(model, dual).dual, first.dual),
        "apg": (lambda x: apg.step(model, x, bias, 0.05)[0], first.x),
    }[method]
    tol = 1e-4 if method == "dual" else 1e-3
    return compare_iterations(
        partial(power.solve, network.to("cuda"), method, tol=tol), step, state
    )


def build_sum_rate_case(method, size, drop_count):
    side = 500 * max(size / 16, 1)
    channel = beamforming.scenario("sunet", drop_count, aps=size, users=size, side=side)
    model = build_sum_rate_model(channel, convert=copy_to_device)
    # Each case has its own process. These skip the check of a factorization, which would wait.
    array_api_compat.torch.linalg.inv = lambda a: torch.linalg.inv_ex(a)[0]
    array_api_compat.torch.linalg.solve = lambda a, b: torch.linalg.solve_ex(a, b)[0]
    start = sum_rate.dual_start(model)
    step, state = {
        "dual": (lambda dual: sum_rate.dual_step(model, dual)[0], start),
        "wmmse": (
            lambda pair: sum_rate.wmmse_step(model, *pair, 2)[:2],
            (sum_rate.dual_step(model, start)[1], start.prices),
        ),
    }[method]
    # torch factorizes large batches of larger matrices with MAGMA, which a graph cannot capture.
    can_capture = size <= 16 or drop_count == 1
    solve = partial(beamforming.solve, channel.to("cuda"), method)
    return compare_iterations(solve, step, state, can_capture)


def build_hermitian_solve_case(order, column_count):
    count = max(2**25 // (order * (order + 2 * column_count)), 4096)  # several times the L2 cache
    root, b = (
        torch.randn(count, order, n, dtype=torch.complex64, device="cuda")
        for n in (order, column_count)
    )
    a = root @ root.mH + order * torch.eye(order, device="cuda")
    baselines = {
        "LU": lambda: torch.linalg.solve_ex(a, b),
        "Cholesky": lambda: torch.cholesky_solve(b, torch.linalg.cholesky_ex(a)[0]),
    }
    triangle_bytes = a.nbytes * (order + 1) // (2 * order)
    return Case(
        lambda: cfperf_kernels.hermitian_solve(a, b),
        count,
        baselines,
        triangle_bytes + 2 * b.nbytes,
    )


def build_projection_case():
    x = torch.randn(16384, 100, 40, device="cuda")
    form = projection.project_amplitudes
    baselines = {"eager": partial(form, x), "compiled": partial(torch.compile(form), x)}
    return Case(partial(cfperf_kernels.project_amplitudes, x), len(x), baselines, 2 * x.nbytes)


def compare_graphs(calls, problem_count):
    """Every contender is a graph of forward and backward passes, as in a captured training step."""
    graphs = {name: capture_graph(call) for name, call in calls.items()}
    return Case(graphs.pop("cfperf"), problem_count, graphs)


def build_cascade_case(side, field_count):
    stack = sim.Stack((side, side), 4, wavelength=0.01, gap=0.1)
    phases = (6 * torch.rand(stack.phase_shape, device="cuda")).requires_grad_()
    field, gradient = torch.randn(2, field_count, side, side, dtype=torch.complex64, device="cuda")
    names = ("dense", "mirror", "fft", "compiled-dense" if side <= 16 else "compiled-mirror")
    forms = {
        name: cascade_baselines.build_baseline(name, stack.cascade.taps, "cuda") for name in names
    }

    def build_gradient_call(form):
        return torch.autograd.grad(form(phases, field), phases, gradient)

    forms["cfperf"] = stack.propagate
    return compare_graphs(
        {name: partial(build_gradient_call, form) for name, form in forms.items()}, field_count
    )


def build_attention_case(shape, part, dtype):
    layers = attention_baselines.build_eager_layers(part) | {
        name: torch.compile(attention_baselines.wrap_as_layer(form), fullgraph=True, dynamic=False)
        for name, form in (
            ("compiled", attention_baselines.attend_eagerly),
            ("flex", attention_baselines.attend_with_flex),
        )
    }
    return compare_graphs(
        attention_baselines.build_gradient_calls(layers, shape, part, dtype, "cuda"), shape[0]
    )


def name_cases(name, build, argument_lists):
    return {
        f"{name}[{'-'.join(map(str, arguments))}]": partial(build, *arguments)
        for arguments in argument_lists
    }


#: The cases of one group are prepared in parallel, and then timed one at a time.
GROUPS = [
    name_cases(
        "power",
        build_power_case,
        [
            ("dual", 30, 6, 65536),
            ("dual", 100, 40, 4096),
            ("dual", 400, 160, 512),
            ("dual", 1000, 400, 1),
            ("apg", 100, 40, 4096),
        ],
    )
    | name_cases(
        "sum_rate",
        build_sum_rate_case,
        [
            ("dual", 4, 65536),
            ("dual", 16, 4096),
            ("dual", 64, 512),
            ("dual", 160, 1),
            ("wmmse", 16, 4096),
        ],
    )
    | name_cases(
        "hermitian_solve",
        build_hermitian_solve_case,
        [(4, 4), (8, 8), (16, 1), (16, 16), (32, 16), (64, 16)],
    ),
    name_cases(
        "cascade",
        build_cascade_case,
        [(10, 16), (10, 4096), (32, 16), (32, 1024), (64, 16), (64, 1024)],
    )
    | {"project_amplitudes": build_projection_case},
    {
        f"attention[{name}]": partial(build_attention_case, *case)
        for name, case in attention_baselines.CASES.items()
    },
]
