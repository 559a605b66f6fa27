import re

import pytest
import torch

from cfperf_kernels.ops.cascade.interface import Cascade
from support.cascade_reference import distance, problem
from support.triton_kernels import assert_fits, compiling, interpreted

CASES = [((1, 1), 2, ()), ((5, 3), 1, ()), ((10, 10), 4, ()), ((9, 20), 3, (2,)), ((33, 17), 2, ())]


def make_solved_case(shape, layers, own):
    """A cascade; phases, field and gradient in single precision; the results in double."""
    taps, phases, field = problem(shape, layers, batch=(*own, 2), own=own)
    cascade = Cascade(taps, amplitude=0.9)
    inputs = [
        torch.tensor(phases).float(),
        torch.tensor(field).cfloat(),
        torch.tensor(field).cfloat().flip(-1),
    ]
    phases, field = inputs[0].double().requires_grad_(), inputs[1].cdouble().requires_grad_()
    out = cascade(phases.unsqueeze(-4), field)
    return cascade, inputs, (out, *torch.autograd.grad(out, (phases, field), inputs[2].cdouble()))


@pytest.mark.parametrize(("shape", "layers", "own"), CASES)
def test_in_the_interpreter(monkeypatch, shape, layers, own):
    kernels = interpreted(monkeypatch, "cascade.triton_kernels")
    monkeypatch.setattr(kernels, "_MAX_PROGRAMS", 3)  # so that some take several fields
    cascade, (phases, field, gradient), exact = make_solved_case(shape, layers, own)
    out, saved = kernels.forward(cascade, phases, field, save=True)
    actual = out, *kernels.backward(cascade, phases, saved, gradient)
    assert max(map(distance, actual, exact)) < 2e-6
    assert torch.equal(kernels.forward(cascade, phases, field, save=False)[0], out)
    assert torch.equal(kernels.backward(cascade, phases, None, gradient)[1], actual[2])


@pytest.mark.parametrize("shape", [(10, 10), (32, 32), (64, 64), (9, 40)])
def test_compiles_for_hopper_without_spills(monkeypatch, tmp_path, shape):
    kernels, compiled = compiling(monkeypatch, "cascade.triton_kernels")
    taps, phases, field = problem(shape, 2, batch=(2,), own=())
    cascade, phases = Cascade(taps), torch.tensor(phases).float()
    out, saved = kernels.forward(cascade, phases, torch.tensor(field).cfloat(), save=True)
    kernels.forward(cascade, phases, out, save=False)
    kernels.backward(cascade, phases, saved, out)
    assert len(compiled) == 3
    for kernel in compiled:
        assert_fits(kernel, tmp_path)
        assert set(re.findall(r"inputPrecision = (\w+)", kernel.asm["ttir"])) == {"tf32x3"}
        assert "mma" in kernel.asm["ptx"]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "layers", "own"), [*CASES, ((64, 64), 4, ()), ((65, 70), 3, (2,))]
)
def test_on_a_gpu(shape, layers, own):
    cascade, inputs, exact = make_solved_case(shape, layers, own)
    phases, field, gradient = (x.cuda() for x in inputs)
    out = cascade(phases.requires_grad_().unsqueeze(-4), field.requires_grad_())
    actual = out, *torch.autograd.grad(out, (phases, field), gradient)
    assert out.is_cuda
    assert max(map(distance, actual, exact)) < 2e-5


@pytest.mark.gpu
def test_opcheck_on_a_gpu():
    cascade, (phases, field, _), _ = make_solved_case((9, 20), 3, ())
    arguments = torch.tensor(cascade.taps), phases.cuda().requires_grad_(), field.cuda()
    results = torch.library.opcheck(torch.ops.cfperf.cascade, (*arguments, 0.9, "fastest", 0))
    assert set(results.values()) == {"SUCCESS"}
