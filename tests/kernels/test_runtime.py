"""Threads, forks, signals, memory and imports."""

import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import cfperf_kernels
from cfperf import beamforming, power
from cfperf_kernels.runtime.backends import get_cuda_unavailable_reason


def start_python(code, **options):
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code)], stdout=subprocess.PIPE, text=True, **options
    )


def solve_both(seed):
    net, channel = (
        power.scenario("thesis-c2", 20, seed=seed),
        beamforming.scenario("sunet", 20, seed=seed),
    )
    watts, precoder = (
        power.solve(net, threads=2).power,
        beamforming.solve(channel, threads=2).precoder,
    )
    return power.spectral_efficiency(net, watts).sum() + beamforming.rates(channel, precoder).sum()


def test_python_threads_can_call_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(solve_both, range(12))) == [solve_both(seed) for seed in range(12)]


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_forked_data_loader_workers_can_call_after_the_parent_has():
    expected = [solve_both(seed) for seed in range(4)]
    loader = torch.utils.data.DataLoader(
        range(4),
        batch_size=None,
        collate_fn=solve_both,
        num_workers=2,
        multiprocessing_context="fork",
        timeout=60,
    )
    assert list(loader) == expected


@pytest.mark.parametrize(
    "call",
    [
        "power.solve(power.scenario('ngo2017', 4, aps=900, users=600), 'apg', tol=1e-12, "
        "max_iterations=10**8, threads=2)",
        "beamforming.solve(beamforming.scenario('sunet', 1, aps=100, users=400), starts=10**7)",
    ],
)
def test_ctrl_c_stops_a_call_that_would_take_hours(call):
    # With a switch interval this long, `send_interrupt` runs only once the solver releases the
    # GIL, so the signal arrives during the native call.
    code = f"""
        import os, signal, sys, threading
        from cfperf import beamforming, power
        from cfperf_kernels.ops import apg, sum_rate

        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.setswitchinterval(1000)
        call_started = threading.Event()

        def send_interrupt():
            call_started.wait()
            os.kill(os.getpid(), signal.SIGINT)

        def wrap_native(native):
            def call_native(*arguments):
                call_started.set()
                try:
                    return native(*arguments)
                except KeyboardInterrupt:
                    print("interrupted in the native call", flush=True)
                    raise
            return call_native

        for module in (apg, sum_rate):
            module.OPERATION.native = wrap_native(module.OPERATION.native)
        threading.Thread(target=send_interrupt, daemon=True).start()
        {call}
    """
    with start_python(code, stderr=subprocess.PIPE) as child:
        try:
            output, traceback = child.communicate(timeout=60)
        finally:
            child.kill()
    assert child.returncode == -signal.SIGINT, traceback
    assert output == "interrupted in the native call\n"


def test_memory_does_not_grow_with_the_batch():
    code = """
        import resource, numpy as np
        from cfperf import power
        one = power.scenario("thesis-c2")
        def peak(drops):
            power.solve(one.replace(gain=np.broadcast_to(one.gain, (drops, 100, 40))), threads=2)
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        small = peak(100)
        print((peak(8100) - small) * (1 if __import__("sys").platform == "darwin" else 1024) / 8000)
    """
    outputs = 8 * (100 * 40 + 40 + 180 + 2) + 45
    with start_python(code) as child:
        assert float(child.communicate()[0]) < 1.05 * outputs


def test_solving_imports_nothing_slow_and_the_kernels_stand_alone():
    code = """
        import sys, cfperf_kernels
        print("cfperf" in sys.modules)
        from cfperf import beamforming, power
        power.solve(power.scenario("ngo2017")), beamforming.solve(beamforming.scenario("sunet"))
        print(sorted({"torch", "numba", "scipy", "matplotlib", "h5py"} & set(sys.modules)))
    """
    with start_python(code) as child:
        assert child.communicate()[0] == "False\n[]\n"


def test_subnormal_arithmetic_is_restored_after_a_call():
    power.solve(power.scenario("thesis-c0"))
    assert np.float64(1e-308) / 1000 > 0


def test_the_instruction_set_can_be_chosen(isa, monkeypatch):
    assert cfperf_kernels.backends()["instruction set"].startswith(isa)
    monkeypatch.setenv("CFPERF_ISA", "sse9")
    with pytest.raises(ValueError, match=f"sse9.*{isa}"):
        cfperf_kernels.project_amplitudes([1.0])


@pytest.mark.skipif(not get_cuda_unavailable_reason(), reason="a GPU is present")
def test_without_a_gpu_the_error_says_what_is_missing():
    with pytest.raises(
        RuntimeError, match=r"CUDA is not available: .*(driver|without CUDA|device)"
    ):
        power.scenario("thesis-c0").to("cuda")


def test_the_kernels_reject_shapes_that_would_reach_outside_an_array():
    links = cfperf_kernels.Links(np.ones((3, 2)), 1, 1, 1, 1)
    for wrong in ({"budget": np.ones(2)}, {"serving": np.ones((2, 3))}, {"overlap": np.eye(3)}):
        with pytest.raises(ValueError, match="does not broadcast"):
            cfperf_kernels.max_min(links._replace(**wrong))
    for shape in ((0, 2), (3, 0)):
        with pytest.raises(ValueError, match="empty"):
            cfperf_kernels.max_min(links._replace(gain=np.ones(shape)))
