"""Print the pretrained networks' quality outside the scenarios, without and with repair.

Usage: PYTHONPATH=tests python tools/measure_learned_quality.py [METHOD ...]
"""

import sys

import numpy as np

from cfperf import beamforming, power
from cfperf.learn.repair import WITHOUT_REPAIR
from support.learned_problems import build_urban_networks
from support.sum_rate_families import FAMILIES, sample_problem

SEED = 2024
SNRS_DB, DROPS_PER_SNR = (0, 10, 20, 30, 40, 50), 50
NETWORKS = {
    "(100, 40), dense": (200, 100, 40, {}),
    "(100, 40), 10 nonzero gains a user": (200, 100, 40, {"nonzero_count": 10}),
    "(100, 40), 5 nonzero gains a user": (200, 100, 40, {"nonzero_count": 5}),
    "(50, 20), zero below -110 dB": (500, 50, 20, {"threshold": 1e-11}),
    "(400, 160), 5 nonzero gains a user": (20, 400, 160, {"nonzero_count": 5}),
}


def compare_drops(field, method, problem, **options):
    """Rows: the ratio to the default solver without repair, with it, and whether it ran."""
    reference = field.solve(problem, threads=1, **options).objective
    own = field.solve(problem, method, threads=1, **options, **WITHOUT_REPAIR)
    default = field.solve(problem, method, threads=1, **options)
    is_repaired = default.iterations > own.iterations
    return np.array([own.objective / reference, default.objective / reference, is_repaired])


def print_row(name, own, default, is_repaired):
    values = (own, own < 0.9, is_repaired, default, default < 0.9)
    print(f"| {name} |", *(f"{100 * np.mean(value):.1f} |" for value in values), flush=True)


def measure_transformer():
    for name, (drop_count, aps, users, options) in NETWORKS.items():
        net = build_urban_networks(SEED, drop_count, aps, users, **options)
        print_row(name, *compare_drops(power, "transformer", net))


def measure_sunet():
    for name in FAMILIES:
        problems = [sample_problem(name, snr_db, DROPS_PER_SNR, SEED) for snr_db in SNRS_DB]
        if problems[0][1]["streams"] == 1:
            parts = [compare_drops(beamforming, "sunet", c, **options) for c, options in problems]
            print_row(name, *np.concatenate(parts, axis=1))


if __name__ == "__main__":
    measurements = {"transformer": measure_transformer, "sunet": measure_sunet}
    print("| Drops | Mean | Under 90% | Repaired | Mean after repair | Under 90% after repair |")
    for method in sys.argv[1:] or measurements:
        measurements[method]()
