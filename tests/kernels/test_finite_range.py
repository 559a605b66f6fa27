import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cfperf_kernels.runtime.finite_range import compute_finite_range

DTYPES = ["float32", "float64", "complex64", "complex128"]


def views(array):
    return [
        array,
        array.T,
        np.moveaxis(array, 0, 1),
        array[::2],
        array[..., ::-1],
        array[0, 0, 0, ...],
    ]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 9), min_size=3, max_size=3), st.sampled_from(DTYPES), st.integers(0))
def test_matches_numpy_in_any_layout(shape, dtype, seed):
    parts = np.random.default_rng(seed).normal(size=(*shape, 2)) + 5
    array = (parts @ ([1, 1j] if "complex" in dtype else [1, 0])).astype(dtype)
    for view in views(array):
        values = np.stack([view.real, view.imag]) if "complex" in dtype else view
        assert compute_finite_range(view) == (values.min(), values.max())
    tensor = torch.from_numpy(array)
    assert compute_finite_range(tensor.mT) == compute_finite_range(tensor.clone().requires_grad_())
    assert compute_finite_range(tensor.conj()) == compute_finite_range(array.conj())
    assert compute_finite_range(tensor[:1].expand(4, -1, -1)) == compute_finite_range(array[:1])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_one_bad_value_shows_wherever_it_is(isa, dtype, value):
    for place in range(150):
        array = np.ones(150, dtype)
        array[place] = complex(1, value) if "complex" in dtype else value
        assert np.isnan([compute_finite_range(array), compute_finite_range(array[::-1])]).all()


def test_an_empty_array_has_an_empty_range():
    for empty in (np.ones((0, 3)), np.ones((4, 6))[:, :0], torch.ones(3, 0), np.ones(0, int)):
        assert compute_finite_range(empty) == (math.inf, -math.inf)
