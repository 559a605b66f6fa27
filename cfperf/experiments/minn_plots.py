"""Plots of a trained MINN."""

from os import PathLike
from pathlib import Path

import numpy as np

from cfperf.report.panels import write_map, write_phases
from cfperf.sim.nn import MINN, power_map
from cfperf.sim.nn.channel_model import TRANSMITTER


def plot_minn(model: MINN, output_directory: str | PathLike[str]) -> None:
    """Write `phases.png` if the model has a stack, and `power.png` if it has a transmitter."""
    if model.layer:
        write_phases(Path(output_directory, "phases.png"), model.layer.wrapped_phases())
    if not model.settings.digital:
        x, y, power = power_map(model)
        markers = {
            "Scatterers": model.air.scatterers.positions[:, :2],
            "Transmitter": np.array([TRANSMITTER[:2]]),
        }
        # Without rounding, the color scale of a constant power would span its rounding errors.
        dbm = np.round(10 * np.log10(1e3 * power), 3)
        write_map(Path(output_directory, "power.png"), x, y, dbm, "Transmit power (dBm)", markers)
