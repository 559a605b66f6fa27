"""The presets `sunet-paper` and `sunet-dense`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cfperf import beamforming, learn
from cfperf.beamforming.nn.dense import SIZES, DenseArchitecture, DenseBeamformer, DenseSettings
from cfperf.beamforming.nn.modulus import ModulusArchitecture, ModulusSettings, ModulusSUNet
from cfperf.experiments.sunet.task import BeamformerConfig, ChannelData


@dataclass(frozen=True, kw_only=True)
class ModulusConfig(BeamformerConfig):
    network = ModulusSUNet

    model: ModulusArchitecture = field(default_factory=ModulusArchitecture)

    def build(self, example: beamforming.Channel) -> ModulusSUNet:
        antennas = {name: getattr(example, name) for name in ("ap_antennas", "user_antennas")}
        return ModulusSUNet(ModulusSettings(**vars(self.model), **antennas))


@dataclass(frozen=True, kw_only=True)
class DenseConfig(BeamformerConfig):
    network = DenseBeamformer

    model: DenseArchitecture = field(default_factory=DenseArchitecture)

    def build(self, example: beamforming.Channel) -> DenseBeamformer:
        sizes = {name: getattr(example, name) for name in SIZES}
        return DenseBeamformer(DenseSettings(**vars(self.model), **sizes))


_DATA = ChannelData(validation_drops=640, test_drops=640)

#: The paper's teacher, its only manually designed architecture.
PAPER = ModulusConfig(
    data=_DATA,
    training=learn.Training(steps=1000, batch_size=16, learning_rate=0.05, validate_every=250),
)
DENSE = DenseConfig(
    data=_DATA,
    training=learn.Training(steps=1000, batch_size=32, learning_rate=0.03, validate_every=250),
)
#: The paper's training: Adam at a constant learning rate, for 40 epochs of 6,400 drops.
PAPER_TRAINING = learn.Training(
    steps=4000, batch_size=64, learning_rate=0.1, schedule="constant", validate_every=100
)
#: The best architecture found by `cfperf reproduce search`.
SEARCHED_ARCHITECTURE: Mapping[str, tuple[int, ...]] = {
    "widths": (8, 5, 6, 4),
    "ap_kernels": (1, 2, 1, 13, 13),
    "user_kernels": (5, 1, 11, 15, 3),
    "ap_strides": (1, 2, 1, 1, 1),
    "user_strides": (1, 3, 1, 1, 1),
}
