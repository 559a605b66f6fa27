"""An oversized request raises MemoryError before allocation, and states the required size."""

import sys
import tracemalloc

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import torch

import cfperf_kernels
from cfperf import beamforming, power, sim
from cfperf.io.files import read_array
from cfperf_kernels.runtime import memory

STACK = sim.Stack((32, 32), 4, wavelength=0.01, gap=0.1)
PHASES = np.zeros(STACK.phase_shape)


@pytest.fixture
def limit_memory(monkeypatch):
    """Report 100 MiB as available. The OS would grant each request, so only cfperf can raise."""
    monkeypatch.setattr(memory, "get_available_memory", lambda: 100 << 20)


def broadcast_drops(problem, drops):
    return problem.replace(ap_power=np.broadcast_to(1.0, (drops, 1)))


def create_single_ap_network(users):
    constants = {"noise": 1, "pilot_power": 1, "pilot_length": 1, "coherence_length": 9}
    return power.Network(np.ones((1, users)), ap_power=1, pilots=np.zeros(users), **constants)


def broadcast_value(value, *shape):
    return np.broadcast_to(value, shape)


CALLS = {
    "gains": (lambda: power.scenario("ngo2017", 10**4), "30[56].* MiB"),
    "channels": (lambda: beamforming.scenario("sunet", 10**4), "156.3 MiB"),
    "powers": (lambda: power.solve(broadcast_drops(power.scenario("ngo2017"), 10**4)), "322.* MiB"),
    "tensors": (
        lambda: power.solve(broadcast_drops(power.scenario("ngo2017"), 10**4).to("cpu")),
        "322.* MiB",
    ),
    "precoders": (
        lambda: beamforming.solve(broadcast_drops(beamforming.scenario("sunet"), 10**5)),
        "MiB",
    ),
    "solutions": (
        lambda: cfperf_kernels.hermitian_solve(np.eye(64), broadcast_value(1.0, 10**4, 64, 64)),
        "312.5 MiB",
    ),
    "a cast": (lambda: cfperf_kernels.project_amplitudes(broadcast_value(1, 2**20, 32)), "256 MiB"),
    "SE": (
        lambda: cfperf_kernels.downlink_sinr(
            cfperf_kernels.Links(broadcast_value(1.0, 2048, 4096), 1, 1, 1, 1), 1.0
        ),
        "192.* MiB",
    ),
    "rates": (
        lambda: cfperf_kernels.rates(np.ones((4096, 1, 1, 1)), 1, np.ones((1, 1, 4096))),
        "256.* MiB",
    ),
    "fields": (lambda: STACK.propagate(PHASES, broadcast_value(1j, 2**13, 32, 32)), "256 MiB"),
    "saved fields": (
        lambda: STACK.propagate(
            torch.tensor(PHASES, requires_grad=True),
            torch.ones(32, 32, dtype=torch.complex128).expand(2**11, 32, 32),
        ),
        "192 MiB",
    ),
    "links": (lambda: STACK.link(sim.line_array(4096, spacing=0.01, distance=1)), "320 MiB"),
    "a fit": (lambda: sim.fit([np.ones((1024, 2048)), STACK], [[1]]), "257.* MiB"),
}


@pytest.mark.parametrize("name", CALLS)
def test_oversized_call_raises_memory_error_with_its_size(limit_memory, name):
    call, size = CALLS[name]
    with pytest.raises(MemoryError, match=f"would need .*{size} of memory.* is 100 MiB"):
        call()


def test_oversized_workspace_raises_memory_error():
    with pytest.raises(MemoryError, match="GiB of workspace"):
        power.solve(create_single_ap_network(2**21))


def test_oversized_file_variable_raises_memory_error(limit_memory, tmp_path):
    np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.uint8, (2**12, 2**13))
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("x", (2**12, 2**13), "u1", chunks=(4, 4))[0, 0] = 1
    sparse_matrix = scipy.sparse.csc_array(([1j], ([0], [0])), shape=(2**12, 2**12))
    scipy.io.savemat(
        tmp_path / "x.mat", {"x": sparse_matrix, "s": {"x": sparse_matrix, "noise": 2.0}}
    )
    for file, name in [("x.npy", "x"), ("x.h5", "x"), ("x.mat", "x"), ("x.mat", "s.x")]:
        with pytest.raises(MemoryError, match="256 MiB"):
            read_array(tmp_path / file, name)
    assert read_array(tmp_path / "x.mat", "s.noise") == 2


def test_broadcast_evaluation_does_not_copy_its_inputs():
    net = power.scenario("thesis-c2", 40)
    power_watts = power.solve(net).power
    power.spectral_efficiency(net, power_watts)  # compiles
    tracemalloc.start()
    se = power.spectral_efficiency(net[:, None], power_watts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(se[3, 7], power.spectral_efficiency(net[3], power_watts[7]))
    assert peak < 40 * power_watts.nbytes / 2


@pytest.mark.parametrize(
    ("groups", "limits", "expected"),
    [
        ("0::/\n", {"memory.max": "4096\n"}, [4096]),
        ("0::/job/step\n", {"job/step/memory.max": "max\n", "job/memory.max": "512\n"}, [512]),
        ("4:memory:/docker/1f\n3:cpu:/\n", {"memory/memory.limit_in_bytes": "64\n"}, [64]),
        ("0::/user\n", {"other/memory.max": "1\n"}, []),
    ],
    ids=["container", "Slurm job", "version 1", "no limit"],
)
def test_control_groups_set_the_limit(tmp_path, groups, limits, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(memory.read_cgroup_limits(tmp_path)) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_available_memory_excludes_resident_memory():
    before = memory.get_available_memory()
    resident_array = np.ones(64 << 20, np.uint8)
    assert before - memory.get_available_memory() == pytest.approx(resident_array.nbytes, rel=0.2)
