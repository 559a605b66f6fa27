"""Weighted sum-rate beamforming from known channels, under AP, antenna and total power limits."""

import importlib
from typing import TYPE_CHECKING, Any

from cfperf.beamforming.channel import Channel
from cfperf.beamforming.evaluation import load, project, rates
from cfperf.beamforming.scenarios import SCENARIO_VERSION, SCENARIOS, scenario
from cfperf.beamforming.solvers import METHODS, Result, solve
from cfperf.problem import Status

if TYPE_CHECKING:
    from cfperf.beamforming import nn as nn

__all__ = [
    "METHODS",
    "SCENARIOS",
    "SCENARIO_VERSION",
    "Channel",
    "Result",
    "Status",
    "load",
    "project",
    "rates",
    "scenario",
    "solve",
]


def __getattr__(name: str) -> Any:
    if name == "nn":  # needs torch, so it loads on first use
        return importlib.import_module(".nn", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
