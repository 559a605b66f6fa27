"""The Python side of a GPU call, on CPU tensors, with a mock of the `_cuda` module."""

import contextlib
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from cfperf_kernels.ops import hermitian_solve, max_min, project_amplitudes
from cfperf_kernels.runtime import torch_ops

STREAM = 1234
# Meta tensors have no values, so any attempt to read one, which would wait for a GPU, raises.
META = torch.device("meta", 0)


@pytest.fixture
def cuda_module(monkeypatch):
    module = SimpleNamespace()
    stream = SimpleNamespace(cuda_stream=STREAM)
    monkeypatch.setattr(torch_ops, "load_cuda_module", lambda: module)
    monkeypatch.setattr(torch.cuda, "device", lambda device: contextlib.nullcontext())
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: stream)
    return module


def test_a_launch_receives_the_device_the_stream_and_allocators(cuda_module):
    arguments = {"x": torch.ones(2, 3)}

    def launch(actual_arguments, tensor_access, create_tensor, device_index, stream, allocate):
        assert actual_arguments is arguments
        assert (tensor_access[0], device_index, stream) == (None, 0, STREAM)
        assert abs(allocate(256) - allocate(256)) >= 256  # the first buffer is still allocated
        return (create_tensor((2, 3), "float32"),)

    cuda_module.project_amplitudes = launch
    device = torch.device("cpu", 0)
    (output,) = torch_ops.run_on_gpu(project_amplitudes.OPERATION, arguments, device)
    assert (output.shape, output.dtype) == ((2, 3), torch.float32)


def test_a_checked_solve_raises_on_failure_and_omits_the_status(cuda_module):
    solution, status = torch.ones(2, 1, 1), torch.zeros(2, dtype=torch.int32)
    cuda_module.hermitian_solve = mock.Mock(return_value=(solution, status))
    call = hermitian_solve.OPERATION, {"a": solution}, torch.device("cpu")
    assert torch_ops.run_on_gpu(*call) == (solution,)
    status[1] = 1
    with pytest.raises(torch.linalg.LinAlgError, match="index 1 is not positive definite"):
        torch_ops.run_on_gpu(*call)


@pytest.mark.parametrize(
    "operation",
    [hermitian_solve.UNCHECKED_OPERATION, max_min.DEVICE_OPERATION],
    ids=lambda operation: operation.name,
)
def test_unchecked_operations_never_read_their_outputs(cuda_module, operation):
    outputs = tuple(torch.empty(2, device=META) for _ in operation.outputs)
    setattr(cuda_module, operation.native_name, mock.Mock(return_value=outputs))
    assert torch_ops.run_on_gpu(operation, {}, META) == outputs
    assert torch.Tag.cudagraph_unsafe not in getattr(torch.ops.cfperf, operation.name).default.tags


def test_the_backward_pass_never_reads_a_tensor():
    a, b = (torch.empty(3, 2, 2, device=META, requires_grad=True) for _ in range(2))
    x, _ = hermitian_solve.hermitian_solve_ex(a, b)
    with torch.profiler.profile() as profile:
        project_amplitudes.project_amplitudes(x).sum().backward()
    operators = {event.name for event in profile.events()}
    assert "cfperf::hermitian_solve_ex" in operators
    assert "cfperf::hermitian_solve" not in operators


def test_an_operation_without_a_gpu_kernel_raises_value_error(cuda_module):
    with pytest.raises(ValueError, match="max_min runs only on the CPU"):
        torch_ops.run_on_gpu(max_min.OPERATION, {}, META)
