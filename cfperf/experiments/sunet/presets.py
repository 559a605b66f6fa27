"""The presets of the default SUNet."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor

from cfperf import learn
from cfperf.beamforming import Channel, rates
from cfperf.beamforming.nn import Beamformer, SUNet, SUNetSettings
from cfperf.beamforming.nn.normalized import NormalizedChannel
from cfperf.beamforming.nn.unrolled_iteration import compute_annealed_rate
from cfperf.experiments.sunet.task import BeamformerConfig, ChannelData, SumRateTask


@dataclass(frozen=True, kw_only=True)
class LossSettings(learn.Settings):
    #: The minimum of each step's random solve count, so that inference can stop early.
    fewest_solves: int | None = None
    #: The weight of the auxiliary loss on the intermediate iterates' rates, at their annealed
    #: noise. The final rate gives little gradient to early steps, which select the local optimum.
    tracking: float = 0.0

    def check(self) -> None:
        self.require_range(0, 100, "tracking")
        self.require_range(1, 256, "fewest_solves")


@dataclass(frozen=True, kw_only=True)
class SUNetConfig(BeamformerConfig):
    network: ClassVar[type[Beamformer]] = SUNet

    model: SUNetSettings = field(default_factory=SUNetSettings)
    fit: LossSettings = field(default_factory=LossSettings)

    def task(self) -> SumRateTask:
        return _UnrolledSumRateTask(self)


class _UnrolledSumRateTask(SumRateTask):
    def __init__(self, config: SUNetConfig) -> None:
        super().__init__(config)
        self.fit = config.fit

    def compute_objective(
        self, model: Beamformer, channel: Channel, weights: Tensor | None
    ) -> Tensor:
        assert isinstance(model, SUNet)
        min_solve_count = min(self.fit.fewest_solves or model.solves, model.solves)
        model = model.limited(int(torch.randint(min_solve_count, model.solves + 1, ())))
        if not self.fit.tracking or model.solves == 1:
            return super().compute_objective(model, channel, weights)
        drops, intermediate_rates = NormalizedChannel.from_channel(channel, weights), []
        precoder = model.run(
            drops, lambda iterate: intermediate_rates.append(compute_annealed_rate(drops, iterate))
        )
        final_rate = (rates(channel, precoder) * drops.net.weights[..., 0]).sum(-1)
        return (final_rate + self.fit.tracking * torch.stack(intermediate_rates).mean(0)) / (
            1 + self.fit.tracking
        )


def _build_cases(*rows: tuple[str | int, ...], **settings: Any) -> ChannelData:
    sizes = ("aps", "ap_antennas", "users", "user_antennas", "side")
    names = ("scenario", *sizes, "strongest", "weight_decades")
    settings.update(zip(names, zip(*rows, strict=True), strict=True))
    return ChannelData(**settings)


# Up to half load, from about -5 dB to 60 dB.
DEFAULT = SUNetConfig(
    model=SUNetSettings(selection_rounds=3),
    data=_build_cases(
        ("sunet", 16, 4, 16, 2, 500, 0, 0),
        ("sunet", 16, 4, 16, 2, 1500, 0, 0),
        ("sunet", 16, 4, 16, 2, 2500, 0, 0),
        ("sunet", 8, 4, 16, 2, 500, 0, 0),
        ("sunet", 12, 2, 8, 1, 1000, 0, 0),
        ("sunet", 6, 8, 12, 4, 4000, 0, 1),
        ("sunet", 16, 1, 6, 2, 15000, 0, 0),
        ("line-of-sight", 1, 16, 8, 1, 0, 0, 0),
        ("line-of-sight", 2, 8, 6, 2, 0, 0, 1),
        ("correlated", 2, 8, 8, 1, 0, 0, 1),
        validation_drops=64,
    ),
    training=learn.Training(
        steps=3000, batch_size=16, learning_rate=1e-2, max_gradient_norm=1, validate_every=1000
    ),
)
# The best network that a search found at no more than the cost of the one above.
SEARCHED = DEFAULT.override(solves=4, width=8, depth=0, pooling="none")
SCALARS = DEFAULT.override(steered=False, steps=1000, learning_rate=5e-2)
# Full load, overload, serving masks and interference channels. Annealing selects the users here:
# at full load, selection at the initial Lagrange multipliers lost 3% of the rate.
DEEP = SUNetConfig(
    model=SUNetSettings(solves=28, heat=4),
    data=_build_cases(
        ("sunet", 16, 4, 16, 2, 500, 4, 0),
        ("sunet", 4, 4, 16, 2, 250, 0, 0),
        ("sunet", 12, 4, 12, 2, 430, 3, 0),
        ("sunet", 8, 4, 32, 2, 350, 0, 0),
        ("sunet", 16, 4, 16, 2, 500, 4, 0),
        ("sunet", 12, 4, 12, 2, 1500, 2, 1),
        ("sunet", 4, 4, 16, 2, 250, 0, 0),
        ("sunet", 6, 2, 20, 1, 2000, 0, 0),
        ("sunet", 4, 1, 12, 1, 500, 0, 1),
        ("interference", 6, 1, 6, 1, 0, 0, 0),
        ("interference", 3, 2, 3, 2, 0, 0, 1),
        ("line-of-sight", 1, 16, 16, 1, 0, 0, 0),
        ("correlated", 2, 4, 12, 1, 0, 0, 1),
        validation_drops=32,
        test_drops=64,
    ),
    fit=LossSettings(fewest_solves=10, tracking=0.3),
    training=learn.Training(
        steps=1600, batch_size=8, learning_rate=5e-3, max_gradient_norm=1, validate_every=400
    ),
)
