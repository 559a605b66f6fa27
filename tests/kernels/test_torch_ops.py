import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode

import cfperf_kernels as kernels
from cfperf import power
from cfperf_kernels.ops.max_min import OPERATION, solve_stalled_on_cpu
from support.problems import make_small_channel, make_small_network, make_sparse_networks


def make_system(dtype=torch.complex128, batch=(3,)):
    generator = torch.Generator().manual_seed(0)
    root, b = (torch.randn(*batch, 4, k, dtype=dtype, generator=generator) for k in (4, 2))
    return root, b


def make_positive_definite(root):
    return root @ root.mH + torch.eye(4)


def make_links(link="downlink"):
    net = make_small_network("mask", batch=(3,)).to("cpu")
    return net.links(net.budget(link))


CALLS = {
    "hermitian_solve": (
        lambda: [
            make_positive_definite(make_system()[0]).requires_grad_(),
            make_system()[1].requires_grad_(),
        ],
        kernels.hermitian_solve,
    ),
    "project_amplitudes": (
        lambda: [make_system(torch.float32)[0].requires_grad_()],
        kernels.project_amplitudes,
    ),
    "max_min": (lambda: [make_links()], lambda x: kernels.max_min(x).power),
    "uplink_max_min": (lambda: [make_links("uplink")], lambda x: kernels.uplink_max_min(x).power),
    "apg": (lambda: [make_links()], lambda x: kernels.apg(x, "sum-se").power),
    "uplink_apg": (lambda: [make_links("uplink")], lambda x: kernels.apg(x, uplink=True).power),
    "assign_pilots": (lambda: [make_links()], lambda x: kernels.assign_pilots(x, 3)),
    "sum_rate": (
        lambda: [torch.tensor(make_small_channel(batch=(3,)).h)],
        lambda h: kernels.sum_rate(h, 0.5, ap_power=1.0, streams=2).precoder,
    ),
}


class Recorder(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if operation.namespace == "cfperf":
            self.call = operation, arguments
        return operation(*arguments, **(options or {}))


@pytest.mark.parametrize("name", CALLS)
def test_opcheck(name):
    make, call = CALLS[name]
    inputs = make()
    call(*inputs)  # registers the operations
    with Recorder() as recorder:
        call(*inputs)
    assert recorder.call[0] is getattr(torch.ops.cfperf, name).default
    assert set(torch.library.opcheck(*recorder.call).values()) == {"SUCCESS"}


@pytest.mark.parametrize("name", CALLS)
def test_compiles_as_one_graph(name):
    make, call = CALLS[name]
    torch.compiler.reset()
    compiled = torch.compile(call, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(*make()), call(*make()), rtol=0, atol=0)


def test_trains_under_the_default_compiler_with_dynamic_shapes():
    def loss(root, b):
        return kernels.project_amplitudes(
            kernels.hermitian_solve(make_positive_definite(root), b)
        ).sum()

    compiled = torch.compile(loss, fullgraph=True, dynamic=True)
    for batch in (3, 5):
        inputs = [x.requires_grad_() for x in make_system(torch.float64, (batch,))]
        torch.testing.assert_close(
            torch.autograd.grad(compiled(*inputs), inputs),
            torch.autograd.grad(loss(*inputs), inputs),
        )


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_hermitian_solve_gradients(dtype):
    root, b = (
        make_system(dtype, (2, 1))[0].requires_grad_(),
        make_system(dtype, (3,))[1].requires_grad_(),
    )

    def solve(root, b):
        return kernels.hermitian_solve(make_positive_definite(root), b)

    assert torch.autograd.gradcheck(solve, (root, b))
    assert torch.autograd.gradgradcheck(solve, (root, b), fast_mode=True)


def test_projection_gradients():
    x = make_system(torch.float64, (4,))[0].requires_grad_()
    assert torch.autograd.gradcheck(kernels.project_amplitudes, x)
    zero = torch.zeros(2, 3, requires_grad=True)
    kernels.project_amplitudes(zero).sum().backward()
    assert not zero.grad.any()


@pytest.mark.parametrize("name", ["hermitian_solve", "project_amplitudes"])
def test_forward_mode_and_torch_func_agree_with_reverse_mode(name):
    root, b = make_system(torch.float64)

    def call(x):
        if name == "hermitian_solve":
            return kernels.hermitian_solve(make_positive_definite(x), b[0])
        return kernels.project_amplitudes(x)

    tangent = torch.ones_like(root).cumsum(-1)
    expected = torch.autograd.functional.jvp(call, root, tangent)
    assert expected[1].any()
    torch.testing.assert_close(torch.func.jvp(call, (root,), (tangent,)), expected)
    with forward_ad.dual_level():
        actual = forward_ad.unpack_dual(call(forward_ad.make_dual(root, tangent)))
        torch.testing.assert_close(tuple(actual), expected)
    slope = torch.func.grad(lambda x: call(x).sum())(root)
    torch.testing.assert_close((slope * tangent).sum(), expected[1].sum())
    torch.testing.assert_close(torch.func.vmap(call)(root), expected[0])


def test_a_solver_rejects_to_drop_a_tangent():
    links = make_links()
    with pytest.raises(ValueError, match="not differentiable: detach gain"):
        torch.func.jvp(
            lambda gain: kernels.max_min(links._replace(gain=gain)).se, (links.gain,), (links.gain,)
        )


@pytest.mark.parametrize("name", CALLS)
def test_the_direct_call_agrees_with_the_operator(name):
    make, call = CALLS[name]
    inputs = [x.detach() if torch.is_tensor(x) else x for x in make()]
    direct = call(*inputs)
    with Recorder():
        assert torch.equal(call(*inputs), direct)


def test_tensors_without_plain_memory_are_not_read_as_if_they_had_it():
    assert kernels.project_amplitudes(torch.ones(3, 2, device="meta")).shape == (3, 2)
    with pytest.raises(NotImplementedError, match="Sparse"):
        kernels.project_amplitudes(torch.eye(3).to_sparse())


def test_lazy_conjugates_and_negations_are_resolved():
    root, b = make_system()
    a = make_positive_definite(root)
    torch.testing.assert_close(
        kernels.hermitian_solve(a.conj(), b.conj()), torch.linalg.solve(a, b).conj()
    )
    torch.testing.assert_close(
        kernels.project_amplitudes(b.conj().imag), kernels.project_amplitudes(-b.imag)
    )


def test_an_indefinite_tensor_is_reported_by_index():
    root, b = make_system()
    with pytest.raises(np.linalg.LinAlgError, match="index 1 "):
        kernels.hermitian_solve(
            make_positive_definite(root) * torch.tensor([1, -1, 1])[:, None, None], b
        )


@pytest.mark.parametrize("shape", [(), (2, 6)])
def test_unconverged_drops_are_repaired_in_place(shape):
    """What follows a GPU's launch, which has no interior-point stage."""
    net = make_sparse_networks(12)
    hard = int(power.solve(net).iterations.argmax())
    net = net[np.arange(12).reshape(shape) if shape else hard].to("cpu")
    arguments = net.links(net.budget())._asdict() | {
        "start": None,
        "prelog": net.prelog,
        "dual": 180,
    }
    outputs = kernels.Allocation(*OPERATION.run(arguments | {"max_iterations": 20}, None))
    assert not outputs.converged.all()
    solve_stalled_on_cpu(arguments, outputs)
    assert not outputs.converged.all()  # a drop at the user's iteration limit is not solved again
    outputs.status[~outputs.converged] = kernels.Status.STALLED
    solve_stalled_on_cpu(arguments, outputs)
    assert torch.equal(outputs.power, power.solve(net).power)
    assert outputs.converged.all()
