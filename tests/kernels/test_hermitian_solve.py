import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cfperf_kernels import hermitian_solve, hermitian_solve_ex

DTYPES = ["float32", "float64", "complex64", "complex128"]


def systems(batch, n, sides, dtype, seed=0):
    rng, unit = np.random.default_rng(seed), [1, 1j] if "complex" in dtype else [1, 0]
    root, b = (rng.normal(size=(*batch, n, k, 2)) @ unit for k in (n, sides))
    return (root @ root.conj().mT + n * np.eye(n)).astype(dtype), b.astype(dtype)


def assert_solves(a, b, x):
    expected = np.linalg.solve(a.astype(complex), b.astype(complex))
    assert np.linalg.norm(x - expected) <= 10 * np.finfo(x.dtype).eps * np.linalg.norm(expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_matches_lapack_at_awkward_sizes(isa, dtype):
    for n, sides in [
        (1, 1),
        (2, 3),
        (3, 17),
        (5, 1),
        (8, 8),
        (15, 2),
        (16, 16),
        (17, 33),
        (64, 1),
        (131, 5),
    ]:
        for batch in [(), (19,)]:
            a, b = systems(batch, n, sides, dtype)
            x = hermitian_solve(a, b)
            assert x.dtype == dtype
            assert_solves(a, b, x)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 30), st.integers(1, 20), st.sampled_from(DTYPES), st.sampled_from("CF"))
def test_batches_broadcast_in_any_layout_and_only_the_upper_triangle_is_read(
    n, sides, dtype, order
):
    a, b = systems((5, 1), n, sides, dtype)[0], systems((7,), n, sides, dtype)[1]
    upper = np.asarray(np.where(np.tri(n, k=-1), np.nan, a), order=order)
    assert_solves(a, b, hermitian_solve(upper, np.asarray(b, order=order)))


def test_types_are_promoted():
    assert hermitian_solve([[2]], [[1]]).dtype == "float64"
    for first in DTYPES:
        for second in DTYPES:
            x = hermitian_solve(np.full((1, 1), 2, first), np.ones((1, 1), second))
            assert x.dtype == np.result_type(first, second)


@pytest.mark.parametrize(("n", "sides"), [(3, 1), (40, 9)])
def test_failures_are_reported_by_index(isa, n, sides):
    for entry, value in (((2, 2), -1), ((0, 0), 0), ((0, 1), np.nan), ((1, 1), np.inf)):
        a, b = systems((4, 9), n, sides, "complex64")
        a[2, 7][entry] = value
        with pytest.raises(np.linalg.LinAlgError, match=r"index \(2, 7\) is not positive definite"):
            hermitian_solve(a, b)
    a, b = systems((20,), n, sides, "float64")
    b[13, -1, -1] = np.inf
    with pytest.raises(np.linalg.LinAlgError, match="solution at batch index 13 is not finite"):
        hermitian_solve(a, b)


def test_shapes():
    assert hermitian_solve(np.ones((0, 3, 3)), np.ones((0, 3, 2))).shape == (0, 3, 2)
    assert hermitian_solve(np.ones((20, 0, 0)), np.ones((20, 0, 2))).shape == (20, 0, 2)
    assert hermitian_solve(np.eye(3), np.ones((20, 3, 0))).shape == (20, 3, 0)
    with pytest.raises(ValueError, match=r"\[..., n, k\]"):
        hermitian_solve(np.eye(3), np.ones(3))
    with pytest.raises(ValueError, match="batch shape"):
        hermitian_solve(np.ones((2, 1, 1)), np.ones((3, 1, 1)))


@pytest.mark.parametrize("error_type", [np.linalg.LinAlgError, torch.linalg.LinAlgError])
@pytest.mark.parametrize("transform", [lambda function: function, torch.vmap])
def test_one_except_clause_catches_an_indefinite_tensor_in_every_mode(transform, error_type):
    with pytest.raises(error_type):
        transform(hermitian_solve)(-torch.eye(2).expand(3, 2, 2), torch.ones(3, 2, 1))


@pytest.mark.parametrize("mode", ["numpy", "tensor", "gradient", "vmap", "compiled"])
def test_hermitian_solve_ex_returns_each_status(mode):
    a = torch.tensor([4.0, -1.0, 4.0])[:, None, None] * torch.eye(2)
    b = torch.tensor([2.0, 2.0, np.inf])[:, None, None] * torch.ones(2, 1)
    solve = hermitian_solve_ex
    if mode == "numpy":
        a, b = a.numpy(), b.numpy()
    elif mode == "vmap":
        solve = torch.vmap(solve)
    elif mode == "compiled":
        solve = torch.compile(solve, fullgraph=True, backend="aot_eager")
    x, status = solve(a, b.requires_grad_() if mode == "gradient" else b)
    assert (x[0].tolist(), status.tolist()) == ([[0.5], [0.5]], [0, 1, 2])
    if mode == "gradient":
        assert torch.autograd.grad(x[0].sum(), b)[0][0].tolist() == [[0.25], [0.25]]
