"""Start-up, long runs from the command line, and growth with size. Writes 7 GB to TMPDIR."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from cfperf import beamforming, power
from result_pages import write_result_page
from timing import format_duration, measure_min_seconds

SCENARIO, DROPS_IN_FILE, CHUNK_DROP_COUNT = "thesis-c2", 100_000, 4000
CONSTANTS = "--noise=6.36e-13 --ap-power=1 --pilot-power=0.2 --antennas=4"
CONSTANTS += " --pilot-length=20 --coherence-length=200 --axes=drop,ap,user"
# Unlike ru_maxrss, VmHWM does not include the parent's resident size.
REPORT_PEAK = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def run_in_new_process(code, *arguments):
    """Return the wall-clock seconds and the peak resident memory in MiB."""
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", f"{code}\n{REPORT_PEAK}", *arguments])
    return time.perf_counter() - start, int(output.split()[-1]) / 1024


run_power_command = partial(
    run_in_new_process, "from cfperf.cli import main; assert main() == 0", "power", "-q"
)


def measure_start_up():
    first_solve = "from cfperf import power; power.solve(power.scenario('thesis-c2'))"
    codes = f"{first_solve}; import sys; assert 'torch' not in sys.modules", "import scipy.linalg"
    cfperf_seconds, scipy_seconds = measure_min_seconds(
        {code: partial(run_in_new_process, code) for code in codes}
    ).values()
    baseline = f"{format_duration(scipy_seconds)} for `import scipy.linalg`"
    text = f"{format_duration(cfperf_seconds)}, against {baseline}"
    yield "Python, `import cfperf` and a first `power.solve`", text


def measure_scenarios():
    seconds, peak = run_power_command(SCENARIO, "--drops=1000000")
    yield (
        f"`cfperf power {SCENARIO} --drops 1000000`",
        f"{format_duration(seconds)} in {peak:.0f} MiB",
    )
    for name in (SCENARIO, "ngo2017"):
        draw = partial(power.scenario, name, 500, threads=1)
        calls = {"draw": draw, "solve": partial(power.solve, draw(), threads=1)}
        drawing, solving = (
            format_duration(total / 500) for total in measure_min_seconds(calls).values()
        )
        yield f"Drawing a drop of `{name}`", f"{drawing}, against {solving} to solve it"


def measure_files(directory):
    gain, pilots, out = (directory / name for name in ("gain.npy", "pilots.npy", "out.h5"))
    network = power.scenario(SCENARIO, DROPS_IN_FILE)
    np.save(gain, network.gain)
    np.save(pilots, network.pilots)
    del network
    os.sync()
    solve = partial(power.solve, power.scenario(SCENARIO, CHUNK_DROP_COUNT))
    arguments = gain, f"--pilots={pilots}", *CONSTANTS.split(), f"--output={out}"
    for stored, options in (("the SE", ["--fields=se,objective"]), ("all results", [])):
        in_memory, runs = [], []
        for _ in range(3):
            in_memory.append(
                measure_min_seconds({"solve": solve}, 3)["solve"] * DROPS_IN_FILE / CHUNK_DROP_COUNT
            )
            runs.append(run_power_command(*arguments, *options))
            out.unlink()
        seconds, peak = min(runs)
        text = f"{min(in_memory) / seconds:.0%} of the speed in memory, in {peak:.0f} MiB"
        yield f"{DROPS_IN_FILE:,} drops from `.npy`, with {stored} to `.h5`", text


def measure_growth():
    """A step of max-min is quadratic in the size, and cubic among the users that share a pilot."""
    for domain, name, sizes, arithmetic in (
        (power, SCENARIO, {"aps": 1000, "users": 400}, "100 to 1,000"),
        (beamforming, "sunet", {"aps": 160, "users": 160, "side": 1580}, "1,000"),
    ):
        batches = domain.scenario(name, 256), domain.scenario(name, 4, **sizes)
        calls = {drops: partial(domain.solve, drops, threads=1) for drops in batches}
        default_seconds, large_seconds = (
            seconds / calls[drops]().iterations.sum()
            for drops, seconds in measure_min_seconds(calls).items()
        )
        code = f"import {domain.__name__} as field; field.solve(field.scenario({name!r}, **{{}}))"
        added = run_in_new_process(code.format(sizes))[1] - run_in_new_process(code.format({}))[1]
        text = f"{large_seconds / default_seconds:,.0f}× the time for {arithmetic}× the arithmetic"
        yield f"A step of `{name}` at ten times the size", f"{text}, in {added:.0f} MiB more"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true", help="rewrite bench/results/scale.md")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        rows = [
            *measure_start_up(),
            *measure_scenarios(),
            *measure_files(Path(directory)),
            *measure_growth(),
        ]
    lines = [f"| {job} | {measured} |" for job, measured in rows]
    print(table := "\n".join(["| Job | Measured |", "|---|---|", *lines]))
    if options.record:
        write_result_page("scale", table)


if __name__ == "__main__":
    main()
