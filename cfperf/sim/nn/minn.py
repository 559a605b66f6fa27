"""The metasurface-integrated neural network of Stylianopoulos and Alexandropoulos."""

from typing import Any

import torch
from torch import Tensor

from cfperf.learn import Model
from cfperf.learn.settings import apply_overrides
from cfperf.problem.validation import require_finite, validate_shape
from cfperf.sim.channels import RECEIVER_AREA
from cfperf.sim.nn.channel_model import ChannelModel
from cfperf.sim.nn.layer import StackLayer
from cfperf.sim.nn.networks import (
    WIDTH,
    Encoder,
    PowerControl,
    compute_gram_features,
    compute_raw_features,
    create_perceptron,
)
from cfperf.sim.nn.settings import MINNSettings


def convert_dbm_to_watts(dbm: float) -> float:
    return 1e-3 * 10 ** (dbm / 10)


def draw_positions(*shape: int) -> Tensor:
    """Sample receiver positions uniformly in their area, from PyTorch's default generator.

    Args:
        *shape: the batch shape.

    Returns:
        ``[*shape, 3]``, in metres.

    Example:
        >>> draw_positions(5).shape
        torch.Size([5, 3])
    """
    low, high = torch.tensor(RECEIVER_AREA)
    return low + (high - low) * torch.rand(*shape, 3)


class MINN(Model):
    """Classifies over the air: ``logits = receiver(H(position) √P(position) X(input) + noise)``.

    Noise comes from PyTorch's default generator, in evaluation mode too.

    Args:
        settings: the system model; by default ``MINNSettings()``.
        **changes: fields of `MINNSettings` to override.

    Example:
        >>> model = MINN(layers=2)
        >>> logits, power = model(torch.rand(5, 1, 28, 28), draw_positions(5))
        >>> tuple(logits.shape), tuple(power.shape)
        ((5, 10), (5,))
    """

    settings_type = MINNSettings
    settings: MINNSettings

    def __init__(self, settings: MINNSettings | None = None, **changes: Any) -> None:
        super().__init__(apply_overrides(settings or MINNSettings(), changes, "the MINN"))
        settings = self.settings
        if settings.digital:
            self.encoder = Encoder(settings.input_shape, WIDTH, WIDTH, settings.classes)
            return
        self.encoder = Encoder(
            settings.input_shape, WIDTH, 2 * settings.transmit_antennas * settings.slots
        )
        features = (
            2 * settings.slots**2 + 1
            if settings.receiver == "gram"
            else 2 * settings.receive_antennas * settings.slots
        )
        self.receiver = create_perceptron(features, WIDTH, WIDTH, settings.classes)
        budget = (
            None
            if settings.mean_power_dbm is None
            else convert_dbm_to_watts(settings.mean_power_dbm)
        )
        # It starts as a constant map, so left untrained it is the fixed power.
        self.power = PowerControl(convert_dbm_to_watts(settings.initial_power_dbm), budget)
        self.power.requires_grad_(settings.power_control)
        self.air = ChannelModel(settings)

    @property
    def layer(self) -> StackLayer | None:
        """The stack and its phases. None for the baselines that have none."""
        return None if self.settings.digital else self.air.layer

    def forward(self, inputs: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits ``[..., sample, class]`` and the power ``[..., sample]`` in watts.

        Args:
            inputs: ``[sample, *input_shape]``, on the scale of the training data.
            positions: ``[..., sample, 3]``, metres. Leading axes repeat the transmission.
        """
        shape = self.settings.input_shape
        if inputs.shape[1:] != shape:
            raise ValueError(
                f"inputs has shape {tuple(inputs.shape)}, but must be [sample, "
                f"{', '.join(map(str, shape))}]"
            )
        validate_shape("positions", positions, {"sample": len(inputs), "xyz": 3}, exactly=True)
        encoded = self.encoder(require_finite("inputs", inputs.float()))
        return self.classify(encoded, positions.float())

    def classify(
        self,
        encoded: Tensor,
        positions: Tensor,
        *,
        hold_power: bool = False,
        noise: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """All that follows the encoder. `hold_power` keeps gradients from the power module.

        `noise` is ``[..., sample, receive antenna, slot]``, of unit variance, and drawn if absent.
        """
        settings = self.settings
        if settings.digital:
            return encoded.expand(*positions.shape[:-1], -1), torch.zeros_like(positions[..., 0])
        normalized = torch.nn.functional.normalize(encoded, dim=-1)
        signal = torch.view_as_complex(
            normalized.reshape(len(normalized), settings.transmit_antennas, settings.slots, 2)
        )
        power = self.power(positions).detach() if hold_power else self.power(positions)
        # In units of the noise's deviation: at its physical scale the receiver learns nothing.
        amplitude = (power / convert_dbm_to_watts(settings.noise_dbm)).sqrt()[..., None, None]
        noiseless = amplitude * (self.air(positions)[..., None] * signal[:, None]).sum(-2)
        features = compute_gram_features if settings.receiver == "gram" else compute_raw_features
        noise = torch.randn_like(noiseless) if noise is None else noise
        return self.receiver(features(noiseless + noise)), power
