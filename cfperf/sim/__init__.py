"""Stacked intelligent metasurfaces (SIM). Only `sim.nn` needs torch, and it loads on first use."""

import importlib
from typing import TYPE_CHECKING, Any

from cfperf.sim.fitting import Fit, fit
from cfperf.sim.propagation import free_space, line_array, rayleigh_sommerfeld
from cfperf.sim.stack import Stack

if TYPE_CHECKING:
    from cfperf.sim import nn as nn

__all__ = ["Fit", "Stack", "fit", "free_space", "line_array", "rayleigh_sommerfeld"]


def __getattr__(name: str) -> Any:
    if name == "nn":
        return importlib.import_module(".nn", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
