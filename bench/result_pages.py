"""Write the generated pages of bench/results/: environment, method and table."""

import os
from importlib.metadata import version
from pathlib import Path
from platform import python_version

from cpuinfo import get_cpu_info

from cfperf.io.atomic import write_atomically
from cfperf_kernels._cpu import TARGETS

RESULTS_DIRECTORY = Path(__file__).parent / "results"
LIBRARIES = ("NumPy", "SciPy", "torch", "numba", "Clarabel")

OPERATIONS_METHOD = """\
cfperf is timed on one core through its public API, including input validation, the convergence
test and the final evaluation in double precision. Each row is the minimum time over interleaved
rounds. Times vary by up to a third between runs, and ratios vary less.

The NumPy and PyTorch baselines run the same iteration from `cfperf_kernels.forms`: batched, in
float32, in cache-sized chunks, for cfperf's mean number of iterations, and without validation. The
WMMSE baseline takes two linear solves per iteration, and cfperf up to three. The uplink baseline
runs until 99% of its drops meet the tolerance. Clarabel is called directly on sparse second-order
cone programs, to the same gap. The masked and overloaded sum-rate rows time a single run
(`starts=1`), because the baseline has no search over served users. The default takes longer there.

The fraction of peak is the minimum time that the processor allows, divided by the measured time.
That minimum is the longer of two times: the arithmetic at the rate of a large BLAS product (half
that rate in float64), and the inputs and outputs at the rate of a copy. `bench/peak.py` counts the
work from the measured iterations. It omits roots, logarithms, random numbers, validation and
WMMSE's further solves, so the fractions are underestimates.

The numbers in a name are access points (APs), users and drops. For `hermitian_solve` they are the
matrix order and the number of right-hand sides."""

SWEEP_METHOD = """\
Every native operation is timed on one core at small, odd and large sizes (up to 1,000 access points
and 400 users, or 160 and 160 in beamforming), in batches of 1, 17 and 10,000, in both precisions. A
batch is reduced if it would take more than about a third of a second. The masked sum-rate cases
time a single run (`starts=1`), as their baseline does.

The target is twice the speed of the fastest NumPy or PyTorch baseline, unless that baseline is
itself within a factor of two of the processor's peak. Each cell gives the minimum and the median
speed ratio, and in parentheses the number of cases that miss the target.

The torch column is compared with both the NumPy and the PyTorch baselines. The C++ column uses the
headers alone, compiled with `-O2 -march=native`. A command is compared with a script that starts
Python, imports NumPy, loads, solves and saves. In the AVX2 columns, the baselines are restricted to
AVX2 too."""

SCALE_METHOD = """\
The commands use all available cores. Their times include starting Python and flushing the results
to disk, and memory is the peak resident size. The input file holds drops of `thesis-c2`, with 100
access points and 40 users."""

#: File stem: (title, make target, method).
PAGES = {
    "operations": ("Operations against their baselines", "bench", OPERATIONS_METHOD),
    "sweep": ("Every size and interface", "bench-sweep", SWEEP_METHOD),
    "scale": ("Start-up and long runs", "bench-scale", SCALE_METHOD),
}


def describe_environment():
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    return (
        f"Measured at cfperf {version('cfperf')} on {get_cpu_info()['brand_raw']} "
        f"(instruction set {os.environ.get('CFPERF_ISA', TARGETS[0])}, "
        f"{len(os.sched_getaffinity(0))} of {os.cpu_count()} cores available),\n"
        f"with Python {python_version()}, {libraries}."
    )


def write_result_page(name, table, environment=None):
    """Replace bench/results/`name`.md. `environment` defaults to that of this process."""
    title, make_target, method = PAGES[name]
    command = f"`make {make_target} BENCH_OPTIONS=--record` rewrites this file."
    sections = [f"# {title}", environment or describe_environment(), command]
    sections += ["## Method", method, "## Results", table]
    path = RESULTS_DIRECTORY / f"{name}.md"
    with write_atomically([path]) as temporary_paths:
        temporary_paths[path].write_text("\n\n".join(sections) + "\n", encoding="utf-8")
