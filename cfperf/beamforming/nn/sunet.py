"""The default SUNet: an unrolled dual iteration whose step sizes a network predicts."""

import copy
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from cfperf import learn
from cfperf.beamforming.channel import Channel
from cfperf.beamforming.nn import features, unrolled_iteration
from cfperf.beamforming.nn.base import Beamformer
from cfperf.beamforming.nn.grid import Grid, GridNetwork, Memory, Pooling
from cfperf.beamforming.nn.normalized import NormalizedChannel
from cfperf.beamforming.nn.unrolled_iteration import Iterate
from cfperf_kernels.runtime.autocast import disable_autocast

_ANNEALING_FRACTION = 0.75  # of the solves, after which the noise has its true value
_MAX_KNOTS = 4  # per schedule; one parameter per step would drift under Adam


@dataclass(frozen=True, kw_only=True)
class SUNetSettings(learn.Settings):
    """The architecture of a `SUNet`.

    Example:
        >>> SUNet(SUNetSettings(solves=2, width=8)).solves
        2
    """

    solves: int = 3  #: linear solves for a drop
    width: int = 12  #: features of a link inside the blocks
    depth: int = 1  #: blocks before, between and after the solves
    pooling: Pooling = "both"
    steered: bool = True  #: if not, there is no network, and only each step's scalars are learned
    heat: float = 0.0  #: log noise scale of the first solve, annealed to 0
    #: Rounds of user selection before the first solve. A channel with a serving mask skips them.
    selection_rounds: int | None = None

    def check(self) -> None:
        self.require_range(1, 256, "solves", "width")
        self.require_range(0, 16, "depth", "heat", "selection_rounds")


class SUNet(Beamformer):
    """A deep-unfolded dual iteration for weighted sum-rate precoding, for any network size.

    Reordering the APs or the users reorders the precoder. In evaluation mode gradients are exact.
    In training mode they bypass the features, and are clipped for each drop.

    Args:
        settings: the architecture; by default ``SUNetSettings()``.

    Example:
        >>> from cfperf import beamforming
        >>> channel = beamforming.scenario("sunet", drops=2, users=5).to("cpu")
        >>> SUNet(SUNetSettings(solves=2))(channel).shape
        torch.Size([2, 16, 4, 5])
    """

    settings_type = SUNetSettings
    supports: ClassVar[tuple[str, ...]] = ("ap_power", "serving", "weights")

    def __init__(self, settings: SUNetSettings | None = None) -> None:
        super().__init__(settings := settings or SUNetSettings())
        knots = min(max(settings.solves - 1, 1), _MAX_KNOTS)
        self.start = _StepController(
            settings, 1, features.CHANNEL_FEATURE_COUNTS, unrolled_iteration.START_OUTPUT_COUNTS
        )
        self.step = _StepController(
            settings, knots, features.ITERATE_FEATURE_COUNTS, unrolled_iteration.STEP_OUTPUT_COUNTS
        )
        self.finish = _StepController(
            settings, 1, features.ITERATE_FEATURE_COUNTS, unrolled_iteration.FINISH_OUTPUT_COUNTS
        )

    @property
    def solves(self) -> int:
        return self.settings.solves

    def limited(self, solves: int) -> Self:
        """Return a view of this model that compresses its schedule into at most `solves` solves."""
        view = copy.copy(self)
        view.settings = dataclasses.replace(self.settings, solves=min(solves, self.solves))
        return view

    def design(self, channel: Channel, weights: Tensor | None) -> Tensor:
        return self.run(NormalizedChannel.from_channel(channel, weights)).to(channel.h.dtype)

    @disable_autocast
    def run(
        self, channel: NormalizedChannel, callback: Callable[[Iterate], None] = lambda iterate: None
    ) -> Tensor:
        """Return the precoder in double precision. `callback` receives each iterate but the
        last.
        """
        step_count = self.solves - 1
        log_noise_scales = [
            self.settings.heat * max(1 - n / step_count / _ANNEALING_FRACTION, 0)
            for n in range(step_count)
        ] + [0]
        ap_controls, user_controls, memory = self.start(
            partial(features.compute_channel_features, channel), None
        )
        initial = unrolled_iteration.initialize_state(
            channel, ap_controls, user_controls, log_noise_scales[0], self.settings.selection_rounds
        )
        iterate = unrolled_iteration.evaluate_iterate(channel, *initial, log_noise_scales[0])
        for step, log_noise_scale in enumerate(log_noise_scales[1:]):
            callback(iterate)
            progress = step / (step_count - 1) if step_count > 1 else 1
            compute_features = partial(
                features.compute_iterate_features, channel, iterate, progress
            )
            ap_controls, user_controls, memory = self.step(compute_features, memory, progress)
            updated = unrolled_iteration.update_state(
                iterate, ap_controls, user_controls, log_noise_scale, self.training
            )
            iterate = unrolled_iteration.evaluate_iterate(channel, *updated, log_noise_scale)
        ap_controls, user_controls, _ = self.finish(
            partial(features.compute_iterate_features, channel, iterate, 1), memory
        )
        return unrolled_iteration.compute_precoder(channel, iterate, ap_controls, user_controls)


class _StepController(nn.Module):
    """Computes the controls of each AP and user: scheduled scalars plus a network's outputs."""

    def __init__(
        self,
        settings: SUNetSettings,
        knots: int,
        feature_counts: tuple[int, int, int],
        output_counts: tuple[int, int],
    ) -> None:
        super().__init__()
        self.aps, self.users = (nn.Parameter(torch.zeros(knots, count)) for count in output_counts)
        sizes = (settings.width, settings.depth, settings.pooling)
        self.network = (
            GridNetwork(feature_counts, output_counts, *sizes) if settings.steered else None
        )

    def forward(
        self, compute_features: Callable[[], Grid], memory: Memory | None, progress: float = 0
    ) -> tuple[Tensor, Tensor, Memory | None]:
        ap_controls, user_controls = (
            _interpolate_schedule(table, progress) for table in (self.aps, self.users)
        )
        if self.network is not None:
            with torch.set_grad_enabled(torch.is_grad_enabled() and not self.training):
                grid = compute_features()
            ap_outputs, user_outputs, memory = self.network(grid, memory)
            ap_controls, user_controls = ap_controls + ap_outputs, user_controls + user_outputs
        return (
            unrolled_iteration.soft_clip(ap_controls),
            unrolled_iteration.soft_clip(user_controls),
            memory,
        )


def _interpolate_schedule(knots: Tensor, progress: float) -> Tensor:
    """Linear between evenly spaced knots, as progress goes from 0 to 1."""
    index, fraction = divmod(progress * (len(knots) - 1), 1)
    before = knots[int(index)]
    return before.lerp(knots[int(index) + 1], fraction) if fraction else before
