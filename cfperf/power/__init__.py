"""Power control from large-scale gains: certified max-min, APG, pilots and association.

Only `power.nn` and the method "transformer" need torch, and they load on first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

from cfperf.power.assignment import PILOT_METHODS, assign_pilots, associate
from cfperf.power.conventions import from_eta, from_mu, to_eta, to_mu
from cfperf.power.evaluation import OBJECTIVES, load, objective_value, project, spectral_efficiency
from cfperf.power.network import Network
from cfperf.power.scenarios import SCENARIO_VERSION, SCENARIOS, scenario
from cfperf.power.solvers import METHODS, Result, solve
from cfperf.problem import Status

if TYPE_CHECKING:
    from cfperf.power import nn as nn

__all__ = [
    "METHODS",
    "OBJECTIVES",
    "PILOT_METHODS",
    "SCENARIOS",
    "SCENARIO_VERSION",
    "Network",
    "Result",
    "Status",
    "assign_pilots",
    "associate",
    "from_eta",
    "from_mu",
    "load",
    "objective_value",
    "project",
    "scenario",
    "solve",
    "spectral_efficiency",
    "to_eta",
    "to_mu",
]


def __getattr__(name: str) -> Any:
    if name == "nn":
        return importlib.import_module(".nn", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
