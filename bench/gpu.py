"""Time the GPU kernels beside batched torch, and append each result to a Markdown table.

Usage: python bench/gpu.py [--output FILE] [PATTERN]
"""

import argparse
import multiprocessing
import re
import sys
import time
import traceback
from functools import partial
from pathlib import Path

import torch
import triton

from gpu_cases import GROUPS
from timing import format_duration, measure_min_seconds

PREPARATION_TIMEOUT_SECONDS = 100
TIMING_TIMEOUT_SECONDS = 30
CALLS_PER_WAIT = 10  # for calls so short that waiting for the GPU would be most of their time

HEADER = """# GPU benchmarks

`make gpu-check` wrote this page on an {device}, with torch {torch} and Triton {triton}. A copy on
this device moves {bandwidth:.0f} GB/s. docs/guide/gpu.md describes the method.

| Operation | cfperf, per problem | Strongest baseline | Ratio | Share of the copy's bandwidth |
|---|---|---|---|---|
"""


def measure_seconds(calls):
    """Return each call's least wall time, including its work on the GPU."""

    def run_and_wait(call, count):
        for _ in range(count):
            call()
        torch.cuda.synchronize()

    once = measure_min_seconds(
        {name: partial(run_and_wait, call, 1) for name, call in calls.items()}, 1
    )
    counts = {name: CALLS_PER_WAIT if seconds < 1e-3 else 1 for name, seconds in once.items()}
    timed = {name: partial(run_and_wait, call, counts[name]) for name, call in calls.items()}
    return {name: seconds / counts[name] for name, seconds in measure_min_seconds(timed).items()}


def measure_bandwidth():
    source, target = torch.randn(2, 2**27, device="cuda")
    return 2 * source.nbytes / measure_seconds({"copy": lambda: target.copy_(source)})["copy"]


def serve_case(group_index, name, bandwidth, connection):
    """Prepare a case, report that it is ready, and send its table row when asked."""
    try:
        torch.set_num_threads(1)
        case = GROUPS[group_index][name]()
        calls = {"cfperf": case.call, **case.baselines}
        for call in calls.values():
            call()
        torch.cuda.synchronize()
        connection.send(True)
        connection.recv()
        seconds = measure_seconds(calls)
    except Exception:
        traceback.print_exc()
        connection.send(None)
        return
    ours, baseline = seconds.pop("cfperf"), min(seconds, key=seconds.get)
    share = f"{case.byte_count / ours / bandwidth:.0%}" if case.byte_count else "–"
    own, other = (
        format_duration(total / case.problem_count) for total in (ours, seconds[baseline])
    )
    ratio = seconds[baseline] / ours
    connection.send(f"| `{name}` | {own} | {baseline}, {other} | {ratio:.1f}× | {share} |")


def receive_result(connection, timeout):
    try:
        return connection.recv() if connection.poll(max(timeout, 0)) else None
    except EOFError:  # the process crashed
        return None


def run_group(group_index, names, bandwidth):
    """Yield (name, row or None). Compiling dominates, so each case has its own process."""
    context, workers = multiprocessing.get_context("spawn"), {}
    for name in names:
        connection, remote = context.Pipe()
        process = context.Process(target=serve_case, args=(group_index, name, bandwidth, remote))
        process.start()
        remote.close()
        workers[name] = process, connection
    deadline = time.monotonic() + PREPARATION_TIMEOUT_SECONDS
    ready = {}
    for name, (process, connection) in workers.items():
        ready[name] = receive_result(connection, deadline - time.monotonic())
        if not ready[name]:
            process.kill()
    for name, (process, connection) in workers.items():
        if ready[name]:
            connection.send(True)
        yield name, ready[name] and receive_result(connection, TIMING_TIMEOUT_SECONDS)
        process.kill()
        process.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the cases whose names match")
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "results/gpu.md")
    options = parser.parse_args()
    bandwidth, failed_count = measure_bandwidth(), 0
    versions = {"torch": torch.__version__, "triton": triton.__version__}
    with options.output.open("w", encoding="utf-8") as page:
        page.write(
            HEADER.format(
                device=torch.cuda.get_device_name(), bandwidth=bandwidth / 1e9, **versions
            )
        )
        for index, group in enumerate(GROUPS):
            names = [name for name in group if re.search(options.pattern, name)]
            for name, row in run_group(index, names, bandwidth):
                failed_count += not row
                for file in (page, sys.stdout):
                    print(row or f"| `{name}` | failed | | | |", file=file, flush=True)
    return int(failed_count > 0)


if __name__ == "__main__":
    sys.exit(main())
