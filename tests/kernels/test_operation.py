"""How a native call reads its arguments."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import cfperf_kernels as kernels

BATCHES = st.lists(st.sampled_from([0, 1, 1, 2, 3]), max_size=4).map(tuple)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(BATCHES, BATCHES, st.sampled_from([np.asarray, torch.from_numpy]))
def test_batches_broadcast_as_in_numpy(first, second, convert):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(1, 2, (*first, 1, 1)) * np.eye(2), rng.random((*second, 2, 3))
    try:
        expected = b / a[..., :1, :1]
    except ValueError:
        with pytest.raises(ValueError, match="b has batch shape"):
            kernels.hermitian_solve(convert(a), convert(b))
    else:
        actual = np.asarray(kernels.hermitian_solve(convert(a), convert(b)))
        np.testing.assert_allclose(actual, expected, strict=True)


def test_arrays_that_cannot_be_read_in_place_are_converted():
    x = np.array([[3.0, 4.0], [0.5, -1.0]])
    unaligned = np.frombuffer(b"\0" + x.tobytes(), offset=1).reshape(2, 2)
    assert not unaligned.flags.aligned
    others = x.astype(x.dtype.newbyteorder()), x.astype(np.float16), x.view(np.memmap), x.tolist()
    for given_x in (unaligned, *others, torch.tensor(x).bfloat16()):
        np.testing.assert_allclose(kernels.project_amplitudes(given_x), [[0.6, 0.8], [0.5, 0]])


def test_core_axes_of_a_solve_do_not_broadcast():
    for a, b in (((3, 1), (3, 2)), ((3, 3), (1, 2)), ((3,), (3, 2)), ((), ())):
        with pytest.raises(ValueError, match="needs the axes"):
            kernels.hermitian_solve(np.ones(a), np.ones(b))


def test_many_axes():
    assert kernels.project_amplitudes(np.ones((1,) * 64)).shape == (1,) * 64
    with pytest.raises(ValueError, match="at most 6 batch axes"):
        kernels.project_amplitudes(np.ones((2,) * 8))


def test_a_missing_input_is_named():
    with pytest.raises(TypeError, match="budget is required"):
        kernels.max_min(kernels.Links(np.ones((2, 2)), None, 1, 1, 1))


@pytest.mark.parametrize("x", [np.ones(2), torch.ones(2)])
def test_threads_are_checked(x):
    for threads in (np.int64(2), 10**30):
        assert kernels.project_amplitudes(x, threads=threads)[0] == pytest.approx(0.5**0.5)
    with pytest.raises(ValueError, match="at least 1"):
        kernels.project_amplitudes(x, threads=0)
    with pytest.raises(TypeError):
        kernels.project_amplitudes(x, threads=1.5)
