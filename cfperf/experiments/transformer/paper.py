"""The configuration and loss of the published transformer."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor

from cfperf import learn, power
from cfperf.experiments.transformer.task import AllocatorConfig, compute_soft_minimum
from cfperf.pipeline.adapter import ProblemChunk
from cfperf.power.nn import Allocator, FixedLayoutSettings, FixedLayoutTransformer

_ADAM_BETAS = (0.9, 0.98)


@dataclass(frozen=True, kw_only=True)
class PaperLossSettings(learn.Settings):
    #: The inverse temperature of the soft minimum of the SE in nats.
    sharpness: float = 3.0
    #: Multiplies the learning rate of the last norm, which sets the level of all powers.
    output_rate: float = 10.0
    #: The precision of the matrix products in training. Weights and inference stay in float32.
    precision: Literal["bfloat16", "float32"] = "bfloat16"

    def check(self) -> None:
        self.require_range(1e-3, 1e3, "sharpness", "output_rate")


@dataclass(frozen=True, kw_only=True)
class PaperConfig(AllocatorConfig):
    model: FixedLayoutSettings = field(default_factory=FixedLayoutSettings)
    fit: PaperLossSettings = field(default_factory=PaperLossSettings)

    def build(self, example: power.Network) -> Allocator:
        aps = self.model.ap_count or example.aps
        return FixedLayoutTransformer(dataclasses.replace(self.model, ap_count=aps))

    def loss(self, model: Allocator, chunk: ProblemChunk) -> Tensor:
        is_mixed_precision = self.fit.precision == "bfloat16"
        with torch.autocast(model.device.type, torch.bfloat16, enabled=is_mixed_precision):
            amplitude = model(chunk.problem, chunk.weights)
        nats = math.log(2) * power.spectral_efficiency(chunk.problem, amplitude=amplitude)
        return -compute_soft_minimum(nats, chunk.problem, self.fit.sharpness)

    def parameter_groups(self, model: Allocator) -> list[dict[str, Any]]:
        output_parameters = list(model.get_submodule("output_norm").parameters())
        other_parameters = [
            p for p in model.parameters() if all(p is not other for other in output_parameters)
        ]
        output_learning_rate = self.training.learning_rate * self.fit.output_rate
        return [
            {"params": other_parameters, "betas": _ADAM_BETAS},
            {"params": output_parameters, "betas": _ADAM_BETAS, "lr": output_learning_rate},
        ]
