"""Import paths of the built-in presets, models and search spaces, by name.

Entries are imported on demand. A configuration or weights file can refer only to these entries.
"""

import importlib
from collections.abc import Mapping
from typing import Any

#: Each is a `cfperf.learn.Config`.
PRESETS = {
    "minn": "cfperf.sim.nn.presets:DEFAULT",
    "minn-paper": "cfperf.sim.nn.presets:PAPER",
    "sunet": "cfperf.experiments.sunet.presets:DEFAULT",
    "sunet-deep": "cfperf.experiments.sunet.presets:DEEP",
    "sunet-searched": "cfperf.experiments.sunet.presets:SEARCHED",
    "sunet-scalars": "cfperf.experiments.sunet.presets:SCALARS",
    "sunet-paper": "cfperf.experiments.sunet.paper_presets:PAPER",
    "sunet-dense": "cfperf.experiments.sunet.paper_presets:DENSE",
    "transformer": "cfperf.experiments.transformer.presets:DEFAULT",
    "transformer-searched": "cfperf.experiments.transformer.presets:SEARCHED",
    "transformer-paper": "cfperf.experiments.transformer.presets:PAPER",
}
#: Each is a subclass of `cfperf.learn.Model`, under its class name.
MODELS = {
    "MINN": "cfperf.sim.nn.minn:MINN",
    "SUNet": "cfperf.beamforming.nn.sunet:SUNet",
    "ModulusSUNet": "cfperf.beamforming.nn.modulus:ModulusSUNet",
    "DenseBeamformer": "cfperf.beamforming.nn.dense:DenseBeamformer",
    "Transformer": "cfperf.power.nn.transformer:Transformer",
    "FixedLayoutTransformer": "cfperf.power.nn.fixed_layout:FixedLayoutTransformer",
}
#: Each is a `cfperf.search.Space`.
SPACES = {
    "sunet": "cfperf.experiments.sunet.space:SPACE",
    "sunet-paper": "cfperf.experiments.sunet.paper_space:SPACE",
    "transformer": "cfperf.experiments.transformer.space:SPACE",
}


def load_entry(table: Mapping[str, str], name: str) -> Any:
    """Import and return the object that ``table[name]`` specifies as "module:attribute"."""
    module, attribute = table[name].split(":")
    return getattr(importlib.import_module(module), attribute)
