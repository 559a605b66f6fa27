"""Operator registration, and dispatch when torch lacks its private API."""

import subprocess
import sys

import torch

from cfperf_kernels.runtime import torch_ops
from cfperf_kernels.runtime.operation import Operation

WITHOUT_PRIVATE_API = """
import torch
from torch.autograd import forward_ad

# torch itself needs these names, so they are hidden only while cfperf looks them up.
names = [
    (torch._C, "_are_functorch_transforms_active"),
    (torch._C, "_len_torch_dispatch_stack"),
    (forward_ad, "_current_level"),
]
import torch._dynamo
values = [vars(module).pop(name) for module, name in names]
from cfperf_kernels.runtime import torch_modes
for (module, name), value in zip(names, values):
    setattr(module, name, value)

import cfperf_kernels as kernels

assert not (torch_modes.is_eager() or torch_modes.is_transformed())
assert not torch_modes.is_forward_ad_enabled()
links = kernels.Links(torch.tensor([[4.0, 1], [1, 2]]), 1, 1, 1, 2)
assert round(float(kernels.max_min(links).objective), 2) == 0.7
cascade = kernels.Cascade([[1.0, 0.5]])
x = torch.tensor([[[0.9, 0.8]], [[0.2, 0.4]]], dtype=torch.float64, requires_grad=True)
for function in (
    kernels.project_amplitudes,
    lambda x: kernels.hermitian_solve(x.mT @ x + torch.eye(2), x.mT),
    lambda x: kernels.hermitian_solve_ex(x.mT @ x + torch.eye(2), x.mT)[0],
    lambda x: cascade(x, x[0] + 1j).real,
):
    assert torch.autograd.gradcheck(function, x, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, x)
    torch.testing.assert_close(torch.vmap(function)(x[None])[0], function(x))
"""

COMPILED_FIRST_USE = """
import torch

import cfperf_kernels as kernels

cascade = kernels.Cascade([[1.0]])


def run(x):
    field = kernels.hermitian_solve(4 * x, kernels.project_amplitudes(x)) + 0j
    return kernels.attention(*[cascade(0 * x[None], field).real[None, None]] * 3)


assert torch.compile(run, fullgraph=True, backend="aot_eager")(torch.ones(1, 1)).item() == 0.25
for name in ("max_min", "max_min_ex", "apg", "sum_rate", "cascade", "attention"):
    assert hasattr(torch.ops.cfperf, name), name
"""


def run_script(script):
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr


def test_results_are_correct_without_the_private_api():
    run_script(WITHOUT_PRIVATE_API)


def test_the_first_use_under_the_compiler_registers_the_operators():
    run_script(COMPILED_FIRST_USE)


def test_importing_torch_cascade_registers_its_operators():
    run_script("import torch, cfperf_kernels.torch_cascade; torch.ops.cfperf.cascade_backward")


def test_a_new_operation_registers_its_operator():
    operation = Operation("projection_for_test", native_name="project_amplitudes")
    (projected,) = torch_ops.dispatch(operation, {"x": torch.tensor([3.0, 4.0])}, None)
    torch.testing.assert_close(projected, torch.tensor([0.6, 0.8]))
