"""Times every native operation at every size, batch, type and interface, on one thread.

Prints a line for each case, and then a summary. It runs itself again with everything, baselines
included, restricted to AVX2.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
from collections import defaultdict

import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be limited)
import threadpoolctl
import torch

import peak
import sweep_cases
from cfperf_kernels._cpu import TARGETS
from embedded import prepare_cpp_call
from result_pages import write_result_page
from timing import format_duration, measure_min_seconds

TARGET_RATIO = 2
INTERFACES = ("NumPy", "torch", "C++", "command", "NumPy, AVX2", "torch, AVX2")
AVX2 = {
    "CFPERF_ISA": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
}


def measure_case(case, with_cpp):
    """Return (interface, seconds per problem, fastest baseline, its seconds) for each interface."""
    calls = {("ours", name): (call, case.count) for name, call in case.ours.items()}
    if with_cpp and case.has_job:
        call, repeats = prepare_cpp_call(case.ours["NumPy"])
        calls["ours", "C++"] = call, repeats * case.count
    interfaces = [name for _, name in calls]
    calls |= case.baselines

    def compare_interfaces(*timing_options):
        times = measure_min_seconds(
            {name: call for name, (call, _) in calls.items()}, *timing_options
        )
        times = {name: times[name] / calls[name][1] for name in calls}
        for name in interfaces:
            usable = [
                baseline
                for baseline in case.baselines
                if name != "torch" or baseline not in case.in_numpy
            ]
            best = min(usable, key=times.get)
            yield name, times["ours", name], best, times[best]

    results = list(compare_interfaces(2, 0.004))
    return (
        list(compare_interfaces())
        if any(
            baseline_seconds < 1.1 * TARGET_RATIO * cfperf_seconds
            for _, cfperf_seconds, _, baseline_seconds in results
        )
        else results
    )


def is_near_limit(case, seconds):
    """Return whether `seconds` per problem is within TARGET_RATIO of the processor's peak."""
    if case.work is None:
        return False
    probes = peak.create_probes(case.work)
    times = measure_min_seconds({name: call for name, (call, _) in probes.items()}, 2, 0.004)
    rates = [amount / times[name] for name, (_, amount) in probes.items()]
    return seconds * case.count <= TARGET_RATIO * max(peak.compute_min_seconds(case.work, *rates))


def run_sweep(pattern, suffix):
    """Yield (operation, interface, ratio, whether the target applies)."""
    for operation in sweep_cases.OPERATIONS:
        for label, build in sweep_cases.generate_cases(operation):
            if not re.search(pattern, f"{operation} {label}") or (suffix and "cfperf" in operation):
                continue
            case, descriptions = build(), []
            for name, cfperf_seconds, best, baseline_seconds in measure_case(
                case, with_cpp=not suffix
            ):
                ratio = baseline_seconds / cfperf_seconds
                applies = ratio >= TARGET_RATIO or not is_near_limit(case, baseline_seconds)
                note = "" if ratio >= TARGET_RATIO else " MISSED" if applies else " (at the limit)"
                descriptions.append(
                    f"{name}{suffix} {format_duration(cfperf_seconds)}, {ratio:.1f}× {best}{note}"
                )
                yield operation, name + suffix, ratio, applies
            print(f"{operation} {label}: {' | '.join(descriptions)}", file=sys.stderr, flush=True)


def format_summary(rows):
    ratios = defaultdict(list)
    for operation, interface, ratio, applies in rows:
        ratios[operation, interface] += [ratio] * applies

    def format_cell(values):
        if not values:
            return "–"
        missed = sum(ratio < TARGET_RATIO for ratio in values)
        text = f"{min(values):.1f}, {statistics.median(values):.1f}"
        return f"{text} ({missed}/{len(values)})" if missed else text

    yield f"| Operation | {' | '.join(INTERFACES)} |"
    yield "|---" * (1 + len(INTERFACES)) + "|"
    for operation in dict.fromkeys(operation for operation, _ in list(ratios)):
        cells = (format_cell(ratios[operation, interface]) for interface in INTERFACES)
        yield f"| {operation} | {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="selects cases by their labels")
    parser.add_argument("--record", action="store_true", help="rewrite bench/results/sweep.md")
    parser.add_argument("--avx2-only", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.record and options.pattern:
        parser.error("--record needs every case: omit the pattern")
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # the evaluators take no `threads`
    torch.set_num_threads(1)
    threadpoolctl.threadpool_limits(1)
    rows = list(run_sweep(options.pattern, ", AVX2" * options.avx2_only))
    if options.avx2_only:
        print(json.dumps(rows))
        return
    if "avx2" in TARGETS[1:]:
        avx2_command = [sys.executable, __file__, options.pattern, "--avx2-only"]
        rows += json.loads(subprocess.check_output(avx2_command, env=os.environ | AVX2))
    print(table := "\n".join(format_summary(rows)))
    if options.record:
        write_result_page("sweep", table)


if __name__ == "__main__":
    main()
