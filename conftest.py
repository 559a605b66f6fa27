"""What tests and benchmarks share."""

import pytest

from cfperf_kernels.runtime.backends import get_cuda_unavailable_reason


def pytest_addoption(parser):
    parser.addoption("--record", action="store_true", help="rewrite bench/results/operations.md")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") is None:
        return
    import torch

    if reason := get_cuda_unavailable_reason() or (
        not torch.cuda.is_available() and "torch has no GPU"
    ):
        pytest.skip(reason)
