"""The dual iteration without a network, run as the transformers are, to show what learning adds."""

import torch
from torch import Tensor

from cfperf.power.nn import Allocator
from cfperf_kernels import Links
from cfperf_kernels.forms import max_min


class UnacceleratedIteration(Allocator):
    """For networks like the scenarios': every user is served, and float32 holds the gains."""

    def __init__(self, iterations: int) -> None:
        super().__init__(None)
        self.iterations = iterations
        self.device_marker = torch.nn.Parameter(torch.empty(0))  # determines `self.device`

    def shares(self, links: Links) -> Tensor:
        net = max_min.Model(*(array.float() for array in max_min.model(links)))
        dual = max_min.start(net)
        for _ in range(self.iterations):
            dual, x, _, _ = max_min.step(net, dual)
        return x.mT
