import os
import sys
from pathlib import Path

import pytest

from cfperf_kernels import _cpu


@pytest.fixture(scope="session")
def outside():
    """The folder of other people's data files."""
    if "CFPERF_TEST_DATA" not in os.environ:
        pytest.skip("CFPERF_TEST_DATA is not set")
    return Path(os.environ["CFPERF_TEST_DATA"]) / "outside"


@pytest.fixture(scope="session", autouse=True)
def one_torch_thread():
    """Use one torch thread, if a collected test imported torch: the tests' tensors are tiny."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


@pytest.fixture(params=_cpu.TARGETS)
def isa(request, monkeypatch):
    """Runs a test on each instruction set that this processor has."""
    monkeypatch.setenv("CFPERF_ISA", request.param)
    return request.param
