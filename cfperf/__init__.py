"""Power allocation and precoding for cell-free massive MIMO, and stacked metasurfaces."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cfperf import beamforming, power, sim
    from cfperf import executor as executor
    from cfperf import learn as learn
    from cfperf import search as search
    from cfperf.experiments.scoring import score

    __version__: str

__all__ = ["beamforming", "power", "score", "sim"]  # omits the modules that need torch


def __getattr__(name: str) -> Any:
    # Import lazily, so that `import cfperf` loads neither NumPy nor the kernels.
    if name == "score":
        return importlib.import_module(".experiments.scoring", __name__).score
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("cfperf")
    if name in (*__all__, "executor", "learn", "search"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module 'cfperf' has no attribute {name!r}")
