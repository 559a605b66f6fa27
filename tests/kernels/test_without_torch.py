"""The package in an installation that has no torch."""

import subprocess
import sys

SCRIPT = """
import sys


class TorchBlocker:
    def find_spec(self, name, path=None, target=None):
        if name.partition(".")[0] in ("torch", "triton"):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


sys.meta_path.insert(0, TorchBlocker())

import numpy as np

import cfperf_kernels
from cfperf import beamforming, power
from cfperf.cli import main

network, channel = power.scenario("thesis-c0", 2), beamforming.scenario("sunet", 2)
allocation, precoding = power.solve(network), beamforming.solve(channel)
assert allocation.converged.all()
se = power.spectral_efficiency(network, allocation.power)
np.testing.assert_allclose(se.min(-1), allocation.objective, rtol=1e-6)
rates = beamforming.rates(channel, precoding.precoder)
np.testing.assert_allclose(rates.sum(-1), precoding.objective, rtol=1e-4)
assert cfperf_kernels.hermitian_solve([[4.0]], [[2.0]]) == 0.5
assert cfperf_kernels.Cascade([[1.0]])(np.zeros((1, 1, 1)), [[2.0]]) == 2

np.save("gain.npy", network.gain)
sys.exit(main(["inspect", "gain.npy"]))
"""


def test_solvers_evaluators_and_a_command_work_without_torch(tmp_path):
    command = [sys.executable, "-c", SCRIPT]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    assert "gain" in result.stdout
