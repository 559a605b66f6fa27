"""The base class of the networks that `beamforming.solve` accepts."""

from typing import ClassVar, Self

from torch import Tensor

from cfperf import learn
from cfperf.beamforming.channel import Channel


class Beamformer(learn.Model):
    """A network that designs one stream for each user.

    Write `design`, and name in `supports` the inputs that it uses. Others raise ValueError.

    Args:
        settings: an instance of `settings_type`, which is stored with the weights.
    """

    #: Any of "ap_power", "antenna_power", "total_power", "serving" and "weights".
    supports: ClassVar[tuple[str, ...]] = ("ap_power",)

    @property
    def solves(self) -> int:
        """The linear solves that a drop takes, which `solve` reports as iterations."""
        return 0

    def limited(self, solves: int) -> Self:
        """A network that takes at most this many solves."""
        if self.solves > solves:
            raise ValueError(f"{type(self).__name__} takes {self.solves} solves, over {solves}")
        return self

    def design(self, channel: Channel, weights: Tensor | None) -> Tensor:
        """Return a feasible precoder ``[drop, ap, ap_ant, user]`` in the channel's precision.

        The channel holds tensors, and its `h` has one batch axis. `weights` is ``[drop, user]``.
        """
        raise NotImplementedError(f"{type(self).__name__} must define design")

    def forward(self, channel: Channel, weights: Tensor | None = None) -> Tensor:
        constraint_names = ("ap_power", "antenna_power", "total_power", "serving")
        inputs = {name: getattr(channel, name) for name in constraint_names} | {"weights": weights}
        for name, value in inputs.items():
            if value is not None and name not in self.supports:
                raise ValueError(
                    f"{type(self).__name__} does not support {name}; method 'dual' does"
                )
        if not isinstance(channel.h, Tensor) or channel.h.ndim != 5:
            raise ValueError(
                "a network takes tensors with one batch axis: call channel.to(device) first, or "
                "beamforming.solve(channel, 'sunet', model=network)"
            )
        return self.design(channel, weights)
