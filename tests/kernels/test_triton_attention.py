import re

import pytest
import torch

from cfperf_kernels import attention
from cfperf_kernels.ops.attention import autograd as torch_attention
from support.attention_reference import error, naive, problem, results
from support.triton_kernels import assert_fits, compiling, interpreted

# The interpreter computes with NumPy, which warns as the lowest score overflows to -inf.
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered in multiply")
MODULES = "attention.triton_tiles", "attention.triton_kernels", "attention.launch"
ALL = "mask bias present"
CASES = [
    (1, 1, ALL), (4, 50, "mask"), (16, 8, "bias"), (20, 50, "mask present"), (33, 12, ALL),
    (64, 128, ""), (65, 8, ALL), (70, 50, ALL), (66, 80, "bias"), (130, 17, "present"),
]  # fmt: skip
# Each blocking at its most demanding: every argument, and a size that allows only narrow loads.
HARDEST = [(16, 127), (32, 127), (64, 127), (100, 15), (100, 127), (100, 128)]


@pytest.fixture
def on_cpu(monkeypatch):
    """CPU tensors take the path that CUDA tensors would."""
    monkeypatch.setattr(torch_attention, "supports_triton", lambda device: True)


@pytest.fixture
def interpreter(monkeypatch, on_cpu):
    return interpreted(monkeypatch, *MODULES)


@pytest.fixture(params=["interpreter", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda":
        return "cuda"
    request.getfixturevalue("interpreter")
    return "cpu"


def by_kernel(tensors, gradient, device, **options):
    actual = results(tensors, gradient, device=device, **options)
    assert re.search("CfperfKernel|cfperf_attention|CompiledFunction", actual[0].grad_fn.name())
    return actual


@pytest.mark.parametrize(("users", "size", "parts"), CASES)
def test_agrees_with_the_naive_form(device, users, size, parts):
    count = 2 if size <= 16 or device == "cuda" else 1  # the interpreter is slow
    tensors, gradient = problem(users, size, parts, batch=count, heads=count)
    actual = by_kernel(tensors, gradient, device)
    assert error(actual, tensors, gradient) < (2e-6 if device == "cpu" else 1e-5)
    assert actual[0].transpose(1, 2).is_contiguous()


@pytest.mark.parametrize("users", [7, 67])
def test_half_precision(device, users):
    tensors, gradient = problem(users, 24, batch=1, heads=1)
    assert error(by_kernel(tensors, gradient, device, dtype=torch.half), tensors, gradient) < 2e-3


@pytest.mark.parametrize("users", [7, 67])
def test_gradients_against_finite_differences(device, users):
    tensors, gradient = problem(users, 5, "mask bias", batch=1, heads=1)
    _, *actual = by_kernel(tensors, gradient, device)
    for name, slope in zip(("q", "k", "v", "bias"), actual, strict=True):
        step = 0.01 * slope.cpu().sign()
        ends = [tensors | {name: tensors[name] + side * step} for side in (1, -1)]
        up, down = (attention(**{n: x.to(device) for n, x in end.items()}).cpu() for end in ends)
        change = ((up - down) * gradient).sum() / 2
        assert change.item() == pytest.approx((slope.cpu() * step).sum().item(), rel=2e-3)


@pytest.mark.parametrize("shape", [(6, 6), (2, 1, 6), (2, 1, 6, 6), (6, 1)])
def test_a_broadcast_bias(device, shape):
    tensors, gradient = problem(6, 8, bias_shape=shape)
    assert error(by_kernel(tensors, gradient, device), tensors, gradient) < 1e-5


@pytest.mark.parametrize("users", [6, 66])
def test_unusual_layouts(device, users):
    tensors, _ = problem(users, 4, "mask bias", heads=1)
    tensors |= {
        "k": tensors["k"].mT.contiguous().mT,
        "v": tensors["v"][:1].expand(2, -1, -1, -1),
        "mask": tensors["mask"].bool().mT,
        "present": (torch.arange(users)[:, None] < torch.tensor([0, users - 1])).T,
        "scale": -0.3,
    }
    gradient = torch.ones(()).expand(tensors["q"].shape)
    assert error(by_kernel(tensors, gradient, device), tensors, gradient) < 1e-5


def test_a_bias_that_swallows_the_scores_gives_equal_weights(device):
    tensors, gradient = problem(66, 4, "", batch=1, heads=1)
    out, _, _, for_v, _ = by_kernel(tensors | {"bias": torch.tensor(-1e30)}, gradient, device)
    for actual, source in ((out, tensors["v"]), (for_v, gradient)):
        torch.testing.assert_close(actual.cpu(), source.mean(2, keepdim=True).expand_as(source))


def test_an_empty_batch(device):
    assert by_kernel(*problem(4, 8, batch=0), device)[0].shape == (0, 2, 4, 8)


def test_what_the_kernel_lacks_takes_the_torch_form(device):
    tensors, gradient = problem(4, 130)
    assert error(results(tensors, gradient, device=device), tensors, gradient) < 1e-5
    tensors, gradient = problem(4, 3, "mask")
    assert (
        error(results(tensors, gradient, dtype=torch.double, device=device), tensors, gradient)
        < 1e-14
    )

    def slopes(function, device):
        q, k, v, mask = (x.detach().to(device).requires_grad_() for x in tensors.values())
        (for_mask,) = torch.autograd.grad(function(q, k, v, mask=mask).sum(), mask)
        out = function(q, k, v, mask=mask.detach())
        (for_q,) = torch.autograd.grad(out.sum(), q, create_graph=True)
        return for_mask.cpu(), torch.autograd.grad(for_q.square().sum(), k)[0].cpu()

    torch.testing.assert_close(slopes(attention, device), slopes(naive, "cpu"))


def test_the_operator(device):
    tensors, _ = problem(5, 8, "mask bias", batch=1, bias_shape=(5, 5))
    q, k, v, mask, bias = (x.detach().to(device) for x in tensors.values())
    arguments = [*(x.requires_grad_() for x in (q, k, v)), mask, bias.requires_grad_(), None, 0.5]
    assert set(torch.library.opcheck(torch_attention._attention_operator, arguments).values()) == {
        "SUCCESS"
    }
    mask.requires_grad_()
    with pytest.raises(ValueError, match="no gradient in the mask"):
        torch.ops.cfperf.attention(*arguments)


def test_inside_torch_compile(device):
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(attention, fullgraph=True, dynamic=True, backend=backend)
    for users in (5, 65):
        tensors, gradient = problem(users, 8, batch=1)
        actual = by_kernel(tensors, gradient, device, function=compiled)
        assert actual[0].transpose(1, 2).is_contiguous()
        assert error(actual, tensors, gradient) < 1e-5
    torch.compiler.reset()


@pytest.fixture
def compiled(monkeypatch, on_cpu):
    """compiled(...) gives the two kernels that an H100 would run for a `problem`."""
    _, kernels = compiling(monkeypatch, *MODULES)

    def both(users, size, parts=ALL, dtype=torch.float32):
        kernels.clear()
        with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
            results(*problem(users, size, parts, heads=3))
        forward, backward = kernels
        return forward, backward

    return both


def test_every_block_size_is_compiled(interpreter):
    chosen = {
        interpreter.get_block_sizes(n, size) for n in range(1, 1001, 3) for size in range(1, 129)
    }
    assert chosen == {interpreter.get_block_sizes(*case) for case in HARDEST}


@pytest.mark.parametrize(
    "case",
    [*HARDEST, (40, 50, "mask present", torch.bfloat16), (40, 8, "bias"), (1000, 16, "bias")],
    ids=str,
)
def test_compiles_for_hopper_without_spills(compiled, tmp_path, case):
    for kernel in compiled(*case):
        assert_fits(kernel, tmp_path)
        assert not re.search(r"\b(atom|red)\.", kernel.asm["ptx"])


@pytest.mark.parametrize("users", [4, 100])
def test_precision_follows_torch(compiled, request, users):
    def products(dtype=torch.float32):
        """The input type of each tensor-core instruction."""
        ptx = "".join(kernel.asm["ptx"] for kernel in compiled(users, 16, "", dtype))
        return re.findall(r"mma(?:_async)?\.sync\.aligned\S*?\.f32\.(\w+)", ptx)

    exact = products()
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision("high")
    assert exact == 3 * products()
    assert set(exact) == {"tf32"}
    assert set(products(torch.bfloat16)) == {"bf16"}


@pytest.mark.gpu
@pytest.mark.parametrize(("users", "size"), [(40, 50), (1000, 16), *HARDEST])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 1e-2)])
def test_results_repeat_exactly_on_a_gpu(users, size, dtype, tolerance):
    tensors, gradient = problem(users, size, batch=3, bias_shape=(2, users, users))
    first, second = (by_kernel(tensors, gradient, "cuda", dtype=dtype) for _ in range(2))
    assert all(map(torch.equal, first, second))
    assert error(first, tensors, gradient) < tolerance
