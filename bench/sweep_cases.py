"""What the sweep times: every native operation at small, odd and large sizes, with baselines."""

import itertools
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

import baselines
import cascade_baselines
import cfperf_kernels
import peak
from cfperf import beamforming, power, sim
from cfperf.experiments.sunet.task import serve_from_strongest_aps
from cfperf_kernels.forms import cascade, rates, sinr
from support.forms import build_reference_links

BATCHES = (1, 17, 10_000)
SAMPLE_ELEMENTS = 2**18  # chunked baselines time a sample; their cost per drop is constant


class Case(NamedTuple):
    """`baselines` maps names to (call, problems). Tensors cannot use those `in_numpy`."""

    count: int
    ours: dict[str, Callable]
    baselines: dict[str, tuple[Callable, int]]
    work: peak.Work | None
    in_numpy: tuple[str, ...] = ()
    has_job: bool = True  # in the C++ interface


def select_batch_sizes(cost, budget):
    """The largest batch shrinks where one problem's `cost` would take it past the budget."""
    max_batch_size = max(int(budget / cost), 1)
    return sorted({min(batch, max_batch_size) for batch in BATCHES})


def build_kernel_case(kernel, tensors, work, in_numpy, in_torch):
    arrays = [tensor.numpy() for tensor in tensors]
    calls = {
        "NumPy": partial(in_numpy, *arrays),
        "NumPy on tensors": lambda: torch.from_numpy(in_numpy(*[x.numpy() for x in tensors])),
        **{name: partial(baseline, *tensors) for name, baseline in in_torch.items()},
    }
    ours = {
        "NumPy": partial(kernel, *arrays, threads=1),
        "torch": partial(kernel, *tensors, threads=1),
    }
    count = len(arrays[0])
    return Case(
        count, ours, {name: (call, count) for name, call in calls.items()}, work, ("NumPy",)
    )


def build_hermitian_solve_case(n, sides, dtype, batch):
    a, b = baselines.generate_systems(n, sides, dtype, batch)
    work = peak.count_hermitian_solve_work(a.numpy(), b.numpy())
    baseline_calls = {"torch solve": torch.linalg.solve, "torch Cholesky": baselines.cholesky_solve}
    return build_kernel_case(
        cfperf_kernels.hermitian_solve, (a, b), work, np.linalg.solve, baseline_calls
    )


def build_projection_case(aps, users, dtype, batch):
    x = torch.from_numpy(np.random.default_rng(5).standard_normal((batch, aps, users), dtype))
    work = peak.Work(3 * x.numel(), 0, 2 * x.nbytes)
    baseline_calls = baselines.project_in_numpy, {"torch": baselines.project_in_torch}
    return build_kernel_case(cfperf_kernels.project_amplitudes, (x,), work, *baseline_calls)


def build_solver_case(domain, problem, options, create_baselines, work):
    """`create_baselines` takes a sample and a step count. cfperf's time includes validation."""

    def create_solver(problem):
        attributes = {name: getattr(problem, name) for name in problem.__dataclass_fields__}
        arguments = {
            name: value.item() if getattr(value, "ndim", None) == 0 else value
            for name, value in attributes.items()
            if value is not None and not name.startswith("_")
        }
        return lambda: domain.solve(type(problem)(**arguments), threads=1, **options)

    result, count = create_solver(problem)(), len(problem.main)
    sample = problem[: max(SAMPLE_ELEMENTS // problem.drop_values, 1)]
    calls = create_baselines(sample, int(result.iterations.mean()))
    return Case(
        count,
        {"NumPy": create_solver(problem), "torch": create_solver(problem.to("cpu"))},
        {name: (call, len(sample.main)) for name, call in calls.items()},
        work(problem, result),
    )


def create_network(aps, users, dtype, batch, masked=False):
    net = power.scenario("thesis-c2", batch, seed=23, aps=aps, users=users)
    serving = power.associate(net, strongest=max(aps // 10, 3)) if masked else None
    return net.replace(gain=net.gain.astype(dtype), serving=serving)


def build_max_min_case(aps, users, dtype, batch, masked=False):
    def create_baselines(net, steps):
        return baselines.build_power_baselines(
            net, lambda links: baselines.run_max_min_steps(links, steps)
        )

    net = create_network(aps, users, dtype, batch, masked)
    return build_solver_case(power, net, {}, create_baselines, peak.count_max_min_work)


def build_uplink_case(aps, users, dtype, batch):
    def create_baselines(net, _):
        steps = baselines.find_uplink_step_count(net)
        run = partial(baselines.run_uplink_steps, steps=steps)
        return baselines.build_power_baselines(net, run, "uplink")

    net = create_network(aps, users, dtype, batch)
    return build_solver_case(
        power, net, {"link": "uplink"}, create_baselines, peak.count_uplink_work
    )


def build_apg_case(aps, users, dtype, batch):
    def create_baselines(net, steps):
        return baselines.build_power_baselines(
            net, lambda links: baselines.run_apg_steps(links, steps)
        )

    net = create_network(aps, users, dtype, batch)
    return build_solver_case(
        power, net, {"objective": "sum-se"}, create_baselines, peak.count_apg_work
    )


def create_channel(aps, users, dtype, batch, masked=False):
    side = 500 * max(aps / 16, 1)
    sampled = beamforming.scenario("sunet", batch, seed=23, aps=aps, users=users, side=side)
    sampled = serve_from_strongest_aps(sampled, min(aps - 1, 4)) if masked else sampled
    return sampled.replace(h=sampled.h.astype(dtype))


def build_sum_rate_case(aps, users, dtype, batch, method="dual", masked=False, streams=1):
    def create_baselines(sample, steps):
        run = {
            "dual": lambda net: baselines.run_dual_steps(net, steps, streams),
            "wmmse": lambda net: baselines.run_wmmse_steps(net, steps),
            "rzf": baselines.compute_rzf,
        }[method]
        return baselines.build_beamforming_baselines(
            sample.replace(h=sample.h.astype("complex64")), run
        )

    problem, options = create_channel(aps, users, dtype, batch, masked), {"streams": streams}
    if masked:  # the baseline has no search over served users
        options["starts"] = 1
    work = partial(peak.count_sum_rate_work, method=method)
    return build_solver_case(
        beamforming, problem, options | {"method": method}, create_baselines, work
    )


def build_evaluator_case(evaluate, problem, solution, baseline, work):
    size = max(baselines.CHUNK_ELEMENTS // problem.drop_values, 1)
    sample = problem[:size], solution[:size]
    calls = {"NumPy": baseline(*sample, np.asarray), "torch": baseline(*sample, torch.from_numpy)}
    baseline_calls = {name: (call, len(sample[1])) for name, call in calls.items()}
    ours = {
        "NumPy": partial(evaluate, problem, solution),
        "torch": partial(evaluate, problem.to("cpu"), torch.from_numpy(solution)),
    }
    return Case(len(solution), ours, baseline_calls, work, has_job=False)


def build_spectral_efficiency_case(aps, users, dtype, batch, link):
    def baseline(net, watts, convert):
        links = build_reference_links(net, link=link, convert=convert)
        watts, xp = convert(watts.astype(float)), torch if convert is torch.from_numpy else np
        if link == "uplink":
            return lambda: xp.log1p(sinr.uplink_sinr(links, watts))
        return lambda: xp.log1p(sinr.downlink_sinr(links, xp.sqrt(watts)))

    net = create_network(aps, users, dtype, batch)
    watts = power.solve(net, "equal", link=link).power.astype(dtype)
    evaluate = partial(power.spectral_efficiency, link=link)
    return build_evaluator_case(evaluate, net, watts, baseline, peak.count_sinr_work(net, watts))


def build_rates_case(aps, users, dtype, batch):
    def baseline(drops, precoder, convert):
        arrays = drops.h.astype(complex), np.full(users, drops.noise), precoder.astype(complex)
        return partial(rates.rates, *map(convert, arrays))

    drops = create_channel(aps, users, dtype, batch)
    precoder = beamforming.solve(drops, "rzf").precoder
    return build_evaluator_case(
        beamforming.rates, drops, precoder, baseline, peak.count_rates_work(drops, precoder)
    )


def build_propagate_case(rows, columns, dtype, batch):
    stack, rng = sim.Stack((rows, columns), 4, wavelength=0.01, gap=0.1), np.random.default_rng(5)
    field = (rng.normal(size=(batch, rows, columns, 2)) @ [1, 1j]).astype(dtype)
    phases, taps = rng.random(stack.phase_shape, field.real.dtype), stack.cascade.taps
    arrays = phases, field[: max(SAMPLE_ELEMENTS // 4 // taps.size, 1)]
    tensors = [torch.from_numpy(array) for array in arrays]
    baseline_calls = {
        "NumPy": partial(cascade.cascade, cascade.hop(taps, field), *arrays),
        "torch": partial(cascade.cascade, cascade.hop(taps, tensors[1]), *tensors),
    }
    if dtype == "complex64":
        names = ("dense", "mirror") if taps.size < 2000 else ()
        for name in (*names, "fft", "pruned-fft"):
            baseline_calls[f"torch {name}"] = partial(
                cascade_baselines.build_baseline(name, taps), *tensors
            )
    ours = {
        "NumPy": partial(stack.propagate, phases, field, threads=1),
        "torch": partial(stack.propagate, tensors[0], torch.from_numpy(field), threads=1),
    }
    baseline_calls = {name: (baseline, len(arrays[1])) for name, baseline in baseline_calls.items()}
    return Case(batch, ours, baseline_calls, None, has_job=False)


def build_scenario_case(aps, users, dtype, batch):
    domain, name, baseline = power, "thesis-c2", baselines.draw_gains
    if dtype == "complex64":
        domain, name, baseline = beamforming, "sunet", baselines.draw_channels
    ours = partial(domain.scenario, name, batch, aps=aps, users=users, threads=1)
    sampled = ours()
    sample = min(max(SAMPLE_ELEMENTS // 4 // sampled.main[0].size, 1), batch)
    baseline_calls = {"NumPy": (partial(baseline, aps, users, sample), sample)}
    return Case(
        batch, {"NumPy": ours}, baseline_calls, peak.Work(0, 0, sampled.main.nbytes), has_job=False
    )


def build_command_case(aps, users, dtype, batch):
    """From a file to a file, beside a script: Python starts with NumPy, loads, solves and saves."""
    directory = tempfile.TemporaryDirectory()
    source, pilots, out = (
        Path(directory.name, name) for name in ("in.npy", "pilots.npy", "out.npz")
    )
    if dtype in REAL:
        problem = create_network(aps, users, dtype, batch)
        np.save(pilots, problem.pilots)
        arguments = ["power", "--axes=drop,ap,user", f"--pilots={pilots}:drop,user", "--antennas=4"]
        arguments += ["--pilot-power=0.2", "--pilot-length=20", "--coherence-length=200"]
        case = build_max_min_case(aps, users, dtype, batch)
    else:
        problem, case = (
            create_channel(aps, users, dtype, batch),
            build_sum_rate_case(aps, users, dtype, batch),
        )
        arguments = ["beamform", "--axes=drop,user,user_ant,ap,ap_ant"]
    np.save(source, problem.main)
    arguments += [
        source,
        f"--noise={problem.noise}",
        "--ap-power=1",
        "--threads=1",
        "-q",
        "-o",
        out,
    ]
    baseline, sample = case.baselines["NumPy"]

    def run_command(directory=directory):
        subprocess.run(
            [sys.executable, "-m", "cfperf", *arguments], check=True, capture_output=True
        )

    def run_script():
        subprocess.run([sys.executable, "-c", "import numpy"], check=True)
        loaded = np.load(source)
        for _ in range(batch // sample):
            baseline()
        np.savez(out, solution=loaded if dtype in REAL else loaded[:, :, 0])

    return Case(
        batch, {"command": run_command}, {"script": (run_script, batch)}, None, has_job=False
    )


REAL, COMPLEX = ("float32", "float64"), ("complex64", "complex128")
SYSTEMS = (2, 1), (4, 4), (13, 5), (16, 16), (64, 1), (201, 37), (1000, 16)
NETWORKS = (10, 4), (37, 23), (100, 40), (1000, 400)
CHANNELS = (3, 2), (7, 5), (16, 16), (41, 37), (160, 160)
STACKS = (3, 3), (10, 10), (33, 47), (128, 128)

#: Name: (builder, sizes, types, rough nanoseconds for one problem of a size).
OPERATIONS = {
    "hermitian_solve": (
        build_hermitian_solve_case,
        SYSTEMS,
        REAL + COMPLEX,
        lambda n, k: n * n * (60 + n),
    ),
    "project_amplitudes": (build_projection_case, NETWORKS, REAL, lambda m, k: 20 * m * k),
    "max_min": (build_max_min_case, NETWORKS, REAL, lambda m, k: 20 * m * k),
    "max_min, masked": (
        partial(build_max_min_case, masked=True),
        NETWORKS,
        REAL[1:],
        lambda m, k: 40 * m * k,
    ),
    "uplink_max_min": (build_uplink_case, NETWORKS, REAL, lambda m, k: m * k * (10 + k / 10)),
    "apg": (build_apg_case, NETWORKS, REAL, lambda m, k: m * k * (100 + k)),
    "spectral_efficiency": (
        partial(build_spectral_efficiency_case, link="downlink"),
        *(NETWORKS, REAL, lambda m, k: 20 * m * k),
    ),
    "spectral_efficiency, uplink": (
        partial(build_spectral_efficiency_case, link="uplink"),
        *(NETWORKS, REAL, lambda m, k: 20 * m * k),
    ),
    "sum_rate": (build_sum_rate_case, CHANNELS, COMPLEX, lambda q, i: 10 * q * i * (10 + i)),
    "sum_rate, masked": (
        partial(build_sum_rate_case, masked=True),
        *(CHANNELS[:4], COMPLEX[:1], lambda q, i: 1e5 + 600 * q * i * (10 + i)),
    ),
    "sum_rate, two streams": (
        partial(build_sum_rate_case, streams=2),
        *(CHANNELS[:4], COMPLEX[:1], lambda q, i: 1e4 + 60 * q * i * (10 + i)),
    ),
    "wmmse": (
        partial(build_sum_rate_case, method="wmmse"),
        *(CHANNELS, COMPLEX[:1], lambda q, i: 1e4 + 60 * q * i * (10 + i)),
    ),
    "rzf": (
        partial(build_sum_rate_case, method="rzf"),
        CHANNELS,
        COMPLEX,
        lambda q, i: 5 * q * i * (20 + i),
    ),
    "rates": (build_rates_case, CHANNELS, COMPLEX, lambda q, i: 5 * q * i * (20 + i)),
    "propagate": (build_propagate_case, STACKS, COMPLEX, lambda rows, columns: 60 * rows * columns),
    "power.scenario": (build_scenario_case, NETWORKS, REAL[1:], lambda m, k: 20 * m * k),
    "beamforming.scenario": (build_scenario_case, CHANNELS, COMPLEX[:1], lambda q, i: 100 * q * i),
    "cfperf power": (build_command_case, NETWORKS[2:], REAL[1:], lambda m, k: 7 * m * k),
    "cfperf beamform": (
        build_command_case,
        CHANNELS[2::2],
        COMPLEX[:1],
        lambda q, i: 2 * q * i * (10 + i),
    ),
}


def generate_cases(operation):
    """(label, function that builds the case), with batches cut to about a third of a second."""
    build, sizes, types, cost = OPERATIONS[operation]
    for size, dtype in itertools.product(sizes, types):
        for batch in select_batch_sizes(cost(*size), 3e8):
            label = f"{size[0]}×{size[1]}, {dtype}, batch {batch}"
            yield label, partial(build, *size, dtype, batch)
