import numpy as np
import pytest
import torch

import peak
from baselines import cholesky_solve, generate_systems
from cfperf_kernels import hermitian_solve

CASES = [(n, 16, "complex64") for n in (2, 4, 8, 16, 23, 32, 64, 128, 512)] + [
    (4, 1, "complex64"),
    (16, 1, "complex64"),
    (64, 1, "complex64"),
    (64, 64, "complex64"),
    (16, 16, "complex128"),
    (64, 16, "complex128"),
    (16, 16, "float32"),
    (64, 16, "float64"),
]


@pytest.mark.parametrize(("n", "sides", "dtype"), CASES)
def test_hermitian_solve(compare_with_baselines, n, sides, dtype):
    batch = min(max(2**20 // n**2, 4), 4096)
    a, b = generate_systems(n, sides, dtype, batch)
    arrays = a.numpy(), b.numpy()
    compare_with_baselines(
        lambda: hermitian_solve(*arrays, threads=1),
        batch,
        peak.count_hermitian_solve_work(*arrays),
        **{
            "NumPy solve": lambda: np.linalg.solve(*arrays),
            "torch solve": lambda: torch.linalg.solve(a, b),
            "torch Cholesky": lambda: cholesky_solve(a, b),
        },
    )
