"""Measures the solvers' quality on the scenarios, and each one's validity on edge cases.

Usage: PYTHONPATH=tests python tools/run_stress_test.py [quality] [SOLVER ...]
"""

import sys

from cfperf import beamforming, power
from support import oracles, stress_test

BATCHES, DROPS = 2000, 50


def report_quality():
    for name in power.SCENARIOS:
        net = power.scenario(name, 200, seed=7)
        optimum = power.solve(net, tol=1e-8).objective
        for method in power.METHODS:
            best = power.solve(net, method, max_iterations=2000)  # a limit turns repair off
            fraction = best.objective / optimum
            print(
                f"{name} {method}: mean {fraction.mean():.3%}, min {fraction.min():.3%}, {best!r}"
            )
    for users in (16, 32):
        channel = beamforming.scenario("sunet", 200, seed=7, users=users)
        channel = channel.replace(h=channel.h.astype(complex))
        converged = beamforming.solve(channel, tol=1e-9)
        residual = max(map(oracles.compute_kkt_residual, channel, converged.precoder))
        print(f"sunet, {users} users: maximum KKT residual at tol=1e-9 is {residual:.1e}")
        for method in beamforming.METHODS:
            best = beamforming.solve(channel, method, max_iterations=2000)
            print(f"  {method}: mean {(best.objective / converged.objective).mean():.3%}, {best!r}")


def check_solver(solver):
    converged, failed = 0, []
    for seed in range(BATCHES):
        try:
            converged += stress_test.SOLVERS[solver](seed, DROPS).converged.sum()
        except Exception as error:
            failed.append(f"seed {seed}: {error!r:.200}")
    print(f"{solver}: {converged:,} of {BATCHES * DROPS:,} converged; {len(failed)} batches failed")
    print(*failed[:5], sep="\n", end="\n" * bool(failed), flush=True)
    return not failed


if __name__ == "__main__":
    sections = sys.argv[1:] or ["quality", *stress_test.SOLVERS]
    if "quality" in sections:
        report_quality()
    results = [check_solver(name) for name in sections if name != "quality"]
    sys.exit(not all(results))
