import numpy as np
import pytest
import torch

import peak
from baselines import project_in_numpy, project_in_torch
from cfperf_kernels import project_amplitudes


@pytest.mark.parametrize("length", [4, 40, 400])
def test_project_amplitudes(compare_with_baselines, length):
    x = np.random.default_rng(0).standard_normal((2**20 // length, length), np.float32)
    tensor = torch.from_numpy(x)
    compare_with_baselines(
        lambda: project_amplitudes(x, threads=1),
        len(x),
        peak.Work(3 * x.size, 0, 2 * x.nbytes),
        NumPy=lambda: project_in_numpy(x),
        torch=lambda: project_in_torch(tensor),
    )
