"""The dataset settings, configuration and training task of the beamforming networks."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from cfperf import beamforming, learn
from cfperf.beamforming.nn import Beamformer
from cfperf.beamforming.scenarios import SCENARIOS
from cfperf.experiments.drop_dataset import Constant, DatasetSettings
from cfperf.experiments.sampling import DropSampler
from cfperf.experiments.solver_task import SolverTask
from cfperf.experiments.sunet.families import FAMILIES, draw_family
from cfperf.learn.inference import infer
from cfperf.pipeline.adapter import ProblemChunk
from cfperf.pipeline.beamforming_adapter import BeamformingAdapter
from cfperf.problem.validation import validate_choice
from cfperf_kernels import to_numpy
from cfperf_kernels.ops.draw import draw_labels


@dataclass(frozen=True, kw_only=True)
class ChannelData(DatasetSettings):
    scenario: tuple[str, ...] = ("sunet",)
    ap_antennas: tuple[int, ...] = ()
    user_antennas: tuple[int, ...] = ()
    side: tuple[float, ...] = ()
    #: Each user is served by this many of its strongest APs; 0 is all of them.
    strongest: tuple[int, ...] = ()
    #: The users' weights are log-uniform over this many decades.
    weight_decades: tuple[float, ...] = ()
    antenna_power: Constant = None
    antenna_power_dbm: Constant = None
    total_power: Constant = None
    total_power_dbm: Constant = None
    #: Whether the channels in `file` follow the convention y = hᴴv.
    conjugate: bool | None = None

    @property
    def task(self) -> BeamformingAdapter:  # type: ignore[override]
        return BeamformingAdapter(conjugate=bool(self.conjugate))

    def check(self) -> None:
        super().check()
        self.require_range(0, 10**5, "strongest")
        self.require_range(0, 10, "weight_decades")
        if self.conjugate and self.file is None:
            raise ValueError("conjugate is for drops from a file: give file too")

    def draw(self, case: dict[str, Any], drops: range, seed: int, **constants: Any) -> ProblemChunk:
        sizes = dict(case)
        strongest, decades = sizes.pop("strongest", 0), sizes.pop("weight_decades", 0)
        if validate_choice("scenario", case["scenario"], (*SCENARIOS, *FAMILIES)) in FAMILIES:
            channel = draw_family(sizes, DropSampler(drops, seed), **constants)
        else:
            channel = super().draw(sizes, drops, seed, **constants).problem
        channel = serve_from_strongest_aps(channel, strongest) if strongest else channel
        if not decades:
            return ProblemChunk(channel)
        levels = draw_labels(drops, seed, channel.users, 1000)
        return ProblemChunk(channel, 10 ** (-decades / 1000 * levels))


def serve_from_strongest_aps(channel: beamforming.Channel, count: int) -> beamforming.Channel:
    """The channel with each user served by the `count` APs with the largest channel gain."""
    gain = (abs(channel.h) ** 2).sum((-3, -1)).mT
    return channel.replace(serving=np.argsort(np.argsort(-gain, axis=-2), axis=-2) < count)


@dataclass(frozen=True, kw_only=True)
class BeamformerConfig(learn.Config):
    """A subclass names its network, and gives the table `model` that network's settings.

    `problem` holds channels that are already in memory, in place of the table `data`.
    """

    network: ClassVar[type[Beamformer]]

    model: learn.Settings
    data: ChannelData = field(default_factory=ChannelData)
    problem: beamforming.Channel | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.problem, beamforming.Channel | None):
            raise ValueError("problem must be a beamforming.Channel; a path goes in file")

    def task(self) -> "SumRateTask":
        return SumRateTask(self)

    def build(self, example: beamforming.Channel) -> Beamformer:
        """The untrained network. One that is tied to some sizes takes them from `example`."""
        return self.network(self.model)


class SumRateTask(SolverTask[Beamformer]):
    """Maximises the weighted sum rate."""

    metric = "sum_rate"

    def loss(self, model: Beamformer, step: int) -> Tensor:
        chunk = self.load_batch(model, step)
        return -self.compute_objective(model, chunk.problem, chunk.weights).mean()

    def compute_objective(
        self, model: Beamformer, channel: beamforming.Channel, weights: Tensor | None
    ) -> Tensor:
        """Return the training objective of each drop."""
        rates = beamforming.rates(channel, model(channel, weights))
        return (rates if weights is None else rates * weights).sum(-1)

    def compute_mean_objective(self, model: Beamformer, chunk: ProblemChunk) -> float:
        channel, weights = chunk.problem, chunk.weights
        rates = to_numpy(beamforming.rates(channel, infer(model, channel, weights)))
        return float((rates if weights is None else rates * weights).sum(-1).mean())
