import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from cfperf_kernels.ops.cascade import autograd
from cfperf_kernels.ops.cascade.interface import METHODS, Cascade
from support.cascade_reference import distance, naive, problem


def make_tensors(*shape, **options):
    taps, phases, field = problem(*shape, **options)
    return taps, torch.tensor(phases, requires_grad=True), torch.tensor(field, requires_grad=True)


def compute_derivatives(run, phases, field):
    out = run(phases, field)
    return out, *torch.autograd.grad(out.abs().pow(3).sum(), (phases, field))


def assert_same(run, reference, phases, field):
    pairs = zip(
        compute_derivatives(run, phases, field),
        compute_derivatives(reference, phases, field),
        strict=True,
    )
    assert max(distance(*pair) for pair in pairs) < 1e-13


@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize(
    ("own", "batch"), [((), (2,)), ((2,), (2,)), ((2, 1), (2,)), ((2,), (2, 1))]
)
def test_gradcheck(method, own, batch):
    taps, phases, field = make_tensors((3, 2), own=own, batch=batch)
    assert torch.autograd.gradcheck(Cascade(taps, amplitude=0.9, method=method), (phases, field))


@pytest.mark.parametrize("shape", [(7, 10), (21, 18)])
def test_matches_the_reference(isa, shape):
    taps, phases, field = make_tensors(shape, own=(2,), batch=(2,))
    cascade = Cascade(taps, amplitude=0.9)
    assert_same(cascade, lambda *x: autograd.run_reference(cascade, *x), phases, field)


def test_second_derivatives_and_function_transforms():
    taps, phases, field = make_tensors((2, 3), layers=2)
    cascade = Cascade(taps, amplitude=0.9)
    assert torch.autograd.gradgradcheck(cascade, (phases, field))
    each = torch.vmap(torch.func.grad(lambda p, x: cascade(p, x).abs().pow(3).sum()), (None, 0))
    assert (
        distance(each(phases, field).sum(0), compute_derivatives(cascade, phases, field)[1]) < 1e-13
    )


def test_batched_gradients_and_forward_mode():
    taps, phases, field = make_tensors((2, 3), layers=2)
    assert torch.autograd.gradcheck(
        Cascade(taps), (phases, field), check_batched_grad=True, check_forward_ad=True
    )


@pytest.mark.parametrize("mode", ["real", "fake"])
def test_tracers_see_the_operator(mode):
    taps, phases, field = make_tensors((2, 3))
    cascade = Cascade(taps)
    graph = make_fx(lambda p, x: cascade(p, x), tracing_mode=mode)(phases, field)
    assert torch.equal(graph(2 * phases, field), cascade(2 * phases, field))


def test_one_gradient_at_a_time():
    taps, phases, field = make_tensors((4, 5))
    cascade = Cascade(taps)
    _, phase_gradient, field_gradient = compute_derivatives(cascade, phases, field)
    cascade(phases, field.detach()).abs().pow(3).sum().backward()
    cascade(phases.detach(), field).abs().pow(3).sum().backward()
    assert torch.equal(phases.grad, phase_gradient)
    assert torch.equal(field.grad, field_gradient)


def test_lazy_views_and_mixed_arguments():
    taps, phases, field = problem((4, 4))
    cascade, as_tensor = Cascade(taps), torch.from_numpy
    negated = torch.complex(as_tensor(phases), as_tensor(phases)).conj().imag
    actual = cascade(negated, as_tensor(field).conj().mT)
    assert distance(actual, naive(taps, -phases, field.conj().mT)) < 1e-14
    actual = cascade(phases, as_tensor(field.real).float())
    assert actual.dtype == torch.complex128
    assert distance(actual, naive(taps, phases, field.real)) < 1e-7


def test_the_output_may_be_changed_in_place():
    taps, phases, field = make_tensors((4, 4))
    cascade = Cascade(taps)
    assert_same(lambda *x: cascade(*x).mul_(2), lambda *x: 2 * cascade(*x), phases, field)


@pytest.mark.parametrize(("shape", "own"), [((3, 5), ()), ((17, 18), (2,))])
def test_opcheck(shape, own):
    taps, phases, field = make_tensors(shape, own=own)
    results = torch.library.opcheck(
        torch.ops.cfperf.cascade, (torch.tensor(taps), phases, field, 0.9, "fastest", 1)
    )
    assert set(results.values()) == {"SUCCESS"}


def test_compiles_into_one_graph():
    taps, phases, field = make_tensors((5, 4))
    cascade = Cascade(taps)
    compiled = torch.compile(lambda *x: cascade(*x), backend="aot_eager", fullgraph=True)
    assert_same(compiled, cascade, phases, field)


def test_operators_reject_arrays_that_do_not_fit():
    taps, phases, field = (torch.tensor(x) for x in problem((3, 3)))
    with pytest.raises(ValueError, match="align_inputs"):
        torch.ops.cfperf.cascade(taps, phases, field[:, :2], 1.0, "fastest", 1)
    with pytest.raises(ValueError, match="saved must be"):
        torch.ops.cfperf.cascade_backward(taps, phases, phases[0, 0], field, 1.0, "fastest", 1)


def test_rejects_nan():
    taps, phases, field = make_tensors((3, 3))
    with pytest.raises(ValueError, match="phases must be finite"):
        Cascade(taps)(phases * torch.nan, field)
