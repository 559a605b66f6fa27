"""Transformers for downlink max-min power control. Needs the `torch` extra."""

from cfperf.power.nn.allocator import Allocator
from cfperf.power.nn.fixed_layout import FixedLayoutSettings, FixedLayoutTransformer
from cfperf.power.nn.transformer import Transformer, TransformerSettings

__all__ = [
    "Allocator",
    "FixedLayoutSettings",
    "FixedLayoutTransformer",
    "Transformer",
    "TransformerSettings",
]
