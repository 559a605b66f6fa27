"""Trainable stacks, and the metasurface-integrated neural network. Needs the `torch` extra."""

from cfperf.sim.nn.datasets import Dataset
from cfperf.sim.nn.export import export_phases, power_map
from cfperf.sim.nn.layer import StackLayer
from cfperf.sim.nn.minn import MINN, draw_positions
from cfperf.sim.nn.settings import MINNSettings

__all__ = [
    "MINN",
    "Dataset",
    "MINNSettings",
    "StackLayer",
    "draw_positions",
    "export_phases",
    "power_map",
]
