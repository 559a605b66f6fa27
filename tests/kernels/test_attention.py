import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cfperf_kernels import attention
from support.attention_reference import error, naive, problem, results

PARTS = ["", "mask", "bias", "present", "mask present", "bias present", "mask bias present"]


@pytest.mark.parametrize("parts", PARTS)
@pytest.mark.parametrize("users", [1, 5, 20])
def test_agrees_with_the_naive_form(users, parts):
    inputs, gradient = problem(users, 6, parts)
    assert error(results(inputs, gradient, dtype=torch.float64), inputs, gradient) < 1e-14
    assert error(results(inputs, gradient), inputs, gradient) < 1e-6
    out = attention(**{name: x.numpy() for name, x in inputs.items()})
    assert out.dtype == np.float32
    np.testing.assert_allclose(out, naive(**inputs), atol=2e-6, equal_nan=False)


@pytest.mark.parametrize("parts", ["", "bias", "bias present"])
def test_many_users_with_a_fixed_bias(parts):
    inputs, gradient = problem(130, 4, parts, batch=1, heads=1)
    fixed = {name: inputs.pop(name) for name in parts.split()}
    actual = results(inputs, gradient, lambda **given: attention(**given, **fixed))
    exact = results(inputs, gradient, lambda **given: naive(**given, **fixed))
    torch.testing.assert_close(actual, exact)


def test_derivatives_against_finite_differences():
    inputs, _ = problem(4, 3, "mask bias", heads=1, bias_shape=(4, 4))
    leaves = [x.double().requires_grad_() for x in inputs.values()]
    present = torch.tensor([[True, True, False, True], [False] * 4])

    def function(q, k, v, mask, bias):
        return attention(q, k, v, mask=mask, bias=bias, present=present, scale=0.7)

    assert torch.autograd.gradcheck(function, leaves, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, leaves, fast_mode=True)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 20), st.integers(1, 9), st.integers(0, 999))
def test_reordering_users_reorders_the_output(users, size, seed):
    inputs, _ = problem(users, size, seed=seed)
    order = torch.randperm(users, generator=torch.Generator().manual_seed(seed))
    moved = {name: inputs[name][:, :, order] for name in "qkv"}
    moved |= {name: inputs[name][:, :, order][..., order] for name in ("mask", "bias")}
    actual = attention(**moved, present=inputs["present"][:, order])
    torch.testing.assert_close(actual, attention(**inputs)[:, :, order])


def test_autocast():
    inputs, gradient = problem(20, 50)
    with torch.autocast("cpu", torch.bfloat16):
        actual = results(inputs, gradient)
    assert actual[0].dtype == torch.bfloat16
    assert error(actual, inputs, gradient) < 1e-2


def test_compiles_and_maps():
    inputs, gradient = problem(5, 4)
    compiled = torch.compile(attention, fullgraph=True, backend="aot_eager")
    assert error(results(inputs, gradient, compiled), inputs, gradient) < 1e-6
    mapped = torch.vmap(lambda each: attention(**each))({n: x[:, None] for n, x in inputs.items()})
    torch.testing.assert_close(mapped[:, 0], attention(**inputs))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"q": torch.ones(2, 3, 4)}, r"q must be \[batch, head, user, size\]"),
        ({"v": torch.ones(2, 2, 3, 5)}, "must have one shape"),
        ({"k": torch.ones(2, 2, 3, 4).double()}, "one real floating-point type"),
        ({"mask": torch.ones(2, 4, 4)}, "mask must broadcast"),
        ({"mask": torch.ones(3, 3).cfloat()}, "mask must be real"),
        ({"bias": torch.ones(1, 2, 2, 3, 3)}, "bias must broadcast"),
        ({"bias": torch.ones(3, 3).bool()}, "give 0 and -inf"),
        ({"bias": torch.ones(3, 3, device="meta")}, "on one device"),
        ({"present": torch.ones(2, 3)}, "present must be bool"),
        ({"present": torch.ones(3).bool()}, "present must be bool"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attention(**problem(3, 4)[0] | change)


def test_numpy_input_does_not_load_torch():
    call = "x = numpy.ones((1, 1, 2, 2)); cfperf_kernels.attention(x, x, x)"
    code = f"import sys, numpy, cfperf_kernels; {call}; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
