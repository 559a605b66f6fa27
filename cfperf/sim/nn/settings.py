"""The settings of a MINN and of its training. `docs/guide/minn.md` explains each."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cfperf.io.limits import require_memory
from cfperf.learn import Settings
from cfperf.sim.propagation import validate_length


@dataclass(frozen=True, kw_only=True)
class MINNSettings(Settings):
    """The defaults are the set-up of the preset `minn`, less its budget. Lengths are in metres.

    Attributes:
        input_shape: ``(channel, row, column)`` or ``(feature,)`` of a sample.
        classes: number of classes.
        digital: whether to build the baseline without a wireless channel.
        stack: whether the metasurface phases are trained, fixed at random values, or absent.
        shape: rows and columns of meta-atoms per layer.
        layers: number of metasurface layers.
        wavelength: carrier wavelength.
        gap: distance between layers.
        efficiency: transmission efficiency of a meta-atom, as in `Stack`.
        levels: number of phase quantization levels; None is continuous.
        transmit_antennas: number of transmit antennas.
        feed: near-field or far-field model of the link to the first layer.
        feed_distance: distance from the antennas to the first layer.
        direct_path: whether a path also bypasses the stack.
        carrier_phase: whether the channel includes the carrier phase of each path.
        scatterers: number of scatterers.
        layout: seed of the scatterers.
        receive_antennas: number of receive antennas.
        noise_dbm: noise power in dBm.
        slots: channel uses per sample.
        receiver: decode the Gram matrix of the received slots, or the raw samples.
        power_control: whether the transmit power is a learned function of position.
        mean_power_dbm: mean transmit power over the receivers' area in dBm; None leaves it free.
        initial_power_dbm: transmit power before training in dBm, if `mean_power_dbm` is None.

    Example:
        >>> MINNSettings(shape=(8, 8), layers=2).shape
        (8, 8)
    """

    input_shape: tuple[int, ...] = (1, 28, 28)
    classes: int = 10
    digital: bool = False

    stack: Literal["trained", "frozen", "none"] = "trained"
    shape: tuple[int, int] = (10, 10)
    layers: int = 4
    wavelength: float = 0.01
    gap: float = 0.02
    efficiency: float = 1.0
    levels: int | None = None

    transmit_antennas: int = 2
    feed: Literal["near", "far"] = "near"
    feed_distance: float = 0.02
    direct_path: bool = False
    carrier_phase: bool = True
    scatterers: int = 20
    layout: int = 0
    receive_antennas: int = 8
    noise_dbm: float = -90.0
    slots: int = 2
    receiver: Literal["gram", "raw"] = "gram"

    power_control: bool = True
    mean_power_dbm: float | None = None
    initial_power_dbm: float = 0.0

    def check(self) -> None:
        self.require_range(1, 1024, "transmit_antennas", "receive_antennas", "scatterers", "shape")
        self.require_range(1, 64, "layers", "slots")
        self.require_range(2, 10**5, "classes")
        self.require_range(1, 10**6, "input_shape")
        self.require_range(0, 2**32 - 1, "layout")
        self.require_range(-200, 100, "noise_dbm", "mean_power_dbm", "initial_power_dbm")
        for name in ("wavelength", "gap", "feed_distance"):
            validate_length(name, getattr(self, name))
        if len(self.input_shape) not in (1, 3):
            raise ValueError(
                f"input_shape must be [channel, row, column] or [feature], not {self.input_shape}"
            )
        fields = self.scatterers + self.layers * self.transmit_antennas
        size = 64 * math.prod(self.shape) * fields + 2048 * math.prod(self.input_shape)
        require_memory(size, f"a MINN with shape {self.shape} and input_shape {self.input_shape}")
        if not self.power_control and self.mean_power_dbm is None:
            raise ValueError("power_control = false needs the fixed power, as mean_power_dbm")
        if self.receiver == "gram" and self.slots < 2:
            raise ValueError('receiver = "gram" compares slots, so slots must be at least 2')


@dataclass(frozen=True, kw_only=True)
class DataSettings(Settings):
    dataset: Literal["mnist", "fashion-mnist"] = "mnist"
    data: Path | None = None
    validation_share: float = 1 / 12
    shift: int = 0

    def check(self) -> None:
        self.require_range(0.001, 0.9, "validation_share")
        self.require_range(0, 64, "shift")


@dataclass(frozen=True, kw_only=True)
class FitSettings(Settings):
    gamma: float | None = None
    warm_up: float = 0.25
    phase_learning_rate: float = 3e-2
    bfloat16: bool = False

    def check(self) -> None:
        self.require_range(0, 1e6, "gamma", "phase_learning_rate")
        self.require_range(0, 1, "warm_up")
