"""The names of the methods and networks in the SUNet figures and tables."""

from cfperf.report.method_names import get_display_name

DEFAULT_SUNET = "Default SUNet"
PUBLISHED_SUNET = "Published SUNet"
FULLY_CONNECTED = "Fully connected"


def get_method_label(method: str) -> str:
    """Return the label of a `method` of `beamforming.solve`."""
    return DEFAULT_SUNET if method == "sunet" else get_display_name(method, "sum-rate")
