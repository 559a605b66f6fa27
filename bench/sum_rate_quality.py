"""Write bench/results/sum-rate-quality.md: the default sum-rate solver against a reference.

Run it as ``PYTHONPATH=tests python bench/sum_rate_quality.py``.
"""

import argparse
from pathlib import Path

import numpy as np

from cfperf import beamforming
from support.sum_rate_families import (
    FAMILIES,
    MAX_EXHAUSTIVE_USER_COUNT,
    compute_reference_rate,
    sample_problem,
)

SNRS_DB = range(0, 51, 10)
INTRODUCTION = """# Quality of the default sum-rate solver

`PYTHONPATH=tests python bench/sum_rate_quality.py --drops {drops} --seed {seed}` writes this file.

Each figure is the objective of `beamforming.solve` over a reference: the best of `starts=32` (which
includes the default), WMMSE, every subset of the users if there are at most {user_count}, and
greedy ZF for single-antenna users without a mask. The reference is not the global optimum.
`tests/support/sum_rate_families.py` defines the channels. Each SNR has {drops} drops, and the
solver's constants were chosen on other seeds. "One run" is `starts=1`. Solves are the mean of
`iterations`, one linear solve each.
"""
COLUMNS = (
    "Mean",
    "Under 90%",
    "Worst drop",
    "Solves",
    "Converged",
    "One run: mean",
    "One run: under 90%",
    "One run: solves",
)


def measure_drops(family: str, snr_db: int, drops: int, seed: int) -> np.ndarray:
    """Rows: the default's ratio, solves and convergence, then one run's ratio and solves."""
    channel, options = sample_problem(family, snr_db, drops, seed)
    reference = compute_reference_rate(channel, **options)
    default = beamforming.solve(channel, threads=1, **options)
    single_run = beamforming.solve(channel, starts=1, threads=1, **options)
    rows = [default.objective / reference, default.iterations, default.converged]
    return np.array([*rows, single_run.objective / reference, single_run.iterations])


def format_table(heading: str, measurements: dict[str, np.ndarray]) -> str:
    lines = [(heading, *COLUMNS), ("---", *["--:"] * len(COLUMNS))]
    for label, (ratio, solves, converged, single_ratio, single_solves) in measurements.items():
        default = f"{ratio.mean():.2%}", f"{np.mean(ratio < 0.9):.1%}", f"{ratio.min():.1%}"
        single_run = f"{single_ratio.mean():.2%}", f"{np.mean(single_ratio < 0.9):.1%}"
        cost = f"{solves.mean():.0f}", f"{converged.mean():.0%}"
        lines.append((label, *default, *cost, *single_run, f"{single_solves.mean():.0f}"))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--drops", type=int, default=100, help="for each family and SNR")
    parser.add_argument("--seed", type=int, default=100)
    arguments = parser.parse_args()
    by_family = {
        family: {
            f"{snr_db} dB": measure_drops(family, snr_db, arguments.drops, arguments.seed)
            for snr_db in SNRS_DB
        }
        for family in FAMILIES
    }
    pooled = {family: np.hstack(list(by_snr.values())) for family, by_snr in by_family.items()}
    sections = [
        INTRODUCTION.format(user_count=MAX_EXHAUSTIVE_USER_COUNT, **vars(arguments)),
        "## All SNRs\n\n" + format_table("Family", pooled),
        *(f"## {name}\n\n" + format_table("SNR", by_snr) for name, by_snr in by_family.items()),
    ]
    path = Path(__file__).parent / "results" / "sum-rate-quality.md"
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(sections))


if __name__ == "__main__":
    main()
