"""The configuration and loss of the default transformer."""

import math
from dataclasses import dataclass, field

from torch import Tensor

from cfperf import learn, power
from cfperf.experiments.transformer.data import VariedData
from cfperf.experiments.transformer.task import AllocatorConfig, compute_soft_minimum
from cfperf.pipeline.adapter import ProblemChunk
from cfperf.power.evaluation import find_served_users
from cfperf.power.nn import Allocator, Transformer, TransformerSettings
from cfperf_kernels import downlink_sinr

# In nats. At a higher temperature the smooth maximum would reward lowering terms that do not bind.
_MAX_BOUND_SPREAD = 0.3


@dataclass(frozen=True, kw_only=True)
class LossSettings(learn.Settings):
    #: The inverse temperature of the soft minimum of ln SINR, relative to its standard deviation
    #: over the users. The loss thus sharpens during training, and is minimal at the optimum.
    sharpness: float = 6.0
    #: The weight in the loss of the logarithm of the dual bound. Without it the bound stays loose.
    bound_weight: float | None = None

    def check(self) -> None:
        self.require_range(1e-3, 1e3, "sharpness")
        self.require_range(0, 100, "bound_weight")


@dataclass(frozen=True, kw_only=True)
class TransformerConfig(AllocatorConfig):
    data: VariedData = field(default_factory=VariedData)
    model: TransformerSettings = field(default_factory=TransformerSettings)
    fit: LossSettings = field(default_factory=LossSettings)

    def build(self, example: power.Network) -> Allocator:
        return Transformer(self.model)

    def loss(self, model: Allocator, chunk: ProblemChunk) -> Tensor:
        net, served = chunk.problem, find_served_users(chunk.problem)
        amplitude, _, bound_terms = model.allocate(net, chunk.weights)
        sinr = downlink_sinr(net.links(), amplitude=amplitude)
        log_sinr = (sinr if chunk.weights is None else sinr / chunk.weights).clamp(min=1e-30).log()
        spread = log_sinr.detach().masked_fill(~served, math.nan)
        spread = (spread - spread.nanmean(-1, keepdim=True)).square().nanmean(-1).sqrt()
        loss = -compute_soft_minimum(
            log_sinr, net, self.fit.sharpness / (spread.nan_to_num() + 1e-3)
        )
        if not self.fit.bound_weight or bound_terms is None:
            return loss
        log_terms = bound_terms.clamp(min=1e-30).log()
        # Terms far below the greatest are harmless, so the median sets the temperature.
        served_terms = log_terms.detach().masked_fill(~served, math.nan)
        spread = (log_terms.detach().amax(-1) - served_terms.nanmedian(-1).values).nan_to_num()
        sharpness = self.fit.sharpness / (spread.clamp(max=_MAX_BOUND_SPREAD) + 1e-3)
        return loss - self.fit.bound_weight * compute_soft_minimum(-log_terms, net, sharpness)
