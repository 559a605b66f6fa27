"""Time and memory of downlink max-min on urban drops, on one core. Takes about two minutes."""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from cfperf import power
from support.urban import generate_urban_network
from timing import format_duration

SIZES = [(100, 40), (400, 160), (1000, 400)]
NONZERO_COUNTS = [None, 10, 5]
MASKED_SIZE, SERVING_AP_COUNT = (10_000, 1000), 10
# A solve shorter than this is repeated, so that one interrupt cannot make a drop the slowest.
REPEAT_SECONDS = 0.02
HEADER = f"""# Max-min power control on urban drops

`PYTHONPATH=tests python bench/max_min_urban.py` writes this page. Each drop of
`tests/support/urban.py` is solved by its own call of `power.solve` on one thread, with the default
settings. The ratio is the slowest drop's time over the median of the dense drops of that size. Peak
memory is the resident size of the whole process, including the generator. In the masked network
each user is served by its {SERVING_AP_COUNT} strongest APs.

| APs, users | Gains | Certified | Iterations: median, maximum | Median | Slowest | Ratio | Peak memory |
|---|---|---|---|---|---|---|---|"""  # noqa: E501


def measure_drop(net):
    """Returns the shortest time in seconds, the iteration count, and whether it was certified."""
    seconds = []
    while len(seconds) < 3 and sum(seconds) < REPEAT_SECONDS:
        start = time.perf_counter()
        result = power.solve(net, threads=1)
        seconds.append(time.perf_counter() - start)
    return min(seconds), int(result.iterations), result.status == power.Status.CERTIFIED


def measure_family(size, drop_count, nonzero_count=None, serving_ap_count=None):
    """Returns the columns of `measure_drop`, and the peak memory of the process in MiB."""
    rows = []
    for seed in range(drop_count):
        net = generate_urban_network([seed], *size, nonzero_count)[0]
        if serving_ap_count:
            net = net.replace(serving=power.associate(net, strongest=serving_ap_count))
        rows.append(measure_drop(net))
    return *np.transpose(rows), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def format_row(size, label, measurement, dense_median=None):
    seconds, iterations, certified, peak_mib = measurement
    cells = [
        f"({size[0]}, {size[1]})",
        label,
        f"{certified.sum():.0f} of {certified.size}",
        f"{np.median(iterations):.0f}, {iterations.max():.0f}",
        format_duration(np.median(seconds)),
        format_duration(seconds.max()),
        f"{seconds.max() / dense_median:.1f}" if dense_median else "",
        f"{peak_mib:.0f} MiB",
    ]
    return f"| {' | '.join(cells)} |"


def generate_rows(drop_count):
    # A new process for each family, because a process's peak memory never decreases.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for size in SIZES:
            for nonzero_count in NONZERO_COUNTS:
                measurement = pool.submit(measure_family, size, drop_count, nonzero_count).result()
                if nonzero_count is None:
                    dense_median = np.median(measurement[0])
                label = f"{nonzero_count} nonzero a user" if nonzero_count else "dense"
                yield format_row(size, label, measurement, dense_median)
        masked = pool.submit(measure_family, MASKED_SIZE, 1, None, SERVING_AP_COUNT).result()
        yield format_row(MASKED_SIZE, "dense, masked", masked)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--drops", type=int, default=200, help="of each size and family")
    default_output = Path(__file__).parent / "results" / "max-min-urban.md"
    parser.add_argument("--output", type=Path, default=default_output)
    arguments = parser.parse_args()
    lines = [HEADER]
    for row in generate_rows(arguments.drops):
        print(row, flush=True)
        lines.append(row)
    arguments.output.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
