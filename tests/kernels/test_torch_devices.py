"""Which devices get the native and Triton kernels, and which get torch's own operations."""

import pytest
import torch

from cfperf_kernels import hermitian_solve, project_amplitudes
from cfperf_kernels.runtime import torch_devices, torch_ops


@pytest.mark.parametrize(
    ("device", "capability", "hip_version", "has_native_kernels", "supports_triton"),
    [
        ("cuda", (7, 5), None, True, False),
        ("cuda", (8, 0), None, True, True),
        ("cuda", (12, 0), None, True, True),
        ("cuda", (9, 4), "7.0", False, False),
        ("mps", None, None, False, False),
        ("cpu", None, None, True, False),
    ],
    ids=["Turing", "Ampere", "Blackwell", "AMD", "Apple", "CPU"],
)
def test_kernels_for_each_device(
    monkeypatch, device, capability, hip_version, has_native_kernels, supports_triton
):
    pytest.importorskip("triton")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    monkeypatch.setattr(torch.version, "hip", hip_version)
    assert torch_devices.has_native_kernels(torch.device(device)) == has_native_kernels
    assert torch_devices.supports_triton(torch.device(device)) == supports_triton


def test_differentiable_operations_fall_back_to_torch(monkeypatch):
    a, b = torch.tensor([[2.0, 1.0], [1.0, 2.0]], requires_grad=True), torch.tensor([[3.0], [0.0]])
    monkeypatch.setattr(torch_ops, "has_native_kernels", lambda device: False)
    x = hermitian_solve(a, b)
    projected = project_amplitudes(x.mT)
    assert "cfperf" not in x.grad_fn.name() + projected.grad_fn.name()
    torch.testing.assert_close(x, torch.tensor([[2.0], [-1.0]]))
    torch.testing.assert_close(projected, torch.tensor([[1.0, 0.0]]))
