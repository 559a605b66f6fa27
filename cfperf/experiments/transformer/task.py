"""The configuration and training task of the power-control networks."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from cfperf import learn, power
from cfperf.experiments.solver_task import SolverTask
from cfperf.experiments.transformer.data import NetworkData
from cfperf.learn.inference import infer
from cfperf.pipeline.adapter import ProblemChunk
from cfperf.power.evaluation import find_served_users
from cfperf.power.nn import Allocator


@dataclass(frozen=True, kw_only=True)
class AllocatorConfig(learn.Config):
    """`problem` holds networks that are already in memory, in place of the table `data`."""

    data: NetworkData = field(default_factory=NetworkData)
    problem: power.Network | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.problem, power.Network | None):
            raise ValueError("problem must be a power.Network; a path goes in file")

    def task(self) -> "MaxMinTask":
        return MaxMinTask(self)

    @abstractmethod
    def build(self, example: power.Network) -> Allocator:
        """The untrained network. One that is tied to some sizes takes them from `example`."""

    @abstractmethod
    def loss(self, model: Allocator, chunk: ProblemChunk) -> Tensor:
        """The loss of each drop of a chunk that holds tensors."""

    def parameter_groups(self, model: Allocator) -> list[dict[str, Any]]:
        return [{"params": list(model.parameters())}]


class MaxMinTask(SolverTask[Allocator]):
    """Maximises a soft minimum over the users."""

    metric = "min_se"

    def parameter_groups(self, model: Allocator) -> list[dict[str, Any]]:
        return self.config.parameter_groups(model)

    def loss(self, model: Allocator, step: int) -> Tensor:
        return self.config.loss(model, self.load_batch(model, step)).mean()

    def compute_mean_objective(self, model: Allocator, chunk: ProblemChunk) -> float:
        net, weights = chunk.problem, chunk.weights
        se = power.spectral_efficiency(net, amplitude=infer(model, net, weights))
        return float(power.objective_value(net, se, weights=weights).mean())


def compute_soft_minimum(values: Tensor, net: power.Network, sharpness: float | Tensor) -> Tensor:
    """``-ln(mean(exp(-sharpness * values))) / sharpness`` over the served users; 0 with none."""
    served = find_served_users(net).expand_as(values)
    is_included = served | ~served.any(-1, keepdim=True)
    exponents = (-sharpness * (values * served).mT).mT.masked_fill(~is_included, -math.inf)
    return (is_included.sum(-1).log() - exponents.logsumexp(-1)) / sharpness
