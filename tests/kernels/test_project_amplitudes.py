import cvxpy as cp
import numpy as np
import pytest

from cfperf_kernels import project_amplitudes
from cfperf_kernels.forms import project_amplitudes as form


def test_is_the_nearest_feasible_point():
    x = np.random.default_rng(0).normal(size=(6, 5)) * np.linspace(0.2, 3, 6)[:, None]
    nearest = cp.Variable(x.shape, nonneg=True)
    cp.Problem(cp.Minimize(cp.sum_squares(nearest - x)), [cp.norm(nearest, axis=1) <= 1]).solve(
        cp.CLARABEL
    )
    np.testing.assert_allclose(project_amplitudes(x), nearest.value, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", [0, 1, 3, 16, 17, 100])
def test_matches_the_reference_in_any_layout(isa, dtype, length):
    x = np.random.default_rng(length).normal(size=(3, 50, length)).astype(dtype)
    for view in (x, np.asfortranarray(x), x[:, ::3], x[::-1, :, ::-1], x[0, 0]):
        projected = project_amplitudes(view)
        assert projected.dtype == dtype
        np.testing.assert_allclose(
            projected, form.project_amplitudes(view), rtol=8 * np.finfo(dtype).eps
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_huge_rows_do_not_overflow_and_nan_is_not_hidden(dtype):
    huge = np.finfo(dtype).max / 8
    projected = project_amplitudes(
        np.array([[3 * huge, 4 * huge], [np.nan, 1], [np.inf, 1]], dtype)
    )
    np.testing.assert_allclose(projected[0], [0.6, 0.8], rtol=1e-6)
    assert np.isnan(projected[1:, 0]).all()
