"""Networks that design precoders. Needs the `torch` extra."""

from cfperf.beamforming.nn.base import Beamformer
from cfperf.beamforming.nn.dense import DenseBeamformer, DenseSettings
from cfperf.beamforming.nn.modulus import ModulusSettings, ModulusSUNet
from cfperf.beamforming.nn.sunet import SUNet, SUNetSettings

__all__ = [
    "Beamformer",
    "DenseBeamformer",
    "DenseSettings",
    "ModulusSUNet",
    "ModulusSettings",
    "SUNet",
    "SUNetSettings",
]
