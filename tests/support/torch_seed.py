"""A test module that imports `fixed_torch_seed` has reproducible random weights."""

import pytest
import torch


@pytest.fixture(autouse=True)
def fixed_torch_seed():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield
